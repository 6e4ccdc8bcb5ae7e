package setup

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/openssh"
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

// renderUsers writes the lines that give a login with no user its machine's own.
func (s *Setup) renderUsers(text *configText, blocks []Block, exceptions string) {
	if !s.SSH.ChoosesUsers() {
		return
	}
	// A suffix's hosts must never be looked up in the general block's account.
	var suffixed []string
	for _, block := range generalLast(blocks) {
		flags := append(slices.Clone(block.Route.Flags), "--user-files="+s.usersSpelling())
		if !s.isDefault {
			flags = append(flags, configFlag+s.config)
		}
		families := [][]string{openssh.NamePatterns(block.Suffix)}
		if block.Suffix == "" {
			families = [][]string{slices.Concat(families[0], suffixed), openssh.IDPatterns()}
		}
		suffixed = append(suffixed, "!"+families[0][0])
		for _, patterns := range families {
			hosts := strings.Join(patterns, ",")
			text.block(fmt.Sprintf("Match host %s%s %s", hosts, exceptions, openssh.ChooseUser(s.Program, flags)), nil)
		}
	}
	files := openssh.QuoteArgument(includePattern(s.usersSpelling()) + "/*" + openssh.UserFileEnding)
	text.block("Match all", []openssh.Option{{Name: "Include", Value: files}})
}

func (s *Setup) removeUserFiles() {
	files, _ := filepath.Glob(filepath.Join(escapeGlob(s.usersPath()), "*"+openssh.UserFileEnding))
	for _, file := range files {
		_ = os.Remove(file)
	}
	_ = os.Remove(s.usersPath())
}
