package setup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/ssm-proxy/ssm-proxy/internal/hint"
)

// PluginName is the name under which the AWS CLI and Packer run their plugin.
const PluginName = "session-manager-plugin"

func (s *Setup) isProgram(path string) bool { return sameFile(path, s.Program) }

func sameFile(one, other string) bool {
	oneInfo, _ := os.Stat(one)
	otherInfo, _ := os.Stat(other)
	return os.SameFile(oneInfo, otherInfo)
}

// LinkPlugin gives this program the plugin's name in dir. It replaces no other program.
func (s *Setup) LinkPlugin(dir string, printOnly bool) error {
	link := filepath.Join(dir, pluginFile)
	switch {
	case printOnly:
		s.say("%s -> %s", link, s.Program)
		return nil
	case s.isLinked(link):
		s.say("%s is already ssm-proxy; nothing changed.", link)
		return nil
	}
	err := os.MkdirAll(dir, 0o755)
	if err == nil {
		err = s.makeLink(link)
	}
	if errors.Is(err, fs.ErrExist) {
		return &hint.Error{
			Problem: link + " exists, and is not this program",
			Hint:    "Move it away, or choose a folder that is earlier on PATH.",
		}
	}
	if err != nil {
		return &hint.Error{
			Problem: fmt.Sprintf("cannot make %s: %v", link, err),
			Hint:    "Choose a folder that you can write to.",
		}
	}
	s.say("Linked %s to %s.", link, s.Program)
	if found, _ := exec.LookPath(PluginName); !s.isOurLink(found) {
		s.say("Callers will find it once %s comes first on PATH.", dir)
	}
	return nil
}

// UnlinkPlugin removes what LinkPlugin made, and nothing else.
func (s *Setup) UnlinkPlugin(dir string) error {
	link := filepath.Join(dir, pluginFile)
	if _, err := os.Lstat(link); err != nil {
		s.say("There is no %s.", link)
		return nil
	}
	if !s.isOurLink(link) {
		return &hint.Error{Problem: link + " is not this program", Hint: "Remove it yourself if you mean to."}
	}
	if err := removeLink(link); err != nil {
		return err
	}
	s.say("Removed %s.", link)
	return nil
}
