// Package datachannel speaks the data channel of AWS Session Manager and presents
// it as a [net.Conn].
//
// The channel is a websocket that carries numbered, acknowledged frames between
// a client and the SSM agent. A [Conn] keeps them in order, resends what is lost
// and moves to a new websocket when the old one dies.
//
// It calls no AWS API. transport/ssm makes those calls, and hands it a [Ticket].
//
// # How a stream ends
//
// Read returns [io.EOF] only if there is no sign of loss. An end at which data may
// have been lost wraps [ErrIncomplete], a port on which nothing listens gives
// [ErrRefused], and a session that AWS ended for a reason gives a [*ClosedError].
//
// There is no half-close. [Conn.Sync] waits until the agent has all that was written,
// but only the peer's answer or close shows that the peer has read it.
// Always call [Conn.Close], which ends the session and reports what it could not deliver.
package datachannel
