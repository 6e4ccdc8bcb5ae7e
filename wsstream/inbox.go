package wsstream

import (
	"fmt"
)

// inbox puts the agent's frames in order. It has no lock or clock of its own.
type inbox struct {
	held     map[int64]heldFrame
	taken    int64 // frames below this have been handed on
	complete int64 // frames below this have all arrived

	readyCost  int // of the frames from taken up to complete
	memoryCost int // of the frames held in memory
	overflow   overflow
}

// overflow keeps the payloads that do not fit in memory.
type overflow interface {
	put(payload []byte) (offset int64, err error)
	// take returns a payload, once.
	take(offset int64, size int) ([]byte, error)
	size() int64
	close()
}

type heldFrame struct {
	payload     []byte // nil if it is in the overflow
	offset      int64
	size        int32
	payloadType payloadType
}

// cost counts the bookkeeping too, so that tiny frames are not free.
func (h heldFrame) cost() int { return int(h.size) + 64 }

var errInboxFull = fmt.Errorf("more than %d MiB or %d frames arrived while an earlier frame was missing",
	maxHeldInFile>>20, maxHeldFrames)

func newInbox(overflow overflow) inbox {
	return inbox{held: map[int64]heldFrame{}, overflow: overflow}
}

// add keeps a copy of the frame, unless it has arrived before.
func (in *inbox) add(f *frame) error {
	if _, duplicate := in.held[f.seq]; duplicate || f.seq < in.complete {
		return nil
	}
	if in.full() && f.seq != in.complete {
		return errInboxFull
	}
	h := heldFrame{payloadType: f.payloadType, size: int32(len(f.payload))}
	if h.size == 0 || in.memoryCost+h.cost() <= maxHeldInMemory {
		h.payload = append([]byte{}, f.payload...)
		in.memoryCost += h.cost()
	} else {
		var err error
		if h.offset, err = in.overflow.put(f.payload); err != nil {
			return fmt.Errorf("cannot set data aside in a temporary file: %w", err)
		}
	}
	in.held[f.seq] = h
	for {
		next, ok := in.held[in.complete]
		if !ok {
			return nil
		}
		in.readyCost += next.cost()
		in.complete++
	}
}

// take hands on the next frame in sequence. It must be ready.
func (in *inbox) take() (segment, error) {
	h := in.held[in.taken]
	payload := h.payload
	if payload != nil {
		in.memoryCost -= h.cost()
	} else {
		var err error
		if payload, err = in.overflow.take(h.offset, int(h.size)); err != nil {
			return segment{}, fmt.Errorf("cannot read data back from a temporary file: %w", err)
		}
	}
	delete(in.held, in.taken)
	in.taken++
	in.readyCost -= h.cost()
	// A map keeps its size when emptied, so drop one that a burst may have grown.
	if len(in.held) == 0 && in.taken%64 == 0 {
		in.held = map[int64]heldFrame{}
	}
	return segment{h.payloadType, payload}, nil
}

func (in *inbox) nextType() payloadType { return in.held[in.taken].payloadType }

func (in *inbox) ready() bool  { return in.taken < in.complete }
func (in *inbox) hasGap() bool { return int64(len(in.held)) > in.complete-in.taken }

func (in *inbox) full() bool {
	return len(in.held) >= maxHeldFrames || in.overflow.size() >= maxHeldInFile
}
