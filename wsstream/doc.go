// Package wsstream speaks the data channel of AWS Session Manager and presents
// it as a [net.Conn].
//
// The channel is a websocket that carries numbered, acknowledged frames between
// a client and the SSM agent. A [Conn] keeps them in order, resends what is lost
// and moves to a new websocket when the old one dies.
//
// This package calls no AWS API. Most programs want package proxy, which makes those
// calls with the AWS SDK. Use this one if something else starts the session.
//
// # Opening a stream
//
// Put the reply to StartSession in a [Ticket], and [Dial] it:
//
//	ticket := wsstream.Ticket{URL: streamURL, Token: tokenValue}
//	conn, err := wsstream.Dial(ctx, ticket, wsstream.Config{})
//
// Every field of [Config] is optional. With Resume the stream outlives its websocket,
// with Terminate it also ends the session through the API, and with Sign it signs the
// websocket's request. The example sets all three. Only port sessions are admitted.
//
// # How a stream ends
//
// Read returns [io.EOF] only if there is no sign of loss. An end at which data may
// have been lost wraps [ErrIncomplete], and a port on which nothing listens gives
// [ErrRefused].
//
// There is no half-close. [Conn.Sync] waits until the agent has all that was written,
// but only the peer's answer or close shows that the peer has read it.
// Always call [Conn.Close], which ends the session and reports what it could not deliver.
package wsstream
