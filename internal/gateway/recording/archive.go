package recording

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/store"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
)

// A NoRoomError says why nothing more can be recorded for now. Its text is fit for users.
type NoRoomError string

func (e NoRoomError) Error() string { return string(e) }

// The kinds of NoRoomError.
const (
	ErrSpoolFull     NoRoomError = "too many recordings are waiting for the gateway's store"
	ErrUserSpoolFull NoRoomError = "too many of your recordings are waiting for the gateway's store"
	ErrDiskLow       NoRoomError = "the gateway's disk is nearly full, and you have recorded your share for today"
)

// Archive is one replica's view of all recordings. It is safe for concurrent use.
type Archive struct {
	objects  store.Store
	stateDir string
	settings func() config.Recordings
	spool    *spool
	reserve  *reserve // nil unless the store is the state folder
	running  sync.Map // has the ids that this process is writing
}

// NewArchive touches neither the disk nor the store.
func NewArchive(objects store.Store, stateDir string, settings func() config.Recordings) *Archive {
	archive := &Archive{objects: objects, stateDir: stateDir, settings: settings}
	archive.spool = newSpool(filepath.Join(stateDir, "spool"), objects, settings)
	if archive.isLocal() {
		archive.reserve = &reserve{dir: stateDir, settings: settings}
	}
	return archive
}

func (a *Archive) isLocal() bool {
	_, local := a.objects.(store.Folder)
	return local
}

func (a *Archive) spools() bool { return !a.isLocal() || a.settings().Compress }

// A Session is what a recording is of.
type Session struct {
	ID     string
	User   string
	Header Header
	// MayOutrun lets the session go on unrecorded once its recording is full.
	MayOutrun bool
}

// Create starts a recording. The end of ctx ends any wait for room.
func (a *Archive) Create(ctx context.Context, session Session) (*Recording, error) {
	if err := a.reserve.take(session.User, 0); err != nil {
		return nil, err
	}
	file, place, err := a.open(ctx, session)
	if err != nil {
		return nil, err
	}
	a.running.Store(session.ID, true)
	recording, err := start(&sessionFile{file, a, session}, session, int64(a.settings().MaxSize))
	if err != nil {
		return nil, err
	}
	recording.Place = place
	return recording, nil
}

func (a *Archive) open(ctx context.Context, session Session) (_ io.WriteCloser, place string, _ error) {
	if a.spools() {
		writer, err := a.spool.create(ctx, session.ID, session.User)
		return writer, a.placeOfParts(session.ID), err
	}
	path := filepath.Join(a.stateDir, Prefix, time.Now().UTC().Format(time.DateOnly), session.ID+".cast")
	file, err := createFile(path)
	return file, path, err
}

func (a *Archive) placeOfParts(id string) string {
	if bucket, ok := a.objects.(*store.S3); ok {
		return fmt.Sprint(bucket, Prefix, id, "/")
	}
	return filepath.Join(a.stateDir, Prefix, id) + string(filepath.Separator)
}

func createFile(path string) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
}

// A sessionFile counts one recording against the disk's reserve, and marks it as running.
type sessionFile struct {
	file    io.WriteCloser
	archive *Archive
	session Session
}

func (f *sessionFile) Write(p []byte) (int, error) {
	if err := f.archive.reserve.take(f.session.User, len(p)); err != nil {
		return 0, err
	}
	return f.file.Write(p)
}

func (f *sessionFile) Close() error {
	f.archive.running.Delete(f.session.ID)
	return f.file.Close()
}

// Probe returns why nobody at all could be recorded now.
func (a *Archive) Probe() error {
	dir := filepath.Join(a.stateDir, Prefix)
	if a.spools() {
		dir = string(a.spool.root)
		if a.spool.isFull() {
			return ErrSpoolFull
		}
	}
	if _, err := os.Lstat(dir); err != nil {
		dir = a.stateDir
	}
	return statedir.Probe(dir)
}

// Spooled returns the number of bytes that wait for the store.
func (a *Archive) Spooled() int64 { return a.spool.size() }

// Upload moves spooled recordings to the store until the end of ctx, also those of a process that
// has crashed. It reports the outcome of each round that had something to do.
func (a *Archive) Upload(ctx context.Context, report func(error)) { a.spool.run(ctx, report) }

// Close uploads what it can, once Upload has returned. The rest stays in the spool for the next process.
func (a *Archive) Close(ctx context.Context) error { return a.spool.close(ctx) }
