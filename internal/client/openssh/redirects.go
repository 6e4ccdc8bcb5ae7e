package openssh

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
)

// Redirects are the lines of the user's own that may lead a host to an instance. Reading them spares
// most commands a run of ssh, which alone can say what they mean.
type Redirects []redirect

// A redirect is a HostName or a ProxyCommand, in its block.
type redirect struct{ block, line Directive }

// ReadRedirects reads a configuration, which is ssh's own if file is empty.
func ReadRedirects(file string) (Redirects, error) {
	text, err := regularFile(file)
	if err != nil {
		return nil, err
	}
	if file == "" {
		// ssh may know of another home folder than this program does.
		own, _ := ExpandHome("~/.ssh/config")
		home, _ := os.UserHomeDir()
		text = "Host *\n"
		for _, path := range []string{own, filepath.Join(home, ".ssh", "config"), new(Installation).systemConfig()} {
			text += "Include " + safetext.QuoteSSH(filepath.ToSlash(path)) + "\n"
		}
	}

	var redirects Redirects
	var block Directive
	directives, err := readDirectives(text, true)
	for _, line := range directives {
		switch {
		case line.StartsBlock():
			block = line
		case line.Name == "hostname", line.Name == "proxycommand":
			redirects = append(redirects, redirect{block, line})
		}
	}
	return redirects, err
}

// MayApplyTo is false only if no line can change which instance a host means.
func (all Redirects) MayApplyTo(host string) bool {
	host = strings.ToLower(host)
	return slices.ContainsFunc(all, func(r redirect) bool {
		value := strings.ToLower(strings.Join(r.line.Words, " "))
		leadsToUs := IsOurs(strings.ReplaceAll(value, "%h", host))
		if r.line.Name == "proxycommand" {
			leadsToUs = strings.Contains(value, " connect")
		}
		return leadsToUs && (r.block.Name != "host" || slices.ContainsFunc(r.block.Words, func(pattern string) bool {
			matches, _ := path.Match(strings.ToLower(pattern), host)
			return matches
		}))
	})
}
