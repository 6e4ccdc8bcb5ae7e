//go:build unix

package setup

import "os"

const pluginFile = PluginName

func (s *Setup) makeLink(link string) error { return os.Symlink(s.Program, link) }

func (s *Setup) isLinked(link string) bool { return s.isProgram(link) }

func (s *Setup) isOurLink(link string) bool { return s.isProgram(link) }

func removeLink(link string) error { return os.Remove(link) }

// UpgradedProgram finds none, since a symbolic link follows an upgrade by itself.
func UpgradedProgram() (string, bool) { return "", false }
