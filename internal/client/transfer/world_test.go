package transfer

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io/fs"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pkg/sftp"
	"go.uber.org/zap"

	"github.com/ssm-proxy/ssm-proxy/internal/client/transfer/plan"
	"github.com/ssm-proxy/ssm-proxy/internal/pace"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
)

func must(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func noise(size int, seed byte) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

// longAgo is before the time at which synctest's clock starts.
var longAgo = time.Date(1999, 1, 1, 0, 0, 0, 0, time.UTC)

// world is two folders, with sessions between them that run on fake time.
type world struct {
	t        *testing.T
	upload   bool
	from, to string
	state    statedir.Dir

	// here and there change how a side's files behave.
	here, there func(fileSystem) fileSystem
	noCommands  bool
	// logIn takes the time of a login, and returns that of its handshake.
	logIn func(ctx context.Context, optional bool) (time.Duration, error)
	pacer *pace.Pacer

	moved    atomic.Int64
	mu       sync.Mutex
	sessions []*link
}

func bothWays(t *testing.T, test func(*world)) {
	for name, upload := range map[string]bool{"upload": true, "download": false} {
		t.Run(name, func(t *testing.T) { oneWay(t, upload, test) })
	}
}

func oneWay(t *testing.T, upload bool, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		asItIs := func(files fileSystem) fileSystem { return files }
		test(&world{
			t: t, upload: upload, from: t.TempDir(), to: t.TempDir(), state: statedir.Dir(t.TempDir()),
			here: asItIs, there: asItIs, pacer: pace.NewPacer(),
			logIn: func(ctx context.Context, _ bool) (time.Duration, error) {
				return 200 * time.Millisecond, pace.Sleep(ctx, 400*time.Millisecond)
			},
		})
	})
}

// put writes a source whose time shows nothing of it.
func (w *world) put(name string, content []byte) []byte {
	path := filepath.Join(w.from, name)
	must(w.t, os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, content, 0o644))
	must(w.t, os.Chtimes(path, longAgo, longAgo))
	return content
}

func (w *world) holds(name string, want []byte) {
	w.t.Helper()
	if got, err := os.ReadFile(filepath.Join(w.to, name)); err != nil || !bytes.Equal(got, want) {
		w.t.Errorf("%s has %d bytes, which are not the %d wanted: %v", name, len(got), len(want), err)
	}
}

// lists checks all the names at the destination.
func (w *world) lists(want string) {
	w.t.Helper()
	var names []string
	must(w.t, fs.WalkDir(os.DirFS(w.to), ".", func(path string, _ fs.DirEntry, err error) error {
		names = append(names, path)
		return err
	}))
	if got := strings.Join(names[1:], " "); got != want {
		w.t.Errorf("the destination has %q, want %q", got, want)
	}
}

// running is a copy in the background.
type running struct {
	w         *world
	interrupt context.CancelFunc
	result    chan Result
	stdout    bytes.Buffer
}

// start takes names in from, and last a name in to.
func (w *world) start(request Request, operands ...string) *running {
	request.Remote, request.Upload = "u@h", w.upload
	request.Sessions = max(request.Sessions, 1)
	for _, name := range operands[:len(operands)-1] {
		request.Sources = append(request.Sources, w.from+"/"+name)
	}
	if request.Destination = operands[len(operands)-1]; request.Destination != "-" {
		request.Destination = w.to + "/" + request.Destination
	}
	ctx, interrupt := context.WithCancel(w.t.Context())
	r := &running{w: w, interrupt: interrupt, result: make(chan Result, 1)}
	job := Copy{Request: request, InstanceID: "i-1", State: w.state, Stdout: &r.stdout, Logger: zap.NewNop()}
	go func() { r.result <- job.run(ctx, w.here(withoutShell{}), w.open) }()
	return r
}

func (r *running) wait() Result {
	defer r.interrupt()
	result := <-r.result
	synctest.Wait()
	return result
}

func (r *running) ok() Result {
	r.w.t.Helper()
	result := r.wait()
	must(r.w.t, append(result.Failures, result.Err)...)
	return result
}

func (r *running) fails(want string) Result {
	r.w.t.Helper()
	result := r.wait()
	if err := errors.Join(append(result.Failures, result.Err)...); err == nil || !strings.Contains(err.Error(), want) {
		r.w.t.Errorf("got %v, want a failure with %q", err, want)
	}
	return result
}

// awaitMoved returns with every goroutine of the copy asleep.
func (w *world) awaitMoved(bytes int64) {
	for range 10000 {
		time.Sleep(10 * time.Millisecond)
		synctest.Wait()
		if w.moved.Load() >= bytes {
			return
		}
	}
	w.t.Fatal("the copy did not get that far")
}

