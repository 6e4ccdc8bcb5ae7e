package awsconfig

import (
	"fmt"
	"maps"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
)

// files are the AWS config and credentials files, read by the AWS CLI's rules. The
// SDK's own rules differ, in ways that lead to another identity without an error.
type files struct {
	configPath, credentialsPath string

	config, credentials   map[string]settings // the profiles in each file
	ssoSessions, services map[string]settings

	// faults has, by profile name, a mistake that would otherwise lead silently to other credentials.
	// misnamed counts only if no other section defines the profile.
	faults, misnamed map[string]error
}

// profile is one name's settings in both files.
type profile struct {
	name string
	settings
	// Keys are never pieced together from both files, and rank differently in each.
	inConfig, inCredentials settings
}

func readFiles() (*files, error) {
	f := &files{
		configPath:      pathSetting("AWS_CONFIG_FILE", "config"),
		credentialsPath: pathSetting("AWS_SHARED_CREDENTIALS_FILE", "credentials"),
		config:          map[string]settings{},
		credentials:     map[string]settings{},
		ssoSessions:     map[string]settings{},
		services:        map[string]settings{},
		faults:          map[string]error{},
		misnamed:        map[string]error{},
	}
	inConfig, err := readSections(f.configPath)
	if err != nil {
		return nil, err
	}
	inCredentials, err := readSections(f.credentialsPath)
	if err != nil {
		return nil, err
	}
	for _, s := range inCredentials {
		f.credentials[s.header] = s.settings
		f.noteFaults(s.header, s.header, s, f.credentialsPath)
	}
	for _, s := range inConfig {
		f.addToConfig(s)
	}
	return f, nil
}

func (f *files) addToConfig(s *section) {
	var name string
	words, ok := safetext.SplitWords(s.header)
	switch {
	case s.header == "default":
		name = "default"
	case !ok || len(words) != 2:
	case strings.HasPrefix(s.header, "profile"):
		name = words[1]
	case strings.HasPrefix(s.header, "sso-session"):
		f.ssoSessions[words[1]] = s.settings
		return
	case strings.HasPrefix(s.header, "services"):
		f.services[words[1]] = s.settings
		return
	}
	if name != "" {
		f.config[name] = s.settings
	}
	f.noteFaults(name, strings.TrimPrefix(strings.TrimSpace(s.header), "profile "), s, f.configPath)
}

// noteFaults takes the name under which the AWS CLI finds a section, or "", and the name that its author likely meant.
func (f *files) noteFaults(name, meant string, s *section, path string) {
	if meant = strings.TrimSpace(meant); meant != name {
		f.misnamed[meant] = &hint.Error{
			Problem: fmt.Sprintf("%s, line %d: [%s] does not define the AWS profile %q", path, s.line, s.header, meant),
			Hint:    "Write [default] or [profile 'NAME'] in the config file, and [NAME] in the credentials file.",
		}
	}
	if s.misindented > 0 {
		f.faults[name] = &hint.Error{
			Problem: fmt.Sprintf("%s, line %d: an indented line is part of the value above it", path, s.misindented),
			Hint:    "Indent it as far as the line above.",
		}
	}
}

// check returns the mistake in a profile's sections, if there is one.
func (f *files) check(name string) error {
	if f.has(name) {
		return f.faults[name]
	}
	return f.misnamed[name]
}

func (f *files) has(name string) bool { return f.config[name] != nil || f.credentials[name] != nil }

func (f *files) profileNames() []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(f.config)), maps.Keys(f.credentials))
	slices.Sort(names)
	return slices.Compact(names)
}

func (f *files) profile(name string) profile {
	return profile{name, merge(f.config[name], f.credentials[name]), f.config[name], f.credentials[name]}
}

// reference returns the name of another section: as written if that exists, and else tidied.
func (s settings) reference(key string, exists func(string) bool) string {
	if exists(s[key]) {
		return s[key]
	}
	return s.word(key)
}

func pathSetting(variable, usualName string) string {
	if path, set := os.LookupEnv(variable); set {
		return expandPath(path)
	}
	return awsFolder(usualName)
}

func awsFolder(name string) string { return expandPath("~/.aws/" + name) }

var (
	unixVariable    = regexp.MustCompile(`\$\w+|\$\{[^}]*\}`)
	windowsVariable = regexp.MustCompile(`\$\w+|\$\{[^}]*\}|%[^%]+%`)
)

// expandPath expands variables and a leading ~, which reach us as they are from a
// Dockerfile, an editor's settings or a quoted assignment.
func expandPath(path string) string {
	variable := unixVariable
	if runtime.GOOS == "windows" {
		variable = windowsVariable
	}
	path = variable.ReplaceAllStringFunc(path, func(written string) string {
		if value, set := os.LookupEnv(strings.Trim(written, "${}%")); set {
			return value
		}
		return written
	})
	first, rest, _ := strings.Cut(filepath.ToSlash(path), "/")
	if name, tilde := strings.CutPrefix(first, "~"); tilde {
		if home := homeOf(name); home != "" {
			return home + filepath.FromSlash("/"+rest)
		}
	}
	return path
}

// homeOf takes the empty name for the current user.
func homeOf(name string) string {
	find := func() (*user.User, error) { return user.Lookup(name) }
	if name == "" {
		if home, err := os.UserHomeDir(); err == nil {
			return home
		}
		find = user.Current
	}
	if found, err := find(); err == nil {
		return found.HomeDir
	}
	return ""
}
