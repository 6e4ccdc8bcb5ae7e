package setup

import (
	"debug/buildinfo"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"

	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
)

// A symbolic link takes a privilege on Windows, and a hard link goes on naming the old file after
// an upgrade. So a record beside the link names the program, and the old file hands its work to that.

const (
	pluginFile     = PluginName + ".exe"
	linkRecordName = PluginName + ".ssm-proxy.json"
)

type linkRecord struct {
	Program string `json:"program"`
}

func linkedProgram(link string) string {
	record, _ := statedir.Load[linkRecord](statedir.Dir(filepath.Dir(link)), linkRecordName)
	return record.Program
}

// UpgradedProgram returns the program that the running link stands for, if that is no longer the same file.
func UpgradedProgram() (string, bool) {
	link, err := os.Executable()
	if err != nil {
		return "", false
	}
	program := linkedProgram(link)
	return program, filepath.IsAbs(program) && !sameFile(program, link)
}

// makeLink replaces a link to any release of this program.
func (s *Setup) makeLink(link string) error {
	if _, err := os.Lstat(link); err == nil && !s.isOurLink(link) {
		return fs.ErrExist
	}
	if err := removeLink(link); err != nil {
		return err
	}
	if err := os.Link(s.Program, link); err != nil {
		// A hard link cannot lead to another drive.
		if err := copyProgram(s.Program, link); err != nil {
			return err
		}
	}
	record, err := statedir.Encode(linkRecord{Program: s.Program})
	if err != nil {
		return err
	}
	// Unlike our other records this one is not private, since every user who can run the link needs it.
	return os.WriteFile(filepath.Join(filepath.Dir(link), linkRecordName), record, 0o644)
}

func copyProgram(from, to string) error {
	content, err := os.ReadFile(from) //nolint:forbidigo // It is this very program.
	if err != nil {
		return err
	}
	if err := os.WriteFile(to, content, 0o755); err != nil {
		_ = os.Remove(to)
		return err
	}
	return nil
}

func (s *Setup) isLinked(link string) bool {
	return s.isOurLink(link) && s.isProgram(linkedProgram(link))
}

func (s *Setup) isOurLink(link string) bool {
	theirs, err := buildinfo.ReadFile(link)
	ours, known := debug.ReadBuildInfo()
	return s.isProgram(link) || err == nil && known && theirs.Path == ours.Path
}

func removeLink(link string) error {
	for _, path := range []string{link, filepath.Join(filepath.Dir(link), linkRecordName)} {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
