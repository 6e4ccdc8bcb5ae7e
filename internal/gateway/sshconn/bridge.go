package sshconn

import (
	"errors"
	"io"
	"sync"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/relay"
)

// A Channel is a channel with the requests that arrive on it, which must be drained.
type Channel struct {
	ssh.Channel
	Requests <-chan *ssh.Request
}

// Forward opens the same kind of channel on another connection, and accepts the opening
// only if that works. It always answers the opening.
func Forward(opening ssh.NewChannel, on ssh.Conn, payload []byte) (accepted, opened Channel, err error) {
	opened.Channel, opened.Requests, err = on.OpenChannel(opening.ChannelType(), payload)
	if err != nil {
		passRejection(opening, err)
		return Channel{}, Channel{}, err
	}
	accepted.Channel, accepted.Requests, err = opening.Accept()
	if err != nil {
		go ssh.DiscardRequests(opened.Requests)
		_ = opened.Close()
		return Channel{}, Channel{}, err
	}
	return accepted, opened, nil
}

// Bridge relays two channels that carry only data, half-closes included, until both are closed.
func Bridge(client, instance Channel) {
	copying := relay.Start(relay.Conn(client), relay.Conn(instance))
	var input sync.WaitGroup
	input.Go(func() { passEnds(instance, client, copying.InputDone()) })
	passEnds(client, instance, copying.ReplyDone())
	input.Wait()
}

// passEnds repeats one channel's end of input and its close on the other, after its data.
func passEnds(to, from Channel, copied <-chan struct{}) {
	closed := make(chan struct{})
	go func() {
		ssh.DiscardRequests(from.Requests)
		close(closed)
	}()
	go Discard(from.Stderr())
	<-copied
	if to.CloseWrite() == nil {
		<-closed
	}
	_ = to.Close()
}

// Discard reads a stream that has no use, so that the SSH library does not buffer it.
func Discard(stream io.Reader) { _ = relay.Copy(io.Discard, stream) }

// passRejection repeats the other side's refusal to open a channel.
func passRejection(opening ssh.NewChannel, err error) {
	if refusal, ok := errors.AsType[*ssh.OpenChannelError](err); ok {
		_ = opening.Reject(refusal.Reason, refusal.Message)
		return
	}
	_ = opening.Reject(ssh.ConnectionFailed, "the other side has gone")
}
