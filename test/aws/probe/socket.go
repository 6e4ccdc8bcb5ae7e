package probe

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/google/uuid"
	"github.com/gorilla/websocket"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/datachannel"
)

const (
	// readLimit is well above the 1 MiB at which datachannel fails, so that such a message is seen.
	readLimit = 8 << 20
	// backlog holds a whole step's acknowledgements, so that reading never waits for writing.
	backlog = 4096
)

var emptyBody = fmt.Sprintf("%x", sha256.Sum256(nil))

// An event is a message, a pong or the socket's end.
type event struct {
	message []byte
	pong    bool
	err     error
}

type socket struct {
	ws     *websocket.Conn
	events chan event
}

func newSocket(ws *websocket.Conn) *socket {
	k := &socket{ws: ws, events: make(chan event, backlog)}
	go k.read()
	return k
}

// dial opens a websocket and presents the ticket.
func (p *prober) dial(
	ctx context.Context, ticket datachannel.Ticket, clientID string, credentials aws.CredentialsProvider,
) (*socket, error) {
	ws, err := p.upgrade(ctx, ticket.URL, credentials)
	if err != nil {
		return nil, err
	}
	k := newSocket(ws)
	// The reader reports a socket that is already dead.
	_ = ws.WriteJSON(map[string]string{
		"MessageSchemaVersion": "1.0", "RequestId": uuid.NewString(), "TokenValue": ticket.Token,
		"ClientId": clientID, "ClientVersion": protocolLevel,
	})
	return k, nil
}

// upgrade is unsigned without credentials.
func (p *prober) upgrade(
	ctx context.Context, streamURL string, credentials aws.CredentialsProvider,
) (*websocket.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, p.timing.patience)
	defer cancel()
	headers, err := p.sign(ctx, streamURL, credentials)
	if err != nil {
		return nil, err
	}
	return openWebsocket(ctx, p.Dialer, streamURL, headers)
}

func openWebsocket(
	ctx context.Context, dialer websocket.Dialer, address string, headers http.Header,
) (*websocket.Conn, error) {
	ws, response, err := dialer.DialContext(ctx, address, headers)
	if err != nil && response != nil {
		return nil, &datachannel.UpgradeError{StatusCode: response.StatusCode}
	}
	return ws, err
}

func (p *prober) sign(ctx context.Context, streamURL string, provider aws.CredentialsProvider) (http.Header, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.Replace(streamURL, "ws", "http", 1), nil)
	if err != nil {
		return nil, err
	}
	if provider == nil || isPresigned(streamURL) {
		return nil, nil
	}
	credentials, err := provider.Retrieve(ctx)
	if err != nil {
		return nil, errCredentials
	}
	err = v4.NewSigner().SignHTTP(ctx, credentials, request, emptyBody, "ssmmessages", p.Region, time.Now())
	request.Header.Set("Host", request.Host)
	return request.Header, err
}

func isPresigned(streamURL string) bool {
	return strings.Contains(strings.ToLower(streamURL), "x-amz-signature=")
}

func (k *socket) read() {
	defer close(k.events)
	k.ws.SetReadLimit(readLimit)
	k.ws.SetPongHandler(func(text string) error {
		k.events <- event{message: []byte(text), pong: true}
		return nil
	})
	for {
		_, message, err := k.ws.ReadMessage()
		if _, closed := errors.AsType[*websocket.CloseError](err); err != nil && !closed {
			err = errBroken
		}
		k.events <- event{message: message, err: err}
		if err != nil {
			return
		}
	}
}

// write reports no error, since the reader gives a better one.
func (k *socket) write(kind int, message []byte, patience time.Duration) {
	_ = k.ws.SetWriteDeadline(time.Now().Add(patience))
	_ = k.ws.WriteMessage(kind, message)
}

// cut ends the connection with no close message, as a failing network does.
func (k *socket) cut() {
	_ = k.ws.Close()
	for open := true; open; {
		_, open = <-k.events
	}
}
