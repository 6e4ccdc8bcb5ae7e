package recording

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"hash"
	"io"
	"math"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ssm-proxy/ssm-proxy/internal/bounded"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/signed"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
)

// SealsPrefix is where the store has each recording's seal.
const SealsPrefix = "seals/"

func sealKey(id string) string { return SealsPrefix + id + ".json" }

// A Seal is the signed digest of a cast, or of its start while it grows. It stays when the cast is deleted for its age.
type Seal struct {
	Version int       `json:"version"`
	ID      string    `json:"id"`
	Time    time.Time `json:"time"`
	Bytes   int64     `json:"bytes"`
	SHA256  string    `json:"sha256"`
	Ended   bool      `json:"ended,omitempty"`
	// Left is the digest of the whole cast as the next process found it after a crash.
	Left string `json:"left,omitempty"`
	// Plain is the cast's key, if it was written whole into a state folder.
	Plain string `json:"plain,omitempty"`
	// Expired is when the cast was deleted, for being older than KeepDays.
	Expired  time.Time `json:"expired,omitzero"`
	KeepDays int       `json:"keep_days,omitempty"`
}

const (
	sealVersion = 1
	sealSuffix  = ".seal"
	maxSealSize = 64 << 10

	// sealInterval is how much of a running session's recording a crash can leave unsealed.
	sealInterval = time.Second
)

// A castFile writes one cast, and keeps its seal.
type castFile struct {
	archive *Archive
	user    string
	to      io.WriteCloser
	parts   *partWriter // nil for a plain cast; otherwise the same as to

	isWatched atomic.Bool

	mu     sync.Mutex // guards these two
	seal   Seal
	digest hash.Hash

	// sealing orders the seals, and guards the rest.
	sealing       sync.Mutex
	saved, queued int64 // the bytes that the latest seals cover
	closed        bool
}

func (f *castFile) id() string { return f.seal.ID }

// open seals the empty cast first, so that no cast is ever without a seal.
func (f *castFile) open(ctx context.Context) (place string, err error) {
	a := f.archive
	if a.spools() {
		if f.parts, err = a.spool.create(ctx, f.id(), f.user); err != nil {
			return "", err
		}
		f.to, place = f.parts, a.placeOfParts(f.id())
	} else {
		f.seal.Plain = Prefix + time.Now().UTC().Format(time.DateOnly) + "/" + f.id() + ".cast"
		place = filepath.Join(a.stateDir, f.seal.Plain)
	}
	if err := a.spool.claim(); err != nil {
		return "", err
	}
	content, err := a.spool.saveSeal(f.current())
	if err == nil && f.parts == nil {
		f.to, err = createFile(place)
	}
	if err != nil {
		_ = os.Remove(a.spool.sealPath(f.id()))
		return "", err
	}
	a.spool.queueSeal(queuedSeal{id: f.id(), content: content})
	a.spool.setRunning(f.id(), f)
	return place, nil
}

func (f *castFile) Write(p []byte) (int, error) {
	if err := f.archive.reserve.take(f.user, len(p)); err != nil {
		return 0, err
	}
	n, err := f.to.Write(p)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.digest.Write(p[:n])
	f.seal.Bytes += int64(n)
	return n, err
}

func (f *castFile) current() Seal {
	f.mu.Lock()
	defer f.mu.Unlock()
	seal := f.seal
	seal.Time, seal.SHA256 = time.Now().UTC(), hex.EncodeToString(f.digest.Sum(nil))
	return seal
}

// saveSeal brings the seal in the spool up to date. If that fails, the older one still holds.
func (f *castFile) saveSeal() {
	f.sealing.Lock()
	defer f.sealing.Unlock()
	if seal := f.current(); !f.closed && seal.Bytes > f.saved {
		if _, err := f.archive.spool.saveSeal(seal); err == nil {
			f.saved = seal.Bytes
		}
	}
}

// flush sends what has been written so far on its way to the store.
func (f *castFile) flush() {
	f.sealing.Lock()
	defer f.sealing.Unlock()
	seal := f.current()
	if f.closed || seal.Bytes == f.queued {
		return
	}
	queued := queuedSeal{id: f.id()}
	if f.parts != nil {
		queued.after = f.parts.flush()
	}
	var err error
	if queued.content, err = f.archive.records.Keys.Encode(sealKey(f.id()), seal); err == nil {
		f.queued = seal.Bytes
		f.archive.spool.queueSeal(queued)
	}
}

func (f *castFile) Close() error {
	f.sealing.Lock()
	defer f.sealing.Unlock()
	spool := f.archive.spool
	f.closed = true
	spool.setRunning(f.id(), nil)
	closeErr := f.to.Close()
	seal := f.current()
	seal.Ended = closeErr == nil
	content, err := spool.saveSeal(seal)
	if content != nil {
		spool.queueSeal(queuedSeal{id: f.id(), content: content, after: afterAllParts})
	}
	return errors.Join(closeErr, err)
}

