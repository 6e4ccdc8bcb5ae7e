package openssh

import (
	"context"
	"fmt"
	"os/exec"
	"regexp"
	"runtime"
	"strconv"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/proxy"
)

// Installation is the ssh on PATH.
type Installation struct {
	Path         string
	OS           string
	Major, Minor int
}

var versionPattern = regexp.MustCompile(`OpenSSH_\D*(\d+)\.(\d+)`)

// Find finds ssh, and asks for its version.
func Find(ctx context.Context) (Installation, error) {
	path, err := exec.LookPath("ssh")
	if err != nil {
		return Installation{}, &proxy.Error{Problem: "there is no ssh on PATH", Hint: "Install the OpenSSH client."}
	}
	said, _ := exec.CommandContext(ctx, path, "-V").CombinedOutput()
	match := versionPattern.FindStringSubmatch(string(said))
	if match == nil {
		return Installation{}, &proxy.Error{Problem: path + " is not OpenSSH", Hint: "Put the OpenSSH client first on PATH."}
	}
	ssh := Installation{Path: path, OS: runtime.GOOS}
	ssh.Major, _ = strconv.Atoi(match[1])
	ssh.Minor, _ = strconv.Atoi(match[2])
	return ssh, nil
}

// AtLeast compares the version.
func (ssh Installation) AtLeast(major, minor int) bool {
	return ssh.Major > major || ssh.Major == major && ssh.Minor >= minor
}

func (ssh Installation) String() string { return fmt.Sprintf("OpenSSH %d.%d", ssh.Major, ssh.Minor) }

// Settings are the options in effect for a host, with lower-case names.
type Settings []Option

// Settings asks ssh what it would use for a host. An empty configFile means its own.
func (ssh Installation) Settings(ctx context.Context, configFile, host string) (Settings, error) {
	arguments := []string{"-T", "-G", "--", host}
	if configFile != "" {
		arguments = append([]string{"-F", configFile}, arguments...)
	}
	var complaint strings.Builder
	command := exec.CommandContext(ctx, ssh.Path, arguments...)
	command.Stderr = &complaint
	output, err := command.Output()
	if err != nil {
		first, _, _ := strings.Cut(complaint.String(), "\n")
		return nil, &proxy.Error{Problem: "ssh rejects its configuration: " + first, Hint: "Correct that, then run `ssm-proxy setup`."}
	}
	var settings Settings
	for line := range strings.Lines(string(output)) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		settings = append(settings, Option{name, value})
	}
	return settings, nil
}

// All returns each value of an option.
func (s Settings) All(name string) (values []string) {
	for _, option := range s {
		if option.Name == name {
			values = append(values, option.Value)
		}
	}
	return values
}

// Get returns the value of an option that has at most one.
func (s Settings) Get(name string) string { return strings.Join(s.All(name), " ") }
