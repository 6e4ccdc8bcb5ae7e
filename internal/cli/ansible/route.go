package ansible

import (
	"context"
	"fmt"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/ansibletext"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/openssh"
	"github.com/ssm-proxy/ssm-proxy/internal/store"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// A route is the saved way to the hosts that have one account, region and default user.
type route struct {
	Options []openssh.Option `json:"options"`
	User    string           `json:"user"`
}

func (r route) key() string { return store.Name(fmt.Sprintf("%q %q", r.Options, r.User))[:16] }

// isKey tells a key from the suffix of a gateway, whose inventory may be merged with ours.
var isKey = regexp.MustCompile(`^[0-9a-f]{16}$`)

// withRoute returns ssh's arguments with the route that their destination names. The destination alone
// decides, because Mitogen runs one host's ssh for a task that is delegated to another.
func withRoute(ctx context.Context, routes store.Dir, arguments []string) ([]string, error) {
	line, err := openssh.ParseCommandLine(arguments, func([]string) int { return 0 })
	if err != nil {
		return nil, err
	}
	at := strings.LastIndex(line.Destination, "@") + 1
	id, key, routed := strings.Cut(line.Destination[at:], ansibletext.NotInDNS)
	if !target.IsID(id) || routed && !isKey.MatchString(key) {
		return arguments, nil
	}
	line.Destination = line.Destination[:at] + id
	if !routed {
		return arguments, checkOwnRoute(ctx, line, id)
	}
	saved, err := store.Load[route](routes, key)
	if err != nil {
		return nil, &hint.Error{
			Problem: fmt.Sprintf("cannot read the route to %s: %v", id, err),
			Hint:    "Run `ssm-proxy inventory` again on this machine.",
		}
	}

	// ssh keeps the first value of an option. What chooses the machine comes first, and the rest yield to the project.
	first := []string{"-o", "HostName=" + id, "-o", "CanonicalizeHostname=no"}
	var last []string
	for _, option := range saved.Options {
		if option.Name == "ProxyCommand" {
			first = append(first, "-o", option.Name+"="+option.Value)
		} else {
			last = append(last, "-o", option.Name+"="+option.Value)
		}
	}
	line.Before = slices.Concat(first, line.Before)
	if saved.User != "" {
		stated, err := statedSettings(ctx, line)
		if err != nil {
			return nil, err
		}
		if stated.Get("user") == "" {
			last = append(last, "-l", saved.User)
		}
	}
	return slices.Concat(line.Before, line.After, last, []string{"--", line.Destination}, line.Command), nil
}

// checkOwnRoute is for a project that sets ansible_host to a bare id, which ssh must not look up in DNS.
func checkOwnRoute(ctx context.Context, line openssh.CommandLine, id string) error {
	stated, err := statedSettings(ctx, line)
	if err != nil || stated.Get("proxycommand")+stated.Get("proxyjump") != "" || stated.Get("hostname") != id {
		return err
	}
	return &hint.Error{
		Problem: "ssh has no route to " + id,
		Hint:    "Leave ansible_host as the inventory sets it, or run `ssm-proxy setup`.",
	}
}

func statedSettings(ctx context.Context, line openssh.CommandLine) (openssh.Settings, error) {
	// ssh rejects sftp's -s when no subsystem follows.
	line.Before = slices.DeleteFunc(slices.Clone(line.Before), func(word string) bool { return word == "-s" })
	return openssh.Installation{Path: "ssh", OS: runtime.GOOS}.StatedSettings(ctx, line)
}
