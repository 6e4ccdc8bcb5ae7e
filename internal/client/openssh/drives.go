package openssh

import (
	"path/filepath"
	"regexp"
	"strings"
)

// Windows has two builds of ssh, which often share one configuration. Windows's own takes C:/… for an
// absolute path. The one in Git Bash is a Unix program, which takes only /c/….

var (
	// mountedDrive is a path of Git's ssh. Its first part is empty there, and /cygdrive in Cygwin.
	mountedDrive = regexp.MustCompile(`^((?:/[^/]{2,})*)/([a-z])(/.*)?$`)
	driveLetter  = regexp.MustCompile(`^([A-Za-z]):(/.*)$`)
)

// Spell returns a path of ours as this ssh needs it in its configuration.
func (ssh Installation) Spell(path string) string {
	if ssh.OS != "windows" {
		return path
	}
	path = strings.ReplaceAll(path, `\`, "/")
	if match := driveLetter.FindStringSubmatch(path); match != nil && ssh.FromGit {
		return ssh.drives + "/" + strings.ToLower(match[1]) + match[2]
	}
	return path
}

// native is the reverse of Spell.
func (ssh Installation) native(path string) string {
	rest, ok := strings.CutPrefix(path, ssh.drives)
	match := mountedDrive.FindStringSubmatch(rest)
	if !ssh.FromGit || !ok || match == nil || match[1] != "" {
		return path
	}
	return filepath.FromSlash(strings.ToUpper(match[2]) + ":/" + strings.TrimPrefix(match[3], "/"))
}

// findDrives learns from the home folder where this ssh sees the drives.
func (ssh *Installation) findDrives(home string) {
	if match := mountedDrive.FindStringSubmatch(home); match != nil && ssh.FromGit {
		ssh.drives = match[1]
	}
}

// Builds returns Windows's own ssh and Git's, one of which is this one. On other systems both are.
func (ssh Installation) Builds() (own, git Installation) {
	own = ssh
	own.FromGit = false
	git = ssh
	git.FromGit = ssh.OS == "windows"
	return own, git
}

// specialInDoubleQuotes is what a shell changes between the only quotes that Windows knows.
var specialInDoubleQuotes = regexp.MustCompile("[$`]|\\\\\\\\")

// SuitsBothBuilds reports whether one ProxyCommand means the same to Windows's own ssh, which starts it
// directly, and to Git's, which hands it to a shell.
func (r Route) SuitsBothBuilds(program string) bool {
	return !specialInDoubleQuotes.MatchString(strings.ReplaceAll(program, `\`, "/") + " " + strings.Join(r.Flags, " "))
}
