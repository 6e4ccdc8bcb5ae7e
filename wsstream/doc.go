// Package wsstream speaks the data channel of AWS Session Manager and presents
// it as a [net.Conn].
//
// The channel is a websocket that carries numbered, acknowledged frames between
// a client and the SSM agent. A [Conn] keeps them in order, resends what is lost
// and moves to a new websocket when the old one dies. It calls no AWS API: the
// caller supplies those calls in [Config]. Package proxy does so with the AWS SDK.
package wsstream
