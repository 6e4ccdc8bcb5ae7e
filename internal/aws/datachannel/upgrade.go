package datachannel

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"sync"
	"syscall"

	"github.com/google/uuid"
	"github.com/gorilla/websocket"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/wsdial"
	"github.com/ssm-proxy/ssm-proxy/internal/pace"
)

// writeBuffers are shared, so that an idle stream holds none.
var writeBuffers sync.Pool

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

	// The write buffer has room for a whole frame, which would otherwise be sent in fragments.
	dialer := websocket.Dialer{WriteBufferSize: offsetPayload + maxFrameSize, WriteBufferPool: &writeBuffers}
	ws, refusal, err := wsdial.Dial(ctx, c.config.Transport, dialer, ticket.URL, request.Header)
	if refusal != nil {
		return nil, &UpgradeError{Host: request.URL.Host, StatusCode: refusal.StatusCode}
	}
	if err == nil {
		err = c.sendToken(ctx, ws, ticket.Token)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot open the websocket to %s: %w", request.URL.Host, err)
	}
	ws.SetReadLimit(maxMessageSize)
	return ws, nil
}

// sendToken closes the websocket if it fails.
func (c *Conn) sendToken(ctx context.Context, ws *websocket.Conn, token string) error {
	release := context.AfterFunc(ctx, func() { wsdial.Abort(ws.NetConn()) })
	err := ws.WriteJSON(openMessage{
		MessageSchemaVersion: "1.0",
		RequestID:            uuid.NewString(),
		TokenValue:           token,
		ClientID:             c.clientID.String(),
		ClientVersion:        protocolLevel,
	})
	if !release() {
		return context.Cause(ctx)
	}
	if err != nil {
		wsdial.Abort(ws.NetConn())
	}
	return err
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
	case u.Scheme == "ws" && wsdial.IsLoopback(u.Hostname()):
		u.Scheme = "http"
	default:
		return nil, fmt.Errorf("refusing the stream URL %s://%s: only wss is allowed, and ws for loopback", u.Scheme, u.Host)
	}
	request := &http.Request{Method: http.MethodGet, URL: u, Host: u.Host, Header: http.Header{}}
	return request.WithContext(ctx), nil
}
