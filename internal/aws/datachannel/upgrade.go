package datachannel

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"sync"
	"syscall"

	"github.com/google/uuid"
	"github.com/gorilla/websocket"

	"github.com/ssm-proxy/ssm-proxy/internal/pace"
)

// writeBuffers are shared, so that an idle stream holds none.
var writeBuffers sync.Pool

type dialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

// openFirst opens a session's first websocket. It repeats an upgrade that broke
// off, since the token is spent only by the message that follows the upgrade.
func (c *Conn) openFirst(ctx context.Context, ticket Ticket) (*websocket.Conn, error) {
	if err := c.config.validate(); err != nil {
		return nil, err
	}
	for attempt := 1; ; attempt++ {
		ws, err := c.open(ctx, ticket)
		if err == nil || attempt == openAttempts || !brokeOff(err) {
			return ws, err
		}
		if err := pace.Sleep(ctx, retryDelay(attempt)); err != nil {
			return nil, err
		}
	}
}

func brokeOff(err error) bool {
	if refusal, ok := errors.AsType[*UpgradeError](err); ok {
		return refusal.StatusCode >= http.StatusInternalServerError || refusal.StatusCode == http.StatusTooManyRequests
	}
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET)
}

// open dials a websocket and presents the ticket's token on it.
func (c *Conn) open(ctx context.Context, ticket Ticket) (*websocket.Conn, error) {
	ws, err := c.openSigned(ctx, ticket, c.config.Sign)
	refusal, refused := errors.AsType[*UpgradeError](err)
	if refused && refusal.StatusCode == http.StatusForbidden && c.config.SignAfterRefusal != nil {
		return c.openSigned(ctx, ticket, c.config.SignAfterRefusal)
	}
	return ws, err
}

func (c *Conn) openSigned(ctx context.Context, ticket Ticket, sign func(*http.Request) error) (*websocket.Conn, error) {
	request, err := upgradeRequest(ctx, ticket.URL)
	if err != nil {
		return nil, err
	}
	if sign != nil {
		if err := sign(request); err != nil {
			return nil, err
		}
	}
	request.Header.Set("Host", request.Host) // as signed

	// The websocket library heeds a context's deadline but not its cancellation.
	release := func() bool { return true }
	interruptible := func(dial dialFunc) dialFunc {
		if dial == nil {
			return nil
		}
		return func(dialCtx context.Context, network, address string) (net.Conn, error) {
			conn, err := dial(dialCtx, network, address)
			if err == nil {
				release = context.AfterFunc(ctx, func() { abort(conn) })
			}
			return conn, err
		}
	}
	dialer := c.websocketDialer()
	dialer.NetDialContext = interruptible(dialer.NetDialContext)
	dialer.NetDialTLSContext = interruptible(dialer.NetDialTLSContext)

	ws, response, err := dialer.DialContext(ctx, ticket.URL, request.Header)
	if err == nil {
		err = ws.WriteJSON(openMessage{
			MessageSchemaVersion: "1.0",
			RequestID:            uuid.NewString(),
			TokenValue:           ticket.Token,
			ClientID:             c.clientID.String(),
			ClientVersion:        protocolLevel,
		})
	}
	interrupted := !release()
	if interrupted || (err != nil && ctx.Err() != nil) {
		err = context.Cause(ctx)
	}
	switch {
	case err == nil:
		ws.SetReadLimit(maxMessageSize)
		return ws, nil
	case ws != nil:
		abort(ws.NetConn())
	case response != nil:
		return nil, &UpgradeError{Host: request.URL.Host, StatusCode: response.StatusCode}
	}
	return nil, fmt.Errorf("cannot open the websocket to %s: %w", request.URL.Host, err)
}

func (c *Conn) websocketDialer() *websocket.Dialer {
	transport := c.config.Transport
	dialer := &websocket.Dialer{
		Proxy:             transport.Proxy,
		NetDialContext:    transport.DialContext,
		NetDialTLSContext: transport.DialTLSContext,
		TLSClientConfig:   transport.TLSClientConfig.Clone(),
		// Room for a whole frame, which would otherwise leave in fragments.
		WriteBufferSize: offsetPayload + maxFrameSize,
		WriteBufferPool: &writeBuffers,
	}
	if dialer.NetDialContext == nil {
		dialer.NetDialContext = new(net.Dialer).DialContext
	}
	if dialer.TLSClientConfig != nil {
		dialer.TLSClientConfig.NextProtos = nil // HTTP/2 has no upgrade
	}
	return dialer
}

// upgradeRequest checks a stream URL. Its errors leave out the URL's query,
// which may hold a signature.
func upgradeRequest(ctx context.Context, streamURL string) (*http.Request, error) {
	u, err := url.Parse(streamURL)
	if err != nil || u.Host == "" {
		return nil, errors.New("the stream URL is malformed")
	}
	switch {
	case u.Scheme == "wss":
		u.Scheme = "https"
	case u.Scheme == "ws" && isLoopback(u.Hostname()):
		u.Scheme = "http"
	default:
		return nil, fmt.Errorf("refusing the stream URL %s://%s: only wss is allowed, and ws for loopback", u.Scheme, u.Host)
	}
	request := &http.Request{Method: http.MethodGet, URL: u, Host: u.Host, Header: http.Header{}}
	return request.WithContext(ctx), nil
}

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && ip.IsLoopback()
}

// abort closes the socket beneath any TLS, whose own Close can block for seconds.
func abort(conn net.Conn) {
	for {
		wrapper, ok := conn.(interface{ NetConn() net.Conn })
		if !ok {
			_ = conn.Close()
			return
		}
		conn = wrapper.NetConn()
	}
}
