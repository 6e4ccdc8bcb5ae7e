package transfer

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/pkg/sftp"
	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/client/transfer/metadata"
	"github.com/ssm-proxy/ssm-proxy/internal/client/transfer/plan"
	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
)

// remote is the instance's files, through one session.
type remote struct {
	sftp     *sftp.Client
	requests *modeWriter
	// execute runs a command line in the login shell, and returns its output.
	execute func(ctx context.Context, command string) (string, error)
	windows bool
	// commands has room for as many as sshd's MaxSessions leaves beside SFTP, with some to spare.
	commands chan struct{}
	// forced is set once the server has run a command of its own in place of ours.
	forced               *atomic.Bool
	digests, comparisons *batcher
}

const commandsAtOnce = 6

// newRemote starts SFTP. The caller supplies execute.
func newRemote(replies io.Reader, requests io.WriteCloser) (remote, error) {
	r := remote{
		requests:    &modeWriter{WriteCloser: requests},
		commands:    make(chan struct{}, commandsAtOnce),
		forced:      new(atomic.Bool),
		digests:     newBatcher(digestScript),
		comparisons: newBatcher(metadata.Comparison),
	}
	var err error
	r.sftp, err = sftp.NewClientPipe(replies, r.requests, sftp.UseConcurrentWrites(true))
	return r, err
}

func remoteOver(client *ssh.Client) (remote, error) {
	channel, err := client.NewSession()
	if err != nil {
		return remote{}, err
	}
	requests, inErr := channel.StdinPipe()
	replies, outErr := channel.StdoutPipe()
	complaints, errErr := channel.StderrPipe()
	if err := cmp.Or(inErr, outErr, errErr, channel.RequestSubsystem("sftp")); err != nil {
		return remote{}, err
	}
	// Unread, they would use up the channel's window.
	go func() { _, _ = io.Copy(io.Discard, complaints) }()

	r, err := newRemote(replies, requests)
	r.execute = func(ctx context.Context, command string) (string, error) { return executeOver(ctx, client, command) }
	r.windows = bytes.Contains(client.ServerVersion(), []byte("Windows"))
	return r, err
}

func (r remote) Stat(name string) (plan.Info, error)  { return describe(r.sftp.Stat(name)) }
func (r remote) Lstat(name string) (plan.Info, error) { return describe(r.sftp.Lstat(name)) }
func (r remote) ReadLink(name string) (string, error) { return r.sftp.ReadLink(name) }
func (r remote) RealPath(name string) (string, error) { return r.sftp.RealPath(name) }

func (r remote) List(name string) ([]plan.Entry, error) {
	listing, err := r.sftp.ReadDir(name)
	if err != nil {
		return nil, err
	}
	entries := make([]plan.Entry, len(listing))
	for i, info := range listing {
		entries[i].Name = info.Name()
		entries[i].Info, _ = describe(info, nil)
		listing[i] = nil // A long listing need not be held twice.
	}
	return entries, nil
}

func addRemoteDetails(described *plan.Info, info fs.FileInfo) {
	if stat, ok := info.Sys().(*sftp.FileStat); ok {
		described.UID, described.GID = stat.UID, stat.GID
		described.Accessed = stat.AccessTime().UnixNano()
	}
}

func (r remote) open(name string, flag int, perm fs.FileMode) (file, error) {
	if flag&os.O_CREATE != 0 {
		defer r.requests.expect(name, perm)()
	}
	opened, err := r.sftp.OpenFile(name, flag)
	if err != nil {
		return nil, err
	}
	return remoteFile{opened}, nil
}

type remoteFile struct{ *sftp.File }

// Sync does what it can: not every server has the extension.
func (f remoteFile) Sync() error {
	err := f.File.Sync()
	if status, ok := errors.AsType[*sftp.StatusError](err); ok && status.FxCode() == sftp.ErrSSHFxOpUnsupported {
		return nil
	}
	return err
}

