package sandbox

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"unicode"

	"github.com/creack/pty"
	"github.com/google/uuid"

	"github.com/ssm-proxy/ssm-proxy/test/sandbox/channel"
)

// files are closed together.
type files []*os.File

func (all files) Close() error {
	var errs []error
	for _, file := range all {
		errs = append(errs, file.Close())
	}
	return errors.Join(errs...)
}

type terminal struct{ *os.File }

// Resize keeps the descriptor open meanwhile, since the command may end, and its terminal be closed, at any time.
func (t terminal) Resize(size channel.Size) error {
	raw, err := t.SyscallConn()
	if err != nil {
		return err
	}
	closed := raw.Control(func(uintptr) { err = pty.Setsize(t.File, &pty.Winsize{Cols: size.Cols, Rows: size.Rows}) })
	return errors.Join(closed, err)
}

func (i *Instance) startOnTerminal(argv []string) (*channel.Process, error) {
	master, slave, err := pty.Open()
	if err != nil {
		return nil, err
	}
	cmd := sessionCommand(argv)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = slave, slave, slave, ownTerminal()
	process := &channel.Process{Terminal: terminal{master}, Stdout: master}
	return process, i.startForSession(cmd, process, files{master}, files{slave})
}

func (i *Instance) startOnPipes(argv []string, separate bool) (*channel.Process, error) {
	stdout, childStdout, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	cmd, process := sessionCommand(argv), &channel.Process{Stdout: stdout}
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = childStdout, childStdout, dieWithParent()
	ours, theirs := files{stdout}, files{childStdout}
	if separate {
		stderr, childStderr, err := os.Pipe()
		if err != nil {
			return nil, errors.Join(err, ours.Close(), theirs.Close())
		}
		process.Stderr, cmd.Stderr = stderr, childStderr
		ours, theirs = append(ours, stderr), append(theirs, childStderr)
	}
	return process, i.startForSession(cmd, process, ours, theirs)
}

// sessionCommand finds the program on the instance's PATH, rather than on ours.
func sessionCommand(argv []string) *exec.Cmd {
	return exec.Command("/bin/sh", append([]string{"-c", `exec "$@"`, "sh"}, argv...)...)
}

// startForSession runs cmd as the first OS user, and completes process. Nothing
// that it starts outlives the session.
func (i *Instance) startForSession(cmd *exec.Cmd, process *channel.Process, ours, theirs files) error {
	env, err := i.agentEnv()
	if err != nil {
		return errors.Join(err, ours.Close(), theirs.Close())
	}
	marker := "SANDBOX_SESSION=" + uuid.NewString()
	cmd.Dir = i.Home(i.spec.Users[0])
	cmd.Env = append([]string{marker, "HOME=" + cmd.Dir, "TERM=xterm-256color", "PS1=$ "}, env...)
	started, err := startChild(cmd)
	_ = theirs.Close() // The child has its own copies.
	if err != nil {
		return errors.Join(err, ours.Close())
	}
	process.Wait, process.Closer = started.status, ours
	process.Kill = func() { started.killWith(marker) }
	return nil
}

// splitWords honours quotes and backslashes, and expands nothing.
func splitWords(command string) []string {
	var words []string
	var word strings.Builder
	var open rune // The quote that has yet to be closed.
	var escaped, inWord bool
	for _, c := range command {
		switch {
		case escaped:
			word.WriteRune(c)
			escaped = false
		case c == '\\' && open != '\'':
			escaped = true
		case open != 0 && c == open:
			open = 0
		case open == 0 && (c == '\'' || c == '"'):
			open = c
		case open == 0 && unicode.IsSpace(c):
			if inWord {
				words = append(words, word.String())
			}
			word.Reset()
			inWord = false
			continue
		default:
			word.WriteRune(c)
		}
		inWord = true
	}
	if inWord {
		words = append(words, word.String())
	}
	return words
}
