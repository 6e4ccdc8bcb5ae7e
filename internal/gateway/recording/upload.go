package recording

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ssm-proxy/ssm-proxy/internal/bounded"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/store"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
)

// uploaders is how many parts are sent at once. Each takes about two megabytes of memory.
const uploaders = 8

// flushInterval is how much of a running session is lost if its replica's disk is. Each flush of a
// busy session costs a request to the store.
const flushInterval = 10 * time.Second

// retryDelay keeps a store that is down from being asked again at every session's end.
const retryDelay = 2 * time.Second

func (s *spool) run(ctx context.Context, report func(error)) {
	flushes := time.NewTicker(flushInterval)
	defer flushes.Stop()
	adopt := func() {
		if err := s.adoptAbandoned(); err != nil {
			report(err)
		}
	}
	adopt()
	for {
		select {
		case <-ctx.Done():
			return
		case <-flushes.C:
			s.flush()
			adopt()
			continue
		case <-s.queued:
		}
		err := s.uploadAll(ctx)
		if ctx.Err() != nil {
			return
		}
		report(err)
		if err != nil {
			select {
			case <-ctx.Done():
			case <-time.After(retryDelay):
			}
		}
	}
}

// flush ends the open parts. It skips a recording that has a part in the queue already, so that
// an outage does not split it into thousands of parts.
func (s *spool) flush() { s.flushFiles(s.running()) }

func (s *spool) flushFiles(files []*castFile) {
	s.mu.Lock()
	waiting := map[string]bool{}
	for _, part := range s.queue {
		waiting[part.id] = true
	}
	s.mu.Unlock()
	for _, file := range files {
		if !waiting[file.id()] {
			file.flush()
		}
	}
}

// uploadAll keeps an order that readers depend on: a recording has a seal before it has a part, and no seal comes
// before the parts that it covers.
func (s *spool) uploadAll(ctx context.Context) error {
	s.mu.Lock()
	parts := s.queue
	s.queue = nil
	s.mu.Unlock()
	err := s.uploadSeals(ctx, parts)
	if err != nil {
		s.requeue(parts)
		return err
	}
	return errors.Join(s.uploadParts(ctx, parts), s.uploadSeals(ctx, nil))
}

// requeue puts parts back at the front of the queue, and wakes the uploader if anything waits.
func (s *spool) requeue(parts []spooledPart) {
	s.mu.Lock()
	s.queue = slices.Concat(parts, s.queue)
	left := len(s.queue) + len(s.seals)
	s.mu.Unlock()
	if left > 0 {
		s.enqueue()
	}
}

// uploadParts stops at the first failure. What failed goes to the back, so that one bad part cannot
// hold up the rest.
func (s *spool) uploadParts(ctx context.Context, parts []spooledPart) error {
	// The uploads that are under way are left to finish, so they do not use the group's context.
	group, going := errgroup.WithContext(ctx)
	group.SetLimit(uploaders)
	for len(parts) > 0 && going.Err() == nil {
		part := parts[0]
		parts = parts[1:]
		group.Go(func() error { return s.upload(ctx, part) })
	}
	err := group.Wait()
	s.requeue(parts)
	return errors.Join(err, ctx.Err())
}

// upload deletes a part only once the store has it. After a crash in between, it is just written again.
func (s *spool) upload(ctx context.Context, p spooledPart) error {
	content, err := bounded.ReadFile(s.path(p), maxPartSize)
	if errors.Is(err, fs.ErrNotExist) {
		s.count(p.owner, -p.size-fileCost)
		return fmt.Errorf("part %d of %s has vanished from the spool", p.number, p.id)
	}
	if err == nil {
		err = putPart(ctx, s.records.Shared, p.part, content)
	}
	if err == nil {
		err = os.Remove(s.path(p))
	}
	if err != nil {
		s.enqueue(p)
		return err
	}
	s.count(p.owner, -p.size-fileCost)
	return nil
}

var compressors = sync.Pool{New: func() any { return gzip.NewWriter(io.Discard) }}

func putPart(ctx context.Context, to store.Store, p part, content []byte) error {
	var packed bytes.Buffer
	compressor := compressors.Get().(*gzip.Writer)
	compressor.Reset(&packed)
	_, err := compressor.Write(content)
	err = errors.Join(err, compressor.Close())
	compressors.Put(compressor)
	if err != nil {
		return err
	}
	return to.Put(ctx, p.key(), bytes.NewReader(packed.Bytes()))
}

// adoptAbandoned takes over the parts of processes that have gone, as their free locks show.
func (s *spool) adoptAbandoned() error {
	folders, err := os.ReadDir(string(s.root))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, folder := range folders {
		if !folder.IsDir() || folder.Name() == s.name {
			continue
		}
		err = errors.Join(err, s.adopt(folder.Name()))
	}
	return err
}

func (s *spool) adopt(name string) error {
	unlock, err := s.root.TryLock(name)
	if errors.Is(err, statedir.ErrLocked) {
		return nil
	}
	if err != nil {
		return err
	}
	defer unlock()
	dir := s.root.Path(name)
	if err := s.claim(); err != nil {
		return err
	}
	files, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // Another replica came first.
	}
	for _, file := range files {
		p, ok := parseSpooledName(file.Name())
		if !ok {
			continue
		}
		info, err := file.Info()
		if err != nil {
			return err
		}
		p.size = info.Size()
		if err := os.Rename(filepath.Join(dir, file.Name()), s.path(p)); err != nil {
			return err
		}
		s.count(p.owner, p.size+fileCost)
		s.enqueue(p)
	}
	// The seals come second, so that each waits for its parts.
	for _, file := range files {
		if id, ok := strings.CutSuffix(file.Name(), sealSuffix); ok {
			err = errors.Join(err, s.adoptSeal(filepath.Join(dir, file.Name()), id))
		}
	}
	_ = os.Remove(dir) // It stays if it holds something that is not ours.
	return err
}

func (s *spool) close(ctx context.Context) error {
	s.flush()
	err := errors.Join(s.adoptAbandoned(), s.uploadAll(ctx))
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.unlock != nil {
		_ = os.Remove(s.dir()) // It stays if parts are left.
		s.unlock()
		s.unlock = nil
	}
	if s.total > 0 || len(s.seals) > 0 {
		left := fmt.Errorf("%d bytes of recordings, and %d seals, are left in %s", s.total, len(s.seals), s.root)
		return errors.Join(left, err)
	}
	return err
}
