package bond

import "errors"

var errOverflow = errors.New("the other end sent more than it was allowed")

// A receiver puts chunks back in order. It has no I/O, locks or clock.
type receiver struct {
	next     uint64 // all before this offset has come
	consumed uint64 // and all before this has been read
	limit    uint64 // the other end may send up to here

	ready      [][]byte
	early      map[uint64]frame
	earlyBytes uint64
	ended      bool // the end of input has come, in its turn
}

func newReceiver() receiver { return receiver{limit: firstWindow, early: map[uint64]frame{}} }

// add takes a data or end frame, which may be one that it already has.
func (r *receiver) add(f frame) error {
	size := uint64(len(f.data))
	if _, known := r.early[f.offset]; known || f.offset < r.next {
		return nil
	}
	// Chunks that overlap would get around the first of these limits.
	isOver := f.offset > r.limit || size > r.limit-f.offset || r.earlyBytes+size > r.limit-r.next
	if r.ended || isOver || len(r.early) >= maxChunks {
		return errOverflow
	}
	r.early[f.offset] = f
	r.earlyBytes += size

	for !r.ended {
		due, ok := r.early[r.next]
		if !ok {
			return nil
		}
		delete(r.early, r.next)
		r.earlyBytes -= uint64(len(due.data))
		r.deliver(due)
	}
	return nil
}

// smallChunk is the size under which chunks are joined, so that their number stays bounded.
const smallChunk = 1024

func (r *receiver) deliver(f frame) {
	if f.kind == kindEnd {
		r.ended = true
		r.next++
		return
	}
	r.next += uint64(len(f.data))
	if last := len(r.ready) - 1; last >= 0 && len(r.ready[last]) < smallChunk {
		r.ready[last] = append(r.ready[last], f.data...)
		return
	}
	r.ready = append(r.ready, f.data)
}

func (r *receiver) read(p []byte) (n int) {
	for n < len(p) && len(r.ready) > 0 {
		copied := copy(p[n:], r.ready[0])
		n += copied
		r.ready[0] = r.ready[0][copied:]
		if len(r.ready[0]) == 0 {
			r.ready[0] = nil
			r.ready = r.ready[1:]
		}
	}
	r.consumed += uint64(n)
	return n
}

// widen moves the limit on, and reports whether it did. It waits for a good step, since every
// lane is then told.
func (r *receiver) widen(window int) bool {
	limit := r.consumed + uint64(window)
	if limit < r.limit+uint64(window)/4 {
		return false
	}
	r.limit = limit
	return true
}
