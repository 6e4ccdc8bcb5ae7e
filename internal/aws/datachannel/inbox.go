package datachannel

import (
	"bytes"
	"fmt"
)

// inbox puts the agent's frames in order. It has no lock or clock of its own.
type inbox struct {
	spool    *spool
	early    map[int64]earlyFrame // those behind a missing one
	inOrder  backlog
	taken    int64 // frames below this have been handed on
	complete int64 // frames below this have all arrived
}

type earlyFrame struct {
	stored
	payloadType payloadType
}

var errInboxFull = fmt.Errorf("more than %d frames arrived while an earlier frame was missing", maxHeldFrames)

func newInbox(s *spool) inbox {
	return inbox{spool: s, inOrder: backlog{spool: s}}
}

// has reports whether a frame has arrived before.
func (in *inbox) has(seq int64) bool {
	_, early := in.early[seq]
	return early || seq < in.complete
}

// add keeps a copy of the frame, unless it has arrived before. After an error,
// only take may be called.
func (in *inbox) add(f *frame) error {
	switch {
	case in.has(f.seq):
		return nil
	case f.seq > in.complete:
		return in.addEarly(f)
	}
	in.complete++
	if err := in.inOrder.push(f.payloadType, f.payload); err != nil {
		return err
	}
	return in.closeGap()
}

func (in *inbox) addEarly(f *frame) error {
	if len(in.early) >= maxHeldFrames {
		return errInboxFull
	}
	receipt, err := in.spool.put(bytes.Clone(f.payload))
	if err != nil {
		return err
	}
	if in.early == nil {
		in.early = map[int64]earlyFrame{}
	}
	in.early[f.seq] = earlyFrame{receipt, f.payloadType}
	return nil
}

// closeGap moves on the frames that were waiting for the one just added.
func (in *inbox) closeGap() error {
	for in.has(in.complete) {
		next := in.early[in.complete]
		payload, err := in.spool.take(next.stored)
		if err != nil {
			return err
		}
		delete(in.early, in.complete)
		in.complete++
		if err := in.inOrder.push(next.payloadType, payload); err != nil {
			return err
		}
	}
	if len(in.early) == 0 {
		in.early = nil // a map keeps its size when emptied
	}
	return nil
}

// take hands on the next frame in sequence. It must be ready.
func (in *inbox) take() (segment, error) {
	next, err := in.inOrder.pop()
	if err == nil {
		in.taken++
	}
	return next, err
}

func (in *inbox) nextType() payloadType { return in.inOrder.nextType() }

func (in *inbox) ready() bool  { return in.taken < in.complete }
func (in *inbox) hasGap() bool { return len(in.early) > 0 }

// close gives back the memory and the files.
func (in *inbox) close() {
	in.spool.close()
	in.early = nil
	in.inOrder = backlog{}
	in.taken = in.complete
}
