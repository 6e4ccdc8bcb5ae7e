package setup

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/openssh"
	"github.com/ssm-proxy/ssm-proxy/internal/state"
	"github.com/ssm-proxy/ssm-proxy/proxy"
)

// DefaultConfig is ssh's own file.
const DefaultConfig = "~/.ssh/config"

// Setup edits one ssh configuration.
type Setup struct {
	SSH     openssh.Installation
	Program string
	Out     io.Writer

	config  string // the user's file
	own     string // ours, which it includes
	include string
	sshDir  string // as ssh_config spells it
}

// Locate chooses the user's file. Ours goes in a folder beside it.
func (s *Setup) Locate(config string) (err error) {
	if s.config, err = openssh.ExpandHome(config); err == nil {
		s.config, err = filepath.Abs(s.config)
	}
	s.own = filepath.Join(filepath.Dir(s.config), "ssm-proxy", "config")
	if config == DefaultConfig {
		// Relative to ~/.ssh, so that the line suits every machine that shares the file.
		s.include, s.sshDir = "Include ssm-proxy/config", "~/.ssh"
	} else {
		pattern := strings.NewReplacer("[", "[[]", "*", "[*]", "?", "[?]").Replace(filepath.ToSlash(s.own))
		s.include, s.sshDir = "Include "+openssh.QuoteArgument(pattern), filepath.ToSlash(filepath.Dir(s.config))
	}
	return err
}

// plan adds block to those already set up, and general too if there is no such block yet.
func (s *Setup) plan(block, general Block) (string, error) {
	blocks, err := s.existingBlocks()
	if err != nil {
		return "", err
	}
	blocks = append(without(blocks, block.Suffix), block)
	if !slices.ContainsFunc(blocks, func(b Block) bool { return b.Suffix == "" }) {
		blocks = append(blocks, general)
	}
	return render(blocks, s.SSH, s.Program, s.sshDir)
}

// Print shows what Apply would write in our file.
func (s *Setup) Print(block, general Block) error {
	content, err := s.plan(block, general)
	if err == nil {
		_, err = io.WriteString(s.Out, content)
	}
	return err
}

// Apply writes our file and includes it. Done twice, it changes nothing.
func (s *Setup) Apply(block, general Block) error {
	if !s.SSH.AtLeast(7, 3) {
		return &proxy.Error{Problem: s.SSH.String() + " has no Include", Hint: hintByHand}
	}
	content, err := s.plan(block, general)
	if err != nil {
		return err
	}
	before, err := readIfAny(s.config)
	if err != nil {
		return cannotEdit(s.config, err)
	}
	after, err := withInclude(before, s.include)
	if err != nil {
		return cannotEdit(s.config, err)
	}
	if current, _ := readIfAny(s.own); current == content && after == before {
		s.say("Already set up; nothing changed.")
		return nil
	}

	if err := replace(s.own, content); err != nil {
		return cannotEdit(s.own, err)
	}
	s.say("Wrote %s.", s.own)
	if after != before {
		if err := s.backUp(before); err != nil {
			return cannotEdit(s.config, err)
		}
		if err := replace(s.config, after); err != nil {
			return cannotEdit(s.config, err)
		}
		s.say("Included it at the top of %s.", s.config)
	}
	if !s.SSH.AtLeast(8, 5) {
		s.say("%s cannot use host-key pins, which need 8.5; it will ask about host keys as usual.", s.SSH)
	}
	s.say("Try: ssh ec2-user@NAME.%s", strings.TrimPrefix(block.Suffix+".ssm", "."))
	return nil
}

// Undo removes one suffix, or with none, all that Apply wrote but its backups.
func (s *Setup) Undo(suffix string) error {
	blocks, err := s.existingBlocks()
	if err != nil {
		return err
	}
	if suffix != "" {
		if len(without(blocks, suffix)) == len(blocks) {
			s.say("*.%s.ssm was not set up.", suffix)
			return nil
		}
		content, err := render(without(blocks, suffix), s.SSH, s.Program, s.sshDir)
		if err == nil {
			err = replace(s.own, content)
		}
		if err != nil {
			return cannotEdit(s.own, err)
		}
		s.say("Removed *.%s.ssm.", suffix)
		return nil
	}

	before, err := readIfAny(s.config)
	if after := withoutInclude(before, s.include); after != before {
		if info, _ := os.Lstat(s.config); after == "" && info.Mode().IsRegular() {
			err = os.Remove(s.config)
		} else {
			err = replace(s.config, after)
		}
	}
	if err != nil {
		return cannotEdit(s.config, err)
	}
	if err := os.Remove(s.own); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return cannotEdit(s.own, err)
	}
	_ = os.Remove(filepath.Dir(s.own)) // only if no key is in it
	s.say("%s no longer uses ssm-proxy.", s.config)
	return nil
}

func (s *Setup) existingBlocks() (blocks []Block, err error) {
	content, err := readIfAny(s.own)
	if content != "" {
		blocks, err = parseBlocks(content)
	}
	if err != nil {
		return nil, &proxy.Error{Problem: fmt.Sprintf("cannot use %s: %v", s.own, err), Hint: "Move it away, and run setup again."}
	}
	return blocks, nil
}

// backUp never overwrites an earlier backup.
func (s *Setup) backUp(content string) error {
	if content == "" {
		return nil
	}
	path := s.config + ".ssm-proxy-backup"
	for n := 2; ; n++ {
		earlier, err := readIfAny(path)
		if err != nil || earlier == content {
			return err
		}
		if earlier == "" {
			break
		}
		path = fmt.Sprintf("%s.ssm-proxy-backup-%d", s.config, n)
	}
	if err := state.WriteFile(path, []byte(content), 0o600); err != nil {
		return err
	}
	s.say("Saved a backup as %s.", path)
	return nil
}

func (s *Setup) say(format string, values ...any) { _, _ = fmt.Fprintf(s.Out, format+"\n", values...) }

const hintByHand = "Put the output of `ssm-proxy setup --print` at the top of ssh's configuration yourself."

func cannotEdit(path string, err error) error {
	return &proxy.Error{Problem: fmt.Sprintf("cannot edit %s: %v", path, err), Hint: hintByHand}
}

func readIfAny(path string) (string, error) {
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return string(content), err
}

// replace rewrites the file at the end of any links, and keeps its mode.
func replace(path, content string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	mode := os.FileMode(0o600)
	if info, err := os.Stat(path); err == nil {
		mode = info.Mode().Perm()
		if path, err = filepath.EvalSymlinks(path); err != nil {
			return err
		}
	} else if _, err := os.Lstat(path); err == nil {
		return os.WriteFile(path, []byte(content), mode) // a link to nothing yet
	}
	return state.WriteFile(path, []byte(content), mode)
}
