package sshuser

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/client/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/client/process"
	"github.com/ssm-proxy/ssm-proxy/internal/client/settings"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// noUser is what ssh is given if the machine's user cannot be told. ssh takes it only if no user is stated, so
// `connect` can tell a stated name from ssh's own default even where both are the local user's.
const noUser = "ssm-proxy.no-user"

// A Choice is what was found while ssh read its configuration. The `connect` of the same ssh
// takes it over, so that it neither asks again nor dials a machine that has another user.
type Choice struct {
	// User is the one that ssh logs in as.
	User string `json:"user"`
	// LocalUser is the one that ssh has if it is given no other.
	LocalUser string `json:"local_user"`
	// Candidates are the machines to try, each of which has that user.
	Candidates []target.Target `json:"candidates"`
	// IsDefault says that User is ours to give to ssh, and not the local one that ssh starts with.
	IsDefault bool `json:"is_default"`
	// Refused says that the login must not go on, and that the reason has been shown.
	Refused bool `json:"refused"`
	// Problem and Hint say why User is noUser.
	Problem string `json:"problem,omitempty"`
	Hint    string `json:"hint,omitempty"`

	Question string    `json:"question"`
	At       time.Time `json:"at"`
}

// question is a digest of all that decides which machine a host is.
func question(options settings.Options, host string) string {
	parts := slices.DeleteFunc(os.Environ(), func(entry string) bool { return !strings.HasPrefix(entry, "AWS_") })
	slices.Sort(parts)
	return statedir.Name(append(parts, strings.ToLower(host), options.Profile, options.Region, options.Suffix)...)
}

// choiceName is that of the record for our parent, ssh.
func choiceName() string {
	machine, _ := os.Hostname() // A home folder may be shared.
	return "user-" + statedir.Name(machine, strconv.Itoa(process.CallerID()))
}

func choicesDir() statedir.Dir { return statedir.Default().Sub("users") }

func (c Choice) save() error {
	c.At = time.Now()
	choicesDir().Sweep(choiceLife)
	err := statedir.Save(choicesDir(), choiceName(), c)
	if err != nil && statedir.Save(statedir.Scratch(true), choiceName(), c) == nil {
		return nil
	}
	return err
}

func loadChoice() (Choice, bool) {
	for _, dir := range []statedir.Dir{choicesDir(), statedir.Scratch(false)} {
		choice, err := statedir.Load[Choice](dir, choiceName())
		if err == nil && time.Since(choice.At).Abs() <= choiceLife {
			return choice, true
		}
	}
	return Choice{}, false
}

func forgetChoice() {
	for _, dir := range []statedir.Dir{choicesDir(), statedir.Scratch(false)} {
		if dir != "" {
			_ = os.Remove(dir.Path(choiceName()))
		}
	}
}

// Take returns the choice that was made for our parent's login, which is empty if there was none.
// Its error says that the login must not go on.
func Take(options settings.Options, destination target.Destination) (Choice, error) {
	choice, found := loadChoice()
	if found {
		forgetChoice()
	}
	switch {
	case destination.User == noUser:
		return Choice{}, &hint.Error{
			Problem: cmp.Or(choice.Problem, "cannot tell the user of "+destination.Host),
			Hint:    cmp.Or(choice.Hint, target.HintStateUser),
		}
	case !found, choice.Question != question(options, destination.Host), choice.User == noUser:
		return Choice{}, nil
	case destination.User == choice.User && choice.Refused:
		return Choice{}, cli.ErrReported
	case destination.User == choice.User:
		return choice, nil
	case destination.User == choice.LocalUser:
		return Choice{}, &hint.Error{
			Problem: fmt.Sprintf("ssh did not take the user %s for %s", choice.User, destination.Host),
			Hint:    "Write USER@TARGET, or run `ssm-proxy setup --refresh`.",
		}
	}
	return Choice{}, nil
}

// Chose reports whether a user was chosen for our parent.
func Chose(user string) bool {
	choice, found := loadChoice()
	return found && choice.IsDefault && choice.User == user
}
