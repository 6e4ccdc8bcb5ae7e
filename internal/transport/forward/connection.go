package forward

import (
	"io"
	"time"
)

// A Connection is one local connection, and what is to become of it.
type Connection struct {
	Local Local
	Tally *Tally
	// Warn is called if it fails, except for a refusal by the agent that costs no data.
	Warn func(what string, err error)

	// To is HOST:PORT as the instance sees it. Only a [Login] needs it, since a [Tunnel] has one destination.
	To string
	// Input replaces Local as the source of what is sent. It may be nil.
	Input io.Reader
	// Answer tells a proxy's client whether its destination was reached. It may be nil.
	Answer func(error)

	watch *watch
}

// metered is the client's side of a connection.
type metered struct{ Connection }

func (m metered) Read(p []byte) (int, error) {
	from := m.Input
	if from == nil {
		from = m.Local
	}
	m.watch.readingSince.Store(new(time.Now()))
	n, err := from.Read(p)
	m.watch.readingSince.Store(nil)
	m.watch.inputEnded.Store(err != nil)
	m.Tally.Sent.Add(int64(n))
	return n, err
}

func (m metered) Write(p []byte) (int, error) {
	n, err := m.Local.Write(p)
	m.Tally.Received.Add(int64(n))
	return n, err
}

// refuse ends a connection that has got nowhere. A reset could destroy a proxy's answer, which says as much.
func (c Connection) refuse(why error) {
	if c.Answer == nil {
		reset(c.Local)
		return
	}
	c.Answer(why)
	hangUp(c.Local)
}
