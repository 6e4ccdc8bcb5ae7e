package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsconfig"
	"github.com/ssm-proxy/ssm-proxy/internal/client/term"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// ErrReported stands for a failure that the user has already been told of.
var ErrReported = errors.New("already reported")

// Failed says which action an error stopped, and in which region and profile.
func (e *Env) Failed(action string, scope target.Scope, err error) error {
	if err == nil || errors.Is(err, ErrReported) {
		return err
	}
	return fmt.Errorf("%s %s: %w", action, e.Describe(scope), err)
}

// FailedOn is Failed for a query, whose name may have been looked for in several regions.
func (e *Env) FailedOn(action string, query target.Query, err error) error {
	if err == nil || errors.Is(err, ErrReported) || len(query.Regions) < 2 || target.IsID(query.Name) {
		return e.Failed(action, query.Scope, err)
	}
	regions := strings.Join(query.Regions, ",")
	return fmt.Errorf("%s (regions %s, profile %s): %w", action, regions, profileName(query.Scope), err)
}

// Describe names the region and profile in effect in a scope, in parentheses.
func (e *Env) Describe(scope target.Scope) string {
	// If it fails, the scope and the environment are all that is known.
	config, _ := e.Accounts.Config(context.Background(), scope)
	region := cmp.Or(config.Region, scope.Region, os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION"), "not set")
	profile := profileName(scope)
	if unused := awsconfig.OriginOf(config).Overrides; unused != "" {
		profile = unused + " overridden by the environment's credentials"
	}
	return fmt.Sprintf("(region %s, profile %s)", region, profile)
}

func profileName(scope target.Scope) string {
	return awsconfig.Options{Profile: scope.Profile}.ProfileName()
}

// Report prints a failure as two lines, what happened and what to try.
func Report(err error) {
	if !errors.Is(err, ErrReported) {
		explained := Explain(err)
		Tell(explained.Problem, withVariables(explained.Hint))
	}
}

// Warn prints, as one line, a failure that the command carries on from.
func Warn(err error) {
	explained := Explain(err)
	Tell(fmt.Sprintf("warning: %s. %s", strings.TrimSuffix(explained.Problem, "."), withVariables(explained.Hint)))
}

// Warn warns of what Failed would return.
func (e *Env) Warn(action string, scope target.Scope, err error) { Warn(e.Failed(action, scope, err)) }

// Tell prints lines on stderr. It also logs them, for when there is nobody to see that.
func Tell(lines ...string) {
	dir := statedir.Default()
	dir.Log(lines...)
	if job, borrowed := term.Borrowed(); borrowed && alreadyTold(dir, job, lines) {
		return
	}
	var text strings.Builder
	for _, line := range lines {
		text.WriteString("ssm-proxy: " + line + lineEnding())
	}
	_, _ = os.Stderr.WriteString(text.String())
}

const (
	// repeatAfter is how long one job is spared a message that it has already shown.
	repeatAfter = 30 * time.Second
	// toldLockTimeout risks a repeated message rather than wait for a process that is stopped.
	toldLockTimeout = 5 * time.Second
	// toldLife is when the record of a message is swept away.
	toldLife = time.Hour
)

// particulars are what differs when many connections fail for one reason.
var particulars = regexp.MustCompile(`(connect|connection) to \S+|\bm?i-[0-9a-f]{8,17}\b|\d+`)

// alreadyTold keeps Ansible's fifty forks from each putting the same error on the terminal.
func alreadyTold(dir statedir.Dir, job int, lines []string) bool {
	dir = dir.Sub("told")
	gist := particulars.ReplaceAllString(strings.Join(lines, "\n"), "")
	told := statedir.Marker{Dir: dir, Name: statedir.Name(strconv.Itoa(job), gist), Life: repeatAfter}

	ctx, cancel := context.WithTimeout(context.Background(), toldLockTimeout)
	defer cancel()
	defer dir.Lock(ctx, told.Name)()
	if _, ok := told.Get(); ok {
		return true
	}
	told.Set()
	dir.Sweep(toldLife)
	return false
}

// lineEnding allows for a terminal that ssh has made raw.
func lineEnding() string {
	if term.IsTerminal(os.Stderr) {
		return "\r\n"
	}
	return "\n"
}
