package datachannel

import (
	"fmt"
	"sync/atomic"

	"github.com/ssm-proxy/ssm-proxy/internal/bounded"
)

// A budget is a number of bytes that several streams share.
type budget struct {
	limit int64
	used  atomic.Int64
}

func (b *budget) reserve(size int64) bool {
	if b.used.Add(size) > b.limit {
		b.release(size)
		return false
	}
	return true
}

func (b *budget) release(size int64) { b.used.Add(-size) }

// The budgets of all the streams in this process.
var (
	processMemory = &budget{limit: maxProcessMemory}
	processSpool  = &budget{limit: maxProcessSpool}
)

// spool keeps what has arrived and has not been read: in memory while there is
// room, then in temporary files.
type spool struct {
	memory, disk *budget
	limit        int64     // on the bytes in files that are still to be taken
	allowance    Allowance // if it is not nil, it takes the place of disk

	inMemory, inFiles int64
	files             map[*spoolFile]struct{}
	filling           *spoolFile
}

// stored locates bytes in a spool.
type stored struct {
	bytes  []byte
	file   *spoolFile // nil if the bytes are in memory
	offset int64
	size   int64
}

func newSpool() *spool {
	return &spool{memory: processMemory, disk: processSpool, limit: maxStreamSpool}
}

// put takes p over.
func (s *spool) put(p []byte) (stored, error) {
	size := int64(len(p))
	if size == 0 || s.inMemory+size <= maxStreamMemory && s.memory.reserve(size) {
		s.inMemory += size
		return stored{bytes: p, size: size}, nil
	}
	if s.inFiles+size > s.limit {
		return stored{}, fmt.Errorf("%w: over the limit of %d MiB for one session", ErrUnread, s.limit>>20)
	}
	if err := s.reserveSpool(size); err != nil {
		return stored{}, fmt.Errorf("%w: %w", ErrUnread, err)
	}
	receipt, err := s.write(p)
	if err != nil {
		s.releaseSpool(size)
		return stored{}, fmt.Errorf("%w: cannot set it aside in a temporary file: %w", ErrUnread, err)
	}
	s.inFiles += size
	return receipt, nil
}

func (s *spool) reserveSpool(size int64) error {
	if s.allowance != nil {
		return s.allowance.ReserveSpool(size)
	}
	if !s.disk.reserve(size) {
		return fmt.Errorf("over the limit of %d MiB for all sessions", s.disk.limit>>20)
	}
	return nil
}

func (s *spool) releaseSpool(size int64) {
	if s.allowance != nil {
		s.allowance.ReleaseSpool(size)
		return
	}
	s.disk.release(size)
}

func (s *spool) write(p []byte) (stored, error) {
	// Space comes back a file at a time, so a reader that never catches up needs several.
	if s.filling == nil || s.filling.end >= spoolFileSize {
		file, err := bounded.NewTempFile()
		if err != nil {
			return stored{}, err
		}
		if s.files == nil {
			s.files = map[*spoolFile]struct{}{}
		}
		s.filling = &spoolFile{TempFile: file}
		s.files[s.filling] = struct{}{}
	}
	receipt := stored{file: s.filling, offset: s.filling.end, size: int64(len(p))}
	if _, err := s.filling.WriteAt(p, receipt.offset); err != nil {
		return stored{}, err
	}
	s.filling.end += receipt.size
	s.filling.receipts++
	return receipt, nil
}

// take returns the bytes for a receipt, once.
func (s *spool) take(receipt stored) ([]byte, error) {
	file := receipt.file
	if file == nil {
		s.inMemory -= receipt.size
		s.memory.release(receipt.size)
		return receipt.bytes, nil
	}
	p := make([]byte, receipt.size)
	if _, err := file.ReadAt(p, receipt.offset); err != nil {
		return nil, fmt.Errorf("cannot read data back from a temporary file: %w", err)
	}
	s.inFiles -= receipt.size
	file.receipts--
	if file.receipts == 0 {
		s.discard(file)
	}
	return p, nil
}

func (s *spool) discard(file *spoolFile) {
	file.Discard()
	s.releaseSpool(file.end)
	delete(s.files, file)
	if s.filling == file {
		s.filling = nil
	}
}

// close makes every receipt void.
func (s *spool) close() {
	for file := range s.files {
		s.discard(file)
	}
	s.memory.release(s.inMemory)
	s.inMemory = 0
	s.inFiles = 0
}

type spoolFile struct {
	*bounded.TempFile
	end      int64
	receipts int
}
