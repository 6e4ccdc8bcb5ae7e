package sshd

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/auth"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/sshconn"
)

// A callback answers the browser, whose requests come through the -L of one sign-in's connection.
type callback struct {
	flow   atomic.Pointer[auth.Flow] // nil until the link has been made
	opened atomic.Int32

	ctx      context.Context
	hangUp   context.CancelFunc
	outcome  chan page
	answered chan struct{} // closed once the redirect that counted has had the outcome
}

type page struct {
	status int
	text   string
}

func newCallback(ctx context.Context) *callback {
	c := &callback{outcome: make(chan page, 1), answered: make(chan struct{})}
	c.ctx, c.hangUp = context.WithCancel(ctx)
	return c
}

// maxCallbacks allows for a browser's spare connections, and for some reloads.
const maxCallbacks = 32

func (c *callback) accept(opening ssh.NewChannel) {
	to, _ := destinationOf(opening)
	isForUs := opening.ChannelType() == "direct-tcpip" &&
		net.JoinHostPort(to.Host, strconv.Itoa(to.Port)) == policy.RedirectTarget
	if !isForUs || c.opened.Add(1) > maxCallbacks {
		_ = opening.Reject(ssh.Prohibited, "ssm-gatewayd: the user name signin is only for signing in")
		return
	}
	channel, requests, err := opening.Accept()
	if err != nil {
		return
	}
	go ssh.DiscardRequests(requests)
	go sshconn.Discard(channel.Stderr())
	// ssh does not exit while a browser keeps a connection open.
	context.AfterFunc(c.ctx, func() { _ = channel.Close() })
	go c.serve(channel)
}

// serve reads under the connection's own cap on input.
func (c *callback) serve(channel ssh.Channel) {
	defer func() { _ = channel.Close() }()
	request, err := http.ReadRequest(bufio.NewReader(channel))
	switch flow := c.flow.Load(); {
	case err != nil:
	case request.Method != http.MethodGet || request.URL.Path != "/callback":
		page{http.StatusNotFound, "Open the link that ssh shows."}.write(channel)
	case flow == nil || !flow.Redirected(request.URL.Query()):
		page{http.StatusBadRequest, "Nobody was signed in: this is not the link that your own ssh shows, or it has " +
			"been used. If someone sent you the link, give them nothing from this page or its address."}.write(channel)
	default:
		defer close(c.answered)
		select {
		case outcome := <-c.outcome:
			outcome.write(channel)
		case <-c.ctx.Done():
		}
	}
}

func (p page) write(to io.Writer) {
	const format = "HTTP/1.1 %d %s\r\nContent-Type: text/plain; charset=utf-8\r\nX-Content-Type-Options: nosniff\r\n" +
		"Cache-Control: no-store\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s\n"
	_, _ = fmt.Fprintf(to, format, p.status, http.StatusText(p.status), len(p.text)+1, p.text)
}

// finish tells the browser the outcome, and closes its connections.
func (c *callback) finish(user string, err error) {
	defer c.hangUp()
	outcome := page{http.StatusOK, "You are signed in as " + user + ". You may close this page."}
	if err != nil {
		outcome = page{http.StatusForbidden, "You are not signed in: " + err.Error() + "."}
	}
	c.outcome <- outcome
	if flow := c.flow.Load(); flow != nil && flow.HasRedirect() {
		select {
		case <-c.answered:
		case <-time.After(lastWriteTimeout):
		}
	}
}
