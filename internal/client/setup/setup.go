package setup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/client/openssh"
	"github.com/ssm-proxy/ssm-proxy/internal/client/sshuser"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
)

// DefaultConfig is ssh's own file.
const DefaultConfig = "~/.ssh/config"

const aliasesName = "aliases"

// Setup edits one ssh configuration.
type Setup struct {
	SSH     openssh.Installation
	Program string
	Out     io.Writer
	State   statedir.Dir // where other commands learn of our files

	config     string // the user's file
	isDefault  bool
	ownDir     string // holds the files of ours that it includes
	head, tail inclusion
	sshDir     string // as ssh_config spells it

	standsAlone bool // The options are to be pasted, so they can rely on no other file of ours.
}

// Locate chooses the user's file. Ours go in a folder beside it.
func (s *Setup) Locate(ctx context.Context, config string) (err error) {
	s.SSH.FindHome(ctx)
	expanded := s.SSH.Expand(config)
	if strings.HasPrefix(expanded, "~/") {
		return cannotEdit(config, errors.New("there is no home folder"))
	}
	if home := s.SSH.ForeignHome(); home != "" && config == DefaultConfig {
		return &hint.Error{
			Problem: fmt.Sprintf("%s has its home in %s, which is on no drive", s.SSH.Path, home),
			Hint:    "Give --ssh-config the Windows path of its .ssh/config, and --identity a Windows path for the key.",
		}
	}
	if s.config, err = filepath.Abs(expanded); err != nil {
		return err
	}
	s.isDefault = s.config == s.SSH.Expand(DefaultConfig)
	s.ownDir = filepath.Join(filepath.Dir(s.config), "ssm-proxy")
	s.sshDir = filepath.ToSlash(filepath.Dir(s.config))
	if s.isDefault {
		s.sshDir = "~/.ssh"
	}
	s.head = inclusion{headComment, s.spellings(s.routesPath())}
	s.tail = inclusion{tailComment, s.spellings(s.aliasesPath())}
	return nil
}

func (s *Setup) routesPath() string  { return filepath.Join(s.ownDir, "config") }
func (s *Setup) aliasesPath() string { return filepath.Join(s.ownDir, aliasesName) }

// spellings prefers a relative Include, which suits every machine that shares the file.
// But ssh finds its file through the password database and an Include through $HOME, so
// where those have been seen to differ, the path is absolute.
func (s *Setup) spellings(path string) []string {
	own, git := s.SSH.Builds()
	absolute := []string{
		includeLine(s.SSH, path),
		includeLine(own, path),
		includeLine(git, path),
		earlierIncludeLine(path),
	}
	if !s.isDefault {
		return absolute
	}
	relative := relativeInclude + filepath.Base(path)
	home, _ := os.UserHomeDir()
	config, _ := s.readConfig()
	if filepath.Join(home, ".ssh", "config") != s.config || config.find(absolute...) >= 0 {
		return append(absolute, relative)
	}
	return append([]string{relative}, absolute...)
}

// A Change turns the blocks that are set up into those that should be.
type Change func(existing []Block) []Block

// Set replaces the block with the same suffix.
func Set(block Block) Change {
	return func(existing []Block) []Block { return append(without(existing, block.Suffix), block) }
}

// Keep changes no block.
func Keep(existing []Block) []Block { return existing }

// blocksAfter makes a change, and adds general if there is no such block yet.
func (s *Setup) blocksAfter(change Change, general Block) (before, after []Block, err error) {
	if before, err = s.Blocks(); err != nil {
		return nil, nil, err
	}
	after = change(before)
	if !hasSuffix(after, "") {
		after = append([]Block{general}, after...)
	}
	return before, after, nil
}

// Print shows what Apply would write in the first of our files.
func (s *Setup) Print(ctx context.Context, change Change, general Block) error {
	_, blocks, err := s.blocksAfter(change, general)
	if err != nil {
		return err
	}
	s.standsAlone = true
	var routes string
	if p, err := s.plan(ctx, blocks); err == nil {
		routes = p.routes
	} else if routes, err = s.renderRoutes(blocks, survey{}); err != nil {
		// Printing is the way out when the user's file cannot be used, so only this error counts.
		return err
	}
	_, err = io.WriteString(s.Out, routes)
	return err
}

// Apply writes our files and includes them. Done twice, it changes nothing.
func (s *Setup) Apply(ctx context.Context, change Change, general Block) error {
	if !s.SSH.AtLeast(7, 3) {
		return &hint.Error{Problem: s.SSH.String() + " has no Include", Hint: hintByHand}
	}
	unlock, err := s.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	earlier, blocks, err := s.blocksAfter(change, general)
	if err != nil {
		return err
	}
	p, err := s.plan(ctx, blocks)
	if err != nil {
		return err
	}
	if len(earlier) == 0 && p.movedName != nil {
		return p.movedName
	}
	if err := s.remember(ctx); err != nil {
		return err
	}
	if s.isInForce(p) {
		s.say("Already set up; nothing changed.")
		s.reportLimits(p)
		return nil
	}
	if err := s.write(p); err != nil {
		return err
	}
	s.reportChanges(p, earlier)
	s.reportLimits(p)
	s.say("Try: ssh %s", strings.Replace(blocks[len(blocks)-1].sampleName(), "name", "NAME", 1))
	return nil
}

