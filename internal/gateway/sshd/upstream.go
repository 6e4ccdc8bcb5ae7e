package sshd

import (
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/access"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/sshconn"
	"github.com/ssm-proxy/ssm-proxy/internal/login"
)

const (
	// unaskedLoginDelay is how long a client with a route may open nothing before the gateway logs
	// in for it anyway. Otherwise ssh -N would not fail when its login would.
	unaskedLoginDelay = time.Second
	// failedLoginGrace lets a client read why its login failed before it is disconnected.
	failedLoginGrace = 2 * time.Second
	// lostInstanceGrace lets the client's channels pass on what arrived before the instance was lost.
	lostInstanceGrace = time.Second
)

// upstreamLogin logs in to the route's instance, once, and only when something needs it.
type upstreamLogin struct {
	*client
	// onChannel is called for each channel that the instance opens. It must not block.
	onChannel func(*access.Login, ssh.NewChannel)
	banner    sshconn.Banner

	// chosen is set before get is called, and only once.
	chosen atomic.Pointer[policy.Route]

	// The first caller of get logs in, and then closes done.
	started  atomic.Bool
	done     chan struct{}
	upstream atomic.Pointer[access.Login] // set if the login has succeeded
	failed   atomic.Pointer[error]        // set if it has failed, or has been lost since
}

// get returns the same result to every caller.
func (l *upstreamLogin) get() (*access.Login, error) {
	if !l.started.Swap(true) {
		l.logIn()
		close(l.done)
	}
	<-l.done
	if upstream := l.established(); upstream != nil {
		return upstream, nil
	}
	return nil, l.failure()
}

func (l *upstreamLogin) logIn() {
	upstream, err := l.access.LogIn(*l.chosen.Load(), sshVersion, l.banner.Add)
	if err != nil {
		l.failed.Store(&err)
		// There is no second attempt, so a client that stayed connected could never succeed.
		time.AfterFunc(failedLoginGrace, func() { l.access.End(err) })
		return
	}
	l.upstream.Store(upstream)
	go ssh.DiscardRequests(upstream.Client.Requests)
	l.workers.Go(func() { l.serve(upstream) })
	l.workers.Go(func() { l.closeAtEnd(upstream.Client) })
	l.workers.Go(func() { sshconn.PassHiddenKeepAlives(l.access.Context(), l.socket, upstream.Client) })
}

// established returns the login if it has succeeded, and never starts one.
func (l *upstreamLogin) established() *access.Login { return l.upstream.Load() }

// failure returns why the login failed or was lost, or nil if neither has happened.
func (l *upstreamLogin) failure() error {
	if err := l.failed.Load(); err != nil {
		return *err
	}
	return nil
}

// checkLoss returns why the instance was lost, and keeps that for failure. It returns nil if the instance answers.
func (l *upstreamLogin) checkLoss(upstream *access.Login) error {
	if sshconn.Ping(upstream.Client) == nil {
		return nil
	}
	err := errInstanceHungUp
	if cause := upstream.Client.Wait(); !errors.Is(cause, io.EOF) {
		err = fmt.Errorf("lost the instance: %s", awsapi.Explain(cause).Problem)
	}
	l.failed.Store(&err)
	return err
}

var errInstanceHungUp = errors.New("lost the instance: it closed the connection, as it does when it stops or reboots")

// choose sets where the login leads. It reports false if that is already somewhere else.
func (l *upstreamLogin) choose(route policy.Route) bool {
	l.chosen.CompareAndSwap(nil, &route)
	return *l.chosen.Load() == route
}

// startUnasked logs in for a client that has opened nothing, as with ssh -N.
func (l *upstreamLogin) startUnasked() {
	select {
	case <-l.access.Context().Done():
	case <-time.After(unaskedLoginDelay):
		_, _ = l.get()
	}
}

// serve takes the instance's channels, and ends the client's connection if the instance is lost.
func (l *upstreamLogin) serve(upstream *access.Login) {
	for opening := range upstream.Client.Channels {
		l.onChannel(upstream, opening)
	}
	cause := l.checkLoss(upstream)
	select {
	case <-l.access.Context().Done():
	case <-time.After(lostInstanceGrace):
		l.access.End(cause)
	}
}

func (l *upstreamLogin) closeAtEnd(conn *login.Client) {
	<-l.access.Context().Done()
	_ = conn.Tunnel.SetWriteDeadline(time.Now().Add(lastWriteTimeout))
	_ = conn.Close()
}
