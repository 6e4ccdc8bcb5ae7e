package web

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/gorilla/websocket"
	"golang.org/x/time/rate"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/access"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/recording"
	"github.com/ssm-proxy/ssm-proxy/internal/pace"
)

// A message is what a websocket sends as text. A terminal's output goes as binary.
type message struct {
	HTML   string            `json:"html,omitempty"`
	Screen *recording.Screen `json:"screen,omitempty"`
	// End is the last message, and says why. With Again, another replica may carry on.
	End   string `json:"end,omitempty"`
	Again bool   `json:"again,omitempty"`
}

const (
	// pingInterval is well within a load balancer's usual minute.
	pingInterval = 20 * time.Second
	// silenceLimit is how long a browser may neither read nor answer.
	silenceLimit = 3 * pingInterval
	// endGrace lets the last words be sent once the visit has been ended.
	endGrace   = time.Second
	maxMessage = 32 << 10
	// These are far over what typing, resizing and a paste need.
	messagesPerSecond = 500
	messageBurst      = 2000
)

// A socket is a visit's websocket. Its methods are safe for concurrent use.
type socket struct {
	ws      *websocket.Conn
	writing sync.Mutex
}

var errMoveOn = errors.New("the replica is shutting down")

// serveSocket runs work, which must return at the end of the visit, and sends its result as the last message. The
// visit ends when the browser leaves, and when its session does. receive may be nil if the browser has nothing to say.
func (v *visit) serveSocket(
	receive func(isText bool, content []byte) error, work func(*socket) (end string, _ error),
) error {
	upgrader := websocket.Upgrader{
		CheckOrigin: func(r *http.Request) bool { return r.Header.Get("Origin") == v.URL() },
		Error:       func(http.ResponseWriter, *http.Request, int, error) {},
	}
	ws, err := upgrader.Upgrade(v.w, v.r, nil)
	if err != nil {
		return badInput("This address is for a websocket.")
	}
	v.isAnswered = true
	s := &socket{ws: ws}
	var helpers sync.WaitGroup
	defer helpers.Wait()
	defer v.conn.End(access.ErrClientLeft)
	helpers.Go(v.guardSession)
	helpers.Go(func() { v.conn.End(s.read(v.ctx, receive)) })
	helpers.Go(func() {
		for pace.Sleep(v.ctx, pingInterval) == nil {
			if ws.WriteControl(websocket.PingMessage, nil, time.Now().Add(silenceLimit)) != nil {
				v.conn.End(access.ErrClientLeft)
			}
		}
	})
	// A browser that has stopped reading cannot put the end off.
	context.AfterFunc(v.ctx, func() { time.AfterFunc(endGrace, func() { _ = ws.Close() }) })

	last := message{}
	last.End, err = work(s)
	if v.conn.Ended() {
		last.End, last.Again = sentence(v.conn.Cause().Error()), v.open.Err() != nil
	} else if refused, ok := errors.AsType[refusal](err); ok {
		last.End = refused.text
	} else if err != nil {
		v.report(err)
		last.End = v.problems()
	}
	_ = s.send(last)
	// The browser answers this, which ends the reading. To close first could cost it the last message.
	closing := websocket.FormatCloseMessage(websocket.CloseNormalClosure, "")
	_ = ws.WriteControl(websocket.CloseMessage, closing, time.Now().Add(endGrace))
	return nil
}

// endAtDrain is for a websocket that any replica can take up again.
func (v *visit) endAtDrain() (stop func() bool) {
	return context.AfterFunc(v.open, func() { v.conn.End(errMoveOn) })
}

// read returns why the browser is no longer listened to.
func (s *socket) read(ctx context.Context, receive func(isText bool, content []byte) error) error {
	allowance := rate.NewLimiter(messagesPerSecond, messageBurst)
	isAlive := func(string) error {
		if err := allowance.Wait(ctx); err != nil && ctx.Err() == nil {
			return err
		}
		return s.ws.SetReadDeadline(time.Now().Add(silenceLimit))
	}
	s.ws.SetReadLimit(maxMessage)
	s.ws.SetPongHandler(isAlive)
	s.ws.SetPingHandler(isAlive)
	for isAlive("") == nil {
		kind, content, err := s.ws.ReadMessage()
		if err != nil {
			break
		}
		if receive == nil {
			return errUnexpected
		}
		if err := receive(kind == websocket.TextMessage, content); err != nil {
			return err
		}
	}
	return access.ErrClientLeft
}

var errUnexpected = errors.New("the browser sent something unexpected")

func (s *socket) write(kind int, content []byte) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	_ = s.ws.SetWriteDeadline(time.Now().Add(silenceLimit))
	return s.ws.WriteMessage(kind, content)
}

func (s *socket) send(m message) error {
	content, err := json.Marshal(m)
	if err != nil {
		return err
	}
	return s.write(websocket.TextMessage, content)
}