// An ownFile is a file of ours as it should be. It has no content if it is not needed.
type ownFile struct {
	path, content string
}

// ownFiles lists each file before any that includes it.
func (s *Setup) ownFiles(p *plan) []ownFile {
	return []ownFile{{s.windowsPath(), p.windows}, {s.aliasesPath(), p.aliases}, {s.routesPath(), p.routes}}
}

func (f ownFile) differs() bool {
	content, _ := readIfAny(f.path)
	return f.content != "" && content != f.content
}

func (s *Setup) isInForce(p *plan) bool {
	return !slices.ContainsFunc(s.ownFiles(p), ownFile.differs) && p.config.String() == p.original.String()
}

func (s *Setup) write(p *plan) error {
	for _, file := range s.ownFiles(p) {
		if file.content == "" {
			continue
		}
		if err := s.replace(file.path, file.content); err != nil {
			return cannotEdit(file.path, err)
		}
	}
	sshuser.RemoveFiles(s.usersPath()) // They name the program, which may have moved.
	s.say("Wrote %s and %s.", s.routesPath(), s.aliasesPath())
	if p.config.String() == p.original.String() {
		return nil
	}
	if err := s.backUp(p.original.String()); err != nil {
		return cannotEdit(s.config, err)
	}
	if err := s.replace(s.config, p.config.String()); err != nil {
		return cannotEdit(s.config, err)
	}
	s.say("Included them in %s.", s.config)
	return nil
}

// UndoSuffix removes the block of one suffix.
func (s *Setup) UndoSuffix(ctx context.Context, suffix string) error {
	return s.undoSome(ctx, "*."+suffix+".ssm", func(existing []Block) []Block { return without(existing, suffix) })
}

// UndoProfiles removes the blocks that were made for all profiles at once.
func (s *Setup) UndoProfiles(ctx context.Context) error {
	return s.undoSome(ctx, "the suffix of each profile", withoutProfiles)
}

func (s *Setup) undoSome(ctx context.Context, what string, remove Change) error {
	unlock, err := s.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	blocks, err := s.Blocks()
	if err != nil {
		return err
	}
	if len(remove(blocks)) == len(blocks) {
		s.say("Nothing changed: %s was not set up.", what)
		return nil
	}
	p, err := s.plan(ctx, remove(blocks))
	if err != nil {
		return err
	}
	if err := s.write(p); err != nil {
		return err
	}
	s.say("Removed %s.", what)
	return nil
}

// Undo removes all that Apply wrote but its backups.
func (s *Setup) Undo(ctx context.Context) error {
	unlock, err := s.lock(ctx)
	if err != nil {
		return err
	}
	err = s.remove()
	unlock()
	if err != nil {
		return err
	}
	_ = os.Remove(s.lockPath())
	sshuser.RemoveFiles(s.usersPath())
	_ = os.Remove(s.ownDir) // It stays if a key is in it.
	s.say("%s no longer uses ssm-proxy.", s.config)
	return nil
}

func (s *Setup) remove() error {
	if _, err := s.Blocks(); err != nil {
		return err
	}
	config, err := s.readConfig()
	if err != nil {
		return err
	}
	if after := config.withoutTail(s.tail).without(s.head).String(); after != config.String() {
		if info, _ := os.Lstat(s.config); after == "" && info != nil && info.Mode().IsRegular() {
			err = os.Remove(s.config)
		} else {
			err = s.replace(s.config, after)
		}
		if err != nil {
			return cannotEdit(s.config, err)
		}
	}
	for _, path := range []string{s.aliasesPath(), s.routesPath(), s.windowsPath()} {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return cannotEdit(path, err)
		}
	}
	return nil
}

// Outdated reports whether Apply with no change would rewrite anything that ssh reads.
// Where setup has never run, it would not be a rewrite.
func (s *Setup) Outdated(ctx context.Context) bool {
	blocks, err := s.Blocks()
	if err != nil || !hasSuffix(blocks, "") {
		return false
	}
	p, err := s.plan(ctx, blocks)
	if err != nil {
		return false
	}
	return slices.ContainsFunc(s.ownFiles(p), ownFile.differs)
}

func (s *Setup) readConfig() (config userConfig, err error) {
	content, err := readIfAny(s.config)
	if err == nil {
		config, err = parseUserConfig(content)
	}
	if err != nil {
		return config, cannotEdit(s.config, err)
	}
	return config, nil
}

// Blocks returns those that are set up in this configuration.
func (s *Setup) Blocks() ([]Block, error) { return readBlocks(s.routesPath()) }

func readBlocks(path string) (blocks []Block, err error) {
	content, err := readIfAny(path)
	if content != "" {
		blocks, err = parseBlocks(content)
	}
	if err != nil {
		return nil, &hint.Error{
			Problem: fmt.Sprintf("cannot use %s: %v", path, err),
			Hint:    "Move it away, and run setup again.",
		}
	}
	return blocks, nil
}

const hintByHand = "Put the output of `ssm-proxy setup --print` at the top of ssh's configuration yourself."

func cannotEdit(path string, err error) error {
	return &hint.Error{Problem: fmt.Sprintf("cannot edit %s: %v", path, err), Hint: hintByHand}
}