// A queuedSeal waits for the store, and for its recording's parts up to a number.
type queuedSeal struct {
	adopted bool // from a process that died
	id      string
	content []byte
	after   int
}

// afterAllParts marks a recording's last seal.
const afterAllParts = math.MaxInt

// A sealSlot has the newest seal of its kind, so that an outage leaves at most two for each recording.
type sealSlot struct {
	id      string
	waiting bool // for parts
}

func (q queuedSeal) slot() sealSlot { return sealSlot{q.id, q.after > 0} }

func (s *spool) sealPath(id string) string { return filepath.Join(s.dir(), id+sealSuffix) }

// saveSeal keeps a recording's latest seal on disk, for readers here and for the process that follows a crash.
func (s *spool) saveSeal(seal Seal) ([]byte, error) {
	content, err := s.records.Keys.Encode(sealKey(seal.ID), seal)
	if err != nil {
		return nil, err
	}
	return content, statedir.WriteFile(s.sealPath(seal.ID), content, statedir.WriteOptions{})
}

func (s *spool) queueSeal(seal queuedSeal) {
	s.mu.Lock()
	s.seals[seal.slot()] = seal
	s.mu.Unlock()
	s.enqueue()
}

func (s *spool) adoptSeal(path, id string) error {
	content, err := bounded.ReadFile(path, maxSealSize)
	if err == nil {
		err = os.Rename(path, s.sealPath(id))
	}
	if err == nil {
		s.queueSeal(queuedSeal{id: id, content: content, after: afterAllParts, adopted: true})
	}
	return err
}

// withLeft returns a dead process's seal with a digest of all that it left, so that nothing can be added later. The
// seal covers no more than it did. If the cast cannot be read whole, it goes as it is.
func (s *spool) withLeft(ctx context.Context, adopted queuedSeal) []byte {
	seal, err := signed.Decode[Seal](s.records.Keys, sealKey(adopted.id), adopted.content, sealVersion)
	if err != nil || seal.Ended {
		return adopted.content
	}
	reader := NewArchive(s.records, s.settings).NewReader(ctx)
	c := cursor{reader: reader, id: seal.ID, to: io.Discard, digest: sha256.New()}
	if errors.Join(c.advance(ctx), c.finish(ctx), c.unseen) != nil {
		return adopted.content
	}
	seal.Left = c.sum()
	content, err := s.records.Keys.Encode(sealKey(seal.ID), seal)
	if err != nil {
		return adopted.content
	}
	return content
}

func (s *spool) waitingSeals() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.seals)
}

// readySeals returns the newest seal of each recording whose parts are neither among some nor in the queue.
func (s *spool) readySeals(taken []spooledPart) map[string]queuedSeal {
	s.mu.Lock()
	defer s.mu.Unlock()
	lowest := map[string]int{}
	for _, parts := range [][]spooledPart{taken, s.queue} {
		for _, p := range parts {
			if number, ok := lowest[p.id]; !ok || p.number < number {
				lowest[p.id] = p.number
			}
		}
	}
	ready := map[string]queuedSeal{}
	for _, seal := range s.seals {
		if number, waits := lowest[seal.id]; (!waits || seal.after < number) && seal.after >= ready[seal.id].after {
			ready[seal.id] = seal
		}
	}
	return ready
}

func (s *spool) uploadSeals(ctx context.Context, taken []spooledPart) error {
	group, going := errgroup.WithContext(ctx)
	group.SetLimit(uploaders)
	for _, seal := range s.readySeals(taken) {
		if going.Err() != nil {
			break
		}
		group.Go(func() error { return s.uploadSeal(ctx, seal) })
	}
	err := group.Wait()
	if err != nil {
		s.requeue(nil)
	}
	return errors.Join(err, ctx.Err())
}

func (s *spool) uploadSeal(ctx context.Context, seal queuedSeal) error {
	content := seal.content
	if seal.adopted {
		content = s.withLeft(ctx, seal)
	}
	if err := s.records.Shared.Put(ctx, sealKey(seal.id), bytes.NewReader(content)); err != nil {
		return err
	}
	s.mu.Lock()
	if bytes.Equal(s.seals[seal.slot()].content, seal.content) {
		delete(s.seals, seal.slot())
	}
	if seal.after > 0 {
		delete(s.seals, sealSlot{id: seal.id}) // It is older, and must not follow.
	}
	s.mu.Unlock()
	if seal.after == afterAllParts {
		_ = os.Remove(s.sealPath(seal.id))
	}
	return nil
}
