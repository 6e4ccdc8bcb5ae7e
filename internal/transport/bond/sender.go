package bond

import (
	"cmp"
	"errors"
	"slices"
)

// A chunk is a piece of the stream, or its end. It keeps its bounds when it is sent again.
type chunk struct {
	offset uint64
	size   uint64
	data   []byte // nil for the end, and once it has arrived
	isEnd  bool

	arrived bool
	waiting bool // it is in the sender's again
}

func (c *chunk) markArrived() {
	c.arrived = true
	c.data = nil
}

// A sender cuts the stream into chunks, and keeps them until they arrive. It has no I/O, locks or clock.
type sender struct {
	unsent []byte
	ending bool // no more will be written
	endCut bool

	next      uint64 // the offset of unsent
	delivered uint64 // the other end has all before this
	limit     uint64 // and allows us up to here

	outstanding []*chunk // from delivered to next
	again       []*chunk // to be sent again, by offset
}

func (s *sender) write(p []byte) (n int) {
	n = min(len(p), maxUnsent-len(s.unsent))
	s.unsent = append(s.unsent, p[:n]...)
	return n
}

// isDelivered reports whether the other end has all that was written, and the end if there is one.
func (s *sender) isDelivered() bool {
	return len(s.unsent) == 0 && s.ending == s.endCut && s.delivered == s.next
}

// room is how much the two ends' windows let us cut.
func (s *sender) room(window int) int {
	limit := min(s.limit, s.delivered+uint64(window))
	if limit <= s.next || len(s.outstanding) >= maxChunks {
		return 0
	}
	return int(limit - s.next)
}

// hasChunk reports whether take would return one.
func (s *sender) hasChunk(window int) bool {
	for len(s.again) > 0 && s.again[0].arrived {
		s.again = s.again[1:]
	}
	hasNew := len(s.unsent) > 0 || s.ending && !s.endCut
	return len(s.again) > 0 || hasNew && s.room(window) > 0
}

func (s *sender) take(window int) *chunk {
	if len(s.again) > 0 {
		first := s.again[0]
		s.again = s.again[1:]
		first.waiting = false
		return first
	}
	cut := &chunk{offset: s.next, size: 1, isEnd: len(s.unsent) == 0}
	if cut.isEnd {
		s.endCut = true
	} else {
		size := min(len(s.unsent), maxChunk, s.room(window))
		cut.size = uint64(size)
		cut.data = slices.Clone(s.unsent[:size])
		s.unsent = s.unsent[:copy(s.unsent, s.unsent[size:])]
	}
	s.next += cut.size
	s.outstanding = append(s.outstanding, cut)
	return cut
}

// resend queues the chunks of a lane that cannot be trusted to deliver them.
func (s *sender) resend(flights []flight) {
	for _, f := range flights {
		if f.chunk != nil && !f.chunk.arrived && !f.chunk.waiting {
			f.chunk.waiting = true
			s.again = append(s.again, f.chunk)
		}
	}
	slices.SortFunc(s.again, func(a, b *chunk) int { return cmp.Compare(a.offset, b.offset) })
}

var errFalseAck = errors.New("the other end acknowledged what was never sent")

// acknowledge takes an acknowledgement, which may be older than one that came by another lane.
func (s *sender) acknowledge(delivered, limit uint64) error {
	if delivered > s.next {
		return errFalseAck
	}
	s.delivered = max(s.delivered, delivered)
	s.limit = max(s.limit, limit)
	for len(s.outstanding) > 0 && s.outstanding[0].offset+s.outstanding[0].size <= s.delivered {
		s.outstanding[0].markArrived()
		s.outstanding = s.outstanding[1:]
	}
	return nil
}
