package recording

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/signed"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/store"
	"github.com/ssm-proxy/ssm-proxy/internal/pace"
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
	records  *signed.Store
	objects  store.Store
	stateDir string
	settings func() config.Recordings
	spool    *spool
	reserve  *reserve // nil unless the store is the state folder
}

// SpoolFolder is where, in the state folder, recordings and their seals wait for the store.
const SpoolFolder = "spool"

// NewArchive touches neither the disk nor the store. One that is only read needs no settings.
func NewArchive(records *signed.Store, settings func() config.Recordings) *Archive {
	archive := &Archive{records: records, objects: records.Shared, stateDir: records.StateDir, settings: settings}
	archive.spool = newSpool(filepath.Join(archive.stateDir, SpoolFolder), records, settings)
	if records.IsLocal() {
		archive.reserve = &reserve{dir: archive.stateDir, settings: settings}
	}
	return archive
}

func (a *Archive) spools() bool { return !a.records.IsLocal() || a.settings().Compress }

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
	seal := Seal{Version: sealVersion, ID: session.ID}
	file := &castFile{archive: a, user: session.User, seal: seal, digest: sha256.New()}
	place, err := file.open(ctx)
	if err != nil {
		return nil, err
	}
	recording, err := start(file, session, int64(a.settings().MaxSize))
	if err != nil {
		return nil, err
	}
	recording.Place = place
	return recording, nil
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
func (a *Archive) Spooled() int64 { return a.spool.size() + fileCost*int64(a.spool.waitingSeals()) }

// Upload moves spooled recordings to the store until the end of ctx, also those of a process that
// has crashed. It reports the outcome of each round that had something to do.
func (a *Archive) Upload(ctx context.Context, report func(error)) {
	var sealing sync.WaitGroup
	defer sealing.Wait()
	// This has a loop of its own, so that a store that hangs cannot hold it up.
	sealing.Go(func() {
		for pace.Sleep(ctx, sealInterval) == nil {
			for _, file := range a.spool.running() {
				if file.saveSeal(); file.isWatched.Load() {
					a.spool.flushFiles([]*castFile{file})
				}
			}
		}
	})
	a.spool.run(ctx, report)
}

// Hurry sends a running recording to the store each second from now on, for someone who watches from another replica.
func (a *Archive) Hurry(id string) {
	for _, file := range a.spool.running() {
		if file.id() == id {
			file.isWatched.Store(true)
		}
	}
}

// Close uploads what it can, once Upload has returned. The rest stays in the spool for the next process.
func (a *Archive) Close(ctx context.Context) error { return a.spool.close(ctx) }
