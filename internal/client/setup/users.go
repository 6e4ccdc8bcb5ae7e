package setup

import (
	"path/filepath"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/client/openssh"
	"github.com/ssm-proxy/ssm-proxy/internal/client/sshuser"
	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
)

// usersPath is the folder in which logins leave the files that name their users.
func (s *Setup) usersPath() string { return filepath.Join(s.ownDir, "users") }

// usersSpelling starts from the home folder where the other Includes do.
func (s *Setup) usersSpelling() string {
	if strings.HasPrefix(s.tail.spellings[0], relativeInclude) {
		return "~/.ssh/ssm-proxy/users"
	}
	return filepath.ToSlash(s.usersPath())
}

// chooseUser is the criterion that finds the user for a login with none.
func (s *Setup) chooseUser() string { return sshuser.FirstStep(s.Program, s.stepFlags()) }

func (s *Setup) stepFlags() []string {
	flags := []string{"--user-files=" + s.usersSpelling()}
	if !s.isDefault {
		flags = append(flags, configFlag+s.config)
	}
	return flags
}

func (s *Setup) includeUserFiles(pattern string) openssh.Option {
	return openssh.Option{Name: "Include", Value: safetext.QuoteSSH(includePattern(s.usersSpelling()) + "/" + pattern)}
}