func (r remote) mkdir(name string, perm fs.FileMode) error {
	defer r.requests.expect(name, perm)()
	return r.sftp.Mkdir(name)
}

func (r remote) symlink(target, name string) error         { return r.sftp.Symlink(target, name) }
func (r remote) chmod(name string, mode fs.FileMode) error { return r.sftp.Chmod(name, mode) }
func (r remote) chown(name string, uid, gid uint32) error {
	return r.sftp.Chown(name, int(uid), int(gid))
}
func (r remote) remove(name string) error { return r.sftp.Remove(name) }

func (r remote) chtimes(name string, accessed, modified time.Time) error {
	return r.sftp.Chtimes(name, accessed, modified)
}

func (r remote) rename(from, to string) error {
	if _, atomic := r.sftp.HasExtension("posix-rename@openssh.com"); atomic {
		return r.sftp.PosixRename(from, to)
	}
	return r.sftp.Rename(from, to) // It fails if the name is taken.
}

func (r remote) isWindows() bool { return r.windows }

const digestScript = `sum() { if command -v sha256sum >/dev/null; then sha256sum; else shasum -a 256; fi; }
while [ $# -gt 0 ]; do { head -c "$2" | sum; } <"$1" || echo unknown; shift 2; done`

var digestLine = regexp.MustCompile(`^([0-9a-f]{64}) `)

func (r remote) digest(ctx context.Context, name string, size int64) (string, error) {
	output, err := r.digests.ask(ctx, r, name, strconv.FormatInt(size, 10))
	if err != nil {
		return "", err
	}
	match := digestLine.FindStringSubmatch(output)
	if match == nil {
		return "", errNoCommands
	}
	return match[1], nil
}

const (
	// outputMark tells a script's output from a login script's, and from a forced command's.
	outputMark = "ssm-proxy-output"
	// maxOutput is far more than any of our scripts prints.
	maxOutput = 4 << 20
)

// run uses SSH's exec channel, with no input. Windows's shells would misread the quotes.
func (r remote) run(ctx context.Context, script string, arguments ...string) (string, error) {
	if r.isWindows() || r.forced.Load() {
		return "", errNoCommands
	}
	select {
	case r.commands <- struct{}{}:
		defer func() { <-r.commands }()
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
	oneLine := fmt.Sprintf("echo %s; %s", outputMark, strings.ReplaceAll(script, "\n", "; "))
	command := "sh -c " + safetext.QuoteShell(oneLine) + " sh"
	for _, argument := range arguments {
		command += " " + safetext.QuoteShell(argument)
	}
	output, err := r.execute(ctx, command)
	_, output, ran := strings.Cut(output, outputMark+"\n")
	if err == nil && ran {
		return output, nil
	}
	if err == nil {
		r.forced.Store(true)
	}
	// A session that has died must not pass for a server without commands.
	if _, lost := r.sftp.Getwd(); lost != nil || ctx.Err() != nil {
		return "", errors.Join(lost, context.Cause(ctx))
	}
	return "", errors.Join(errNoCommands, err)
}

func executeOver(ctx context.Context, client *ssh.Client, command string) (string, error) {
	channel, err := client.NewSession()
	if err != nil {
		return "", err
	}
	defer func() { _ = channel.Close() }()
	defer context.AfterFunc(ctx, func() { _ = channel.Close() })()
	stdout, err := channel.StdoutPipe()
	if err != nil {
		return "", err
	}
	if err := channel.Start(command); err != nil {
		return "", err
	}
	output, err := io.ReadAll(io.LimitReader(stdout, maxOutput))
	if err != nil || len(output) == maxOutput {
		return "", errors.Join(err, io.ErrShortBuffer)
	}
	return string(output), channel.Wait()
}

func (r remote) sameMetadata(ctx context.Context, a, b string) (bool, error) {
	verdict, err := r.comparisons.ask(ctx, r, a, b)
	if errors.Is(err, errNoCommands) {
		return false, nil
	}
	return verdict == "same", err
}