// withoutShell keeps these tests from starting any program. Its files have no metadata to lose.
type withoutShell struct{ local }

func (withoutShell) run(context.Context, string, ...string) (string, error) { return "", errNoCommands }

func (withoutShell) sameMetadata(context.Context, string, string) (bool, error) { return true, nil }

// sessionSpeed is the agent's, in bytes a second.
const sessionSpeed = 800e3

// link is one session, which carries one read or write at a time.
type link struct {
	withoutShell
	w       *world
	turn    chan struct{}
	life    context.Context
	cut     context.CancelFunc
	stalled atomic.Bool
	traffic atomic.Int64
}

func (w *world) open(ctx context.Context, optional bool) (*session, error) {
	var handshake time.Duration
	var err error
	gaveUp := w.pacer.Do(ctx, pace.Request{Optional: optional}, func() (throttled bool) {
		handshake, err = w.logIn(ctx, optional)
		return errors.Is(err, ErrThrottled)
	})
	if err = cmp.Or(gaveUp, err); err != nil {
		return nil, err
	}
	l := &link{w: w, turn: make(chan struct{}, 1)}
	l.life, l.cut = context.WithCancel(context.Background())
	w.mu.Lock()
	defer w.mu.Unlock()
	w.sessions = append(w.sessions, l)
	return newSession(w.there(l), l, handshake), nil
}

func (l *link) Traffic() int64 { return l.traffic.Load() }
func (l *link) Abort()         { l.cut() }

func (l *link) carry(bytes int) error {
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-l.life.Done():
	}
	if l.stalled.Load() {
		<-l.life.Done()
	}
	if pace.Sleep(l.life, time.Duration(float64(bytes)/sessionSpeed*float64(time.Second))) != nil {
		return net.ErrClosed
	}
	l.traffic.Add(int64(bytes))
	l.w.moved.Add(int64(bytes))
	return nil
}

func (l *link) RealPath(name string) (string, error) {
	if l.life.Err() != nil {
		return "", net.ErrClosed
	}
	return l.local.RealPath(name)
}

// overSFTP drops what the protocol does not carry.
func overSFTP(info plan.Info, err error) (plan.Info, error) {
	info.Modified = info.ModTime().Truncate(time.Second).UnixNano()
	info.Changed = 0
	return info, err
}

func (l *link) Stat(name string) (plan.Info, error)  { return overSFTP(l.local.Stat(name)) }
func (l *link) Lstat(name string) (plan.Info, error) { return overSFTP(l.local.Lstat(name)) }

func (l *link) List(name string) ([]plan.Entry, error) {
	entries, err := l.local.List(name)
	for i := range entries {
		entries[i].Info, _ = overSFTP(entries[i].Info, nil)
	}
	return entries, err
}

func (l *link) digest(ctx context.Context, name string, size int64) (string, error) {
	if l.w.noCommands {
		return "", errNoCommands
	}
	digest, err := l.local.digest(ctx, name, size)
	if errors.Is(err, fs.ErrNotExist) {
		return "", errNoCommands
	}
	return digest, err
}

func (l *link) remove(name string) error {
	if l.life.Err() != nil {
		return net.ErrClosed
	}
	return l.local.remove(name)
}

func (l *link) open(name string, flag int, _ fs.FileMode) (file, error) {
	opened, err := l.local.open(name, flag, 0o666)
	if err != nil {
		return nil, err
	}
	l.w.t.Cleanup(func() { _ = opened.Close() })
	return linkFile{opened, l}, nil
}

type linkFile struct {
	file
	link *link
}

func (f linkFile) ReadAt(p []byte, offset int64) (n int, err error) {
	for n < len(p) && err == nil {
		var read int
		read, err = f.file.ReadAt(p[n:min(len(p), n+chunkSize)], offset+int64(n))
		n += read
		if lost := f.link.carry(read); lost != nil {
			return 0, lost
		}
	}
	return n, err
}

func (f linkFile) WriteAt(p []byte, offset int64) (int, error) {
	if err := f.link.carry(len(p)); err != nil {
		return 0, err
	}
	return f.file.WriteAt(p, offset)
}

func (f linkFile) Stat() (fs.FileInfo, error) {
	info, err := f.file.Stat()
	return sftpInfo{info}, err
}

type sftpInfo struct{ fs.FileInfo }

func (i sftpInfo) ModTime() time.Time { return i.FileInfo.ModTime().Truncate(time.Second) }

func (i sftpInfo) Sys() any {
	described, _ := describe(i.FileInfo, nil)
	return &sftp.FileStat{UID: described.UID, GID: described.GID}
}

func (w *world) first() *link {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.sessions[0]
}
