package setup

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/client/openssh"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
)

const (
	sampleID     = "i-0123456789abcdef0"
	sampleNodeID = "mi-0123456789abcdef0"
	otherHost    = "other-host.invalid"
)

// A trial is a configuration in a scratch folder, about which ssh can be asked.
type trial struct {
	setup *Setup
	path  string
}

// newTrial stages the user's file with the given contents for ours. Both may be empty.
func (s *Setup) newTrial(config userConfig, routes, aliases string) (trial, error) {
	dir, err := os.MkdirTemp("", "ssm-proxy-setup")
	if err != nil {
		return trial{}, err
	}
	stage := func(name, content string) string {
		path := filepath.Join(dir, name)
		err = errors.Join(err, statedir.WriteFile(path, []byte(content), statedir.WriteOptions{}))
		return path
	}
	config = config.redirected(s.head, includeLine(s.SSH, stage("routes", routes)))
	config = config.redirected(s.tail, includeLine(s.SSH, stage("aliases", aliases)))
	t := trial{setup: s, path: stage("config", config.String())}
	if err != nil {
		t.close()
	}
	return t, err
}

func (t trial) close() { _ = os.RemoveAll(filepath.Dir(t.path)) }

func (t trial) settings(ctx context.Context, host string) (openssh.Settings, error) {
	settings, err := t.setup.SSH.Settings(ctx, t.path, host)
	if rejection, ok := errors.AsType[*hint.Error](err); ok {
		rejection.Problem = strings.ReplaceAll(rejection.Problem, t.path, t.setup.config)
	}
	return settings, err
}

// verify has ssh read a plan before any of it is written, and notes what the plan overrides.
func (s *Setup) verify(ctx context.Context, p *plan, before trial) error {
	after, err := s.newTrial(p.config, p.routes, p.aliases)
	if err != nil {
		return err
	}
	defer after.close()

	other, err := after.settings(ctx, otherHost)
	if err != nil {
		return notKept(err.Error())
	}
	if !slices.Equal(other, p.found.other) {
		return notKept("it would change ssh's settings for other hosts")
	}
	for _, host := range p.hostsToCheck() {
		now, err := after.settings(ctx, host)
		if err != nil {
			return notKept(err.Error())
		}
		if earlier, err := before.settings(ctx, host); err == nil {
			p.compare(host, earlier, now)
		}
	}
	return nil
}

func notKept(reason string) error {
	return &hint.Error{
		Problem: fmt.Sprintf("the new configuration was not written, because %s", reason),
		Hint:    "Look for unusual characters in the flags and paths that `ssm-proxy setup --print` shows.",
	}
}
