package ansible

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/client/openssh"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// routes are the saved ssh options for an inventory's hosts.
type routes struct {
	Places map[string][]openssh.Option `json:"places"`
	Hosts  map[string]hostRoute        `json:"hosts"` // by id
}

type hostRoute struct {
	Place string `json:"place"`
	User  string `json:"user"` // the default one, if any
}

// withRoute returns ssh's arguments with the route that their destination names. The destination alone
// decides, because Mitogen runs one host's ssh for a task that is delegated to another.
func withRoute(ctx context.Context, folder statedir.Dir, arguments []string) ([]string, error) {
	line, err := openssh.ParseCommandLine(arguments, func([]string) int { return 0 })
	if err != nil {
		return nil, err
	}
	id := line.Destination[strings.LastIndex(line.Destination, "@")+1:]
	if !target.IsID(id) {
		return arguments, nil
	}
	all, err := statedir.Load[routes](folder, routesFile)
	if err != nil {
		return nil, &hint.Error{Problem: fmt.Sprintf("cannot read the route to %s: %v", id, err), Hint: hintListAgain}
	}
	saved, isListed := all.Hosts[id]
	if !isListed {
		return arguments, checkOwnRoute(ctx, line, id)
	}

	// ssh keeps the first value of an option. The options that choose the machine go before the project's, and the
	// rest after them.
	first := []string{"-o", "HostName=" + id, "-o", "CanonicalizeHostname=no"}
	var last []string
	for _, option := range all.Places[saved.Place] {
		if option.Name == "ProxyCommand" {
			first = append(first, "-o", option.Name+"="+option.Value)
		} else {
			last = append(last, "-o", option.Name+"="+option.Value)
		}
	}
	line.Before = slices.Concat(first, line.Before)
	if line.Destination == id {
		user, err := userOption(ctx, line, saved.User)
		if err != nil {
			return nil, err
		}
		last = append(last, user...)
	}
	return slices.Concat(line.Before, line.After, last, []string{"--", line.Destination}, line.Command), nil
}

// userOption gives ssh the machine's user, unless one is stated. Left to itself, ssh would try the local name.
func userOption(ctx context.Context, line openssh.CommandLine, user string) ([]string, error) {
	stated, err := statedSettings(ctx, line)
	switch {
	case err != nil || stated.Get("user") != "":
		return nil, err
	case user == "":
		return nil, &hint.Error{
			Problem: "neither the tags nor the system of " + line.Destination + " give a user to log in as",
			Hint:    "Set ansible_user, or put a user's name in the tag " + target.UserTag + ".",
		}
	}
	return []string{"-l", user}, nil
}

const hintListAgain = "Run `ssm-proxy inventory` again on this machine."

// checkOwnRoute fails if ssh has no route to an id that the inventory lacks. ssh would look it up in DNS.
func checkOwnRoute(ctx context.Context, line openssh.CommandLine, id string) error {
	stated, err := statedSettings(ctx, line)
	if err != nil || stated.Get("proxycommand")+stated.Get("proxyjump") != "" || stated.Get("hostname") != id {
		return err
	}
	return &hint.Error{
		Problem: "ssh has no route to " + id,
		Hint:    hintListAgain + " For a machine that it does not list, run `ssm-proxy setup`.",
	}
}

func statedSettings(ctx context.Context, line openssh.CommandLine) (openssh.Settings, error) {
	// ssh rejects sftp's -s when no subsystem follows.
	line.Before = slices.DeleteFunc(slices.Clone(line.Before), func(word string) bool { return word == "-s" })
	return openssh.Installation{Path: "ssh", OS: runtime.GOOS}.StatedSettings(ctx, line)
}
