package datachannel

// ackQueue holds the acknowledgements to send, and the latest that were sent.
type ackQueue struct {
	owed   []receipt
	recent []receipt // at most ackHistory
}

func (r *ackQueue) add(received receipt) {
	// Past the cap the writer is stuck. The agent will resend what we leave out.
	if len(r.owed) < maxHeldFrames {
		r.owed = append(r.owed, received)
	}
}

func (r *ackQueue) take() (receipt, bool) {
	if len(r.owed) == 0 {
		return receipt{}, false
	}
	next := r.owed[0]
	r.owed = r.owed[1:]
	if len(r.owed) == 0 {
		r.owed = nil
	}
	r.recent = append(r.recent[max(0, len(r.recent)-ackHistory+1):], next)
	return next, true
}

// repeat queues the last n acknowledgements again. They may have been lost, and an
// agent that the service has paused stays silent until some frame reaches it.
func (r *ackQueue) repeat(n int) {
	if len(r.recent) == 0 && len(r.owed) == 0 {
		r.add(receipt{seq: -1}) // wakes the agent without vouching for any frame
		return
	}
	keep := max(0, len(r.recent)-n)
	r.owed = append(r.owed, r.recent[keep:]...)
	r.recent = r.recent[:keep]
}
