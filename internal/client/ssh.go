package client

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/openssh"
	"github.com/ssm-proxy/ssm-proxy/proxy"
)

// SSH becomes the system's ssh, set up to reach the destination through this
// program. Our own settings reach the ProxyCommand through environment, where
// nothing needs quoting.
func (c *Client) SSH(destination Destination, sshArguments, environment []string) error {
	ssh, err := exec.LookPath("ssh")
	if err != nil {
		return &proxy.Error{Problem: "there is no ssh on PATH", Hint: "Install the OpenSSH client."}
	}
	arguments, err := c.sshArguments(destination, sshArguments)
	if err != nil {
		return err
	}
	return openssh.Become(ssh, arguments, environment)
}

// Older versions of ssh paste any user or host name into the ProxyCommand's shell.
var (
	safeHost = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.=-]*$`)
	safeUser = regexp.MustCompile("^[^-'\"`[:cntrl:]][^'\"`[:cntrl:]]*$")
)

func (c *Client) sshArguments(destination Destination, given []string) ([]string, error) {
	if !safeHost.MatchString(destination.Target) || destination.User != "" && !safeUser.MatchString(destination.User) {
		return nil, &proxy.Error{
			Problem: fmt.Sprintf("ssh cannot be given the user %q and host %q", destination.User, destination.Target),
			Hint:    "Write USER@TARGET, such as ec2-user@i-0123456789abcdef0.",
		}
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	identity := c.Options.IdentityFile()
	if c.Options.PublicKey != "" {
		identity = strings.TrimSuffix(c.Options.PublicKey, ".pub")
		if private, _ := openssh.ExpandHome(identity); !exists(private) {
			identity = c.Options.PublicKey // its private half is in an agent
		}
	}
	options := append(openssh.Identities(identity), openssh.ProxyCommand(self, "connect"))
	options = append(options, openssh.Tuning(c.Options.ResumeTimeout)...)

	var arguments []string
	for _, option := range options {
		// ssh keeps the first value that it sees, so leave room for the user's.
		if option.Name == "IdentityFile" || !setsOption(given, option.Name) {
			arguments = append(arguments, "-o", option.Name+"="+option.Value)
		}
	}
	if destination.User != "" {
		arguments = append(arguments, "-l", destination.User)
	}
	return slices.Concat(arguments, []string{destination.Target}, given), nil
}

func setsOption(arguments []string, name string) bool {
	for i, argument := range arguments {
		option, isOption := strings.CutPrefix(argument, "-o")
		if isOption && option == "" && i+1 < len(arguments) {
			option = arguments[i+1]
		}
		if key, _, _ := strings.Cut(strings.Replace(option, " ", "=", 1), "="); isOption && strings.EqualFold(key, name) {
			return true
		}
	}
	return false
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
