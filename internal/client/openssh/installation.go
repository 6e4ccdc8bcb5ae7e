package openssh

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/hint"
)

// Installation is the ssh on PATH.
type Installation struct {
	Path         string
	OS           string
	Major, Minor int
	// FromGit marks a Unix build of ssh on Windows, such as the one in Git Bash.
	FromGit bool

	// FindHome fills these in.
	home        string
	foreignHome string // A home folder that has no path for this program.
	drives      string // The folder in which a Unix build sees Windows's drives.
}

// NoConfig is an empty configuration file. Windows's own ssh knows this name too.
const NoConfig = "/dev/null"

var versionPattern = regexp.MustCompile(`OpenSSH_\D*(\d+)\.(\d+)`)

// Find finds ssh, and asks for its version.
func Find(ctx context.Context) (Installation, error) {
	path, err := exec.LookPath("ssh")
	if err != nil {
		return Installation{}, &hint.Error{Problem: "there is no ssh on PATH", Hint: "Install the OpenSSH client."}
	}
	said, _ := exec.CommandContext(ctx, path, "-V").CombinedOutput()
	match := versionPattern.FindStringSubmatch(string(said))
	if match == nil {
		return Installation{}, &hint.Error{Problem: path + " is not OpenSSH", Hint: "Put the OpenSSH client first on PATH."}
	}
	ssh := Installation{Path: path, OS: runtime.GOOS}
	ssh.FromGit = ssh.OS == "windows" && !strings.Contains(match[0], "for_Windows")
	ssh.Major, _ = strconv.Atoi(match[1])
	ssh.Minor, _ = strconv.Atoi(match[2])
	return ssh, nil
}

// FindWithProgram also returns this program's path, for options that have ssh run it.
func FindWithProgram(ctx context.Context) (ssh Installation, program string, err error) {
	if ssh, err = Find(ctx); err == nil {
		program, err = Program()
	}
	return ssh, program, err
}

// AtLeast compares the version.
func (ssh Installation) AtLeast(major, minor int) bool {
	return ssh.Major > major || ssh.Major == major && ssh.Minor >= minor
}

// HasKnownHostsCommand reports whether this ssh can use our host-key pins.
func (ssh Installation) HasKnownHostsCommand() bool { return ssh.AtLeast(8, 5) }

// FindHome asks ssh where the home folder is. It can see users from LDAP and the like,
// whom a program without cgo cannot.
func (ssh *Installation) FindHome(ctx context.Context) {
	settings, _ := ssh.SettingsFor(ctx, "-F", NoConfig, "-o", "ControlPath=%d", "host")
	reported := settings.Get("controlpath")
	ssh.findDrives(reported)
	if home := ssh.native(reported); filepath.IsAbs(home) {
		ssh.home = filepath.Clean(home)
	} else if ssh.FromGit {
		ssh.foreignHome = reported
	}
}

// ForeignHome returns ssh's home folder if that is on no drive, as in Cygwin, and so cannot be found.
func (ssh Installation) ForeignHome() string { return ssh.foreignHome }

// Expand returns the path by which this program can open a file that ssh names. It expands a leading
// ~/ as this ssh does. With no home folder the path stays as it is.
func (ssh Installation) Expand(path string) string {
	path = ssh.native(path)
	if rest, ok := strings.CutPrefix(path, "~/"); ok && ssh.home != "" {
		return filepath.Join(ssh.home, rest)
	}
	if expanded, err := ExpandHome(path); err == nil {
		return expanded
	}
	return path
}

func (ssh Installation) String() string { return fmt.Sprintf("OpenSSH %d.%d", ssh.Major, ssh.Minor) }

// Settings are the options in effect for a host, with lower-case names.
type Settings []Option

// Settings asks ssh what it would use for a host. An empty configFile means its own.
func (ssh Installation) Settings(ctx context.Context, configFile, host string) (Settings, error) {
	if configFile == "" {
		return ssh.SettingsFor(ctx, "--", host)
	}
	return ssh.SettingsFor(ctx, "-F", configFile, "--", host)
}

// SettingsFor asks ssh what it would use if it were run with these arguments.
func (ssh Installation) SettingsFor(ctx context.Context, arguments ...string) (Settings, error) {
	var complaint strings.Builder
	// We ask about names that are in no DNS, which is fatal without the fallback.
	arguments = append([]string{"-T", "-G", "-o", "CanonicalizeFallbackLocal=yes"}, arguments...)
	command := exec.CommandContext(ctx, ssh.Path, arguments...)
	command.Env = append(os.Environ(), OnlyAsking+"=1")
	command.Stderr = &complaint
	output, err := command.Output()
	if err != nil {
		first, _, _ := strings.Cut(complaint.String(), "\n")
		return nil, &hint.Error{
			Problem: "ssh rejects its configuration: " + cmp.Or(strings.TrimSpace(first), err.Error()),
			Hint:    "Correct that, then run `ssm-proxy setup --refresh`.",
		}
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

// Reuses reports whether ssh would look for a connection to share.
func (s Settings) Reuses() bool { return s.Get("controlpath") != "" && s.Get("controlpath") != "none" }

// AddsKeysToAgent reports whether ssh would leave the key that it used in the agent.
func (s Settings) AddsKeysToAgent() bool { return s.isOn("addkeystoagent") }

// AsksDNS reports whether ssh would look the host's keys up in DNS.
func (s Settings) AsksDNS() bool { return s.isOn("verifyhostkeydns") }

func (s Settings) isOn(name string) bool {
	return !slices.Contains([]string{"", "false", "no"}, s.Get(name))
}

// OnlyAsking is a variable that is set for an ssh which is asked for its settings. No user is chosen for it.
const OnlyAsking = "SSM_PROXY_ONLY_ASKING"
