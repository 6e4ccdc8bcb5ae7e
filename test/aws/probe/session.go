package probe

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/google/uuid"
	"github.com/gorilla/websocket"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/datachannel"
)

const handshakeResponse = `{"ClientVersion":"` + protocolLevel +
	`","ProcessedClientActions":[{"ActionType":"SessionType","ActionStatus":1}],"Errors":null}`

// A session belongs to one goroutine, and makes progress only inside await.
type session struct {
	prober   *prober
	id       string
	clientID string
	ticket   datachannel.Ticket

	socket  *socket
	failure error // why the socket is of no more use
	pongs   int
	closing *frame // channel_closed

	next     int64
	unacked  map[int64]bool
	repeated map[int64]frame // those of unacked that are sent again
	resends  *time.Ticker
	lastAck  time.Time

	expected int64
	highest  int64
	early    map[int64]arrival
	data     []arrival // in order
	stream   *stream
}

// An arrival is a frame from the agent.
type arrival struct {
	frame
	// late means that a later frame came first, so this one was lost and sent again.
	late bool
}

func newSession(p *prober, id string, ticket datachannel.Ticket) *session {
	return &session{
		prober: p, id: id, clientID: uuid.NewString(), ticket: ticket, resends: time.NewTicker(resendInterval),
		unacked: map[int64]bool{}, repeated: map[int64]frame{}, early: map[int64]arrival{},
	}
}

// open waits for the server's first bytes, since until then the agent may discard what it acknowledges.
func (s *session) open(ctx context.Context) error {
	if err := s.connect(ctx, s.prober.Credentials); err != nil {
		return err
	}
	return s.await(ctx, func() bool { return len(s.data) > 0 && s.allAcknowledged() })
}

func (s *session) connect(ctx context.Context, credentials aws.CredentialsProvider) (err error) {
	s.cut()
	s.socket, err = s.prober.dial(ctx, s.ticket, s.clientID, credentials)
	s.failure = err
	return err
}

func (s *session) cut() {
	if s.socket != nil {
		s.socket.cut()
		s.socket = nil
	}
}

func (s *session) renewTicket(ctx context.Context) error {
	ticket, err := s.prober.API.Resume(ctx, s.id)
	if err != nil {
		return err
	}
	if ticket.Token == "" {
		return errEnded
	}
	s.ticket = datachannel.Ticket{URL: cmp.Or(ticket.URL, s.ticket.URL), Token: ticket.Token}
	return nil
}

// reconnect succeeds only once the agent has answered on the new socket.
func (s *session) reconnect(ctx context.Context, credentials aws.CredentialsProvider) error {
	if err := s.connect(ctx, credentials); err != nil {
		return err
	}
	return s.roundTrip(ctx, 0)
}

func (s *session) resume(ctx context.Context) error {
	s.cut()
	if err := s.renewTicket(ctx); err != nil {
		return err
	}
	return s.reconnect(ctx, s.prober.Credentials)
}

func (s *session) end(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), endLimit)
	defer cancel()
	_ = s.prober.API.Terminate(ctx, s.id) // It may be over already, and otherwise will time out.
	s.resends.Stop()
	s.cut()
	if s.stream != nil {
		s.stream.close()
	}
}

func (s *session) write(f frame) {
	s.socket.write(websocket.BinaryMessage, f.encode(), s.prober.timing.patience)
}

// sendOnce sends a frame that is never repeated, so that its loss shows.
func (s *session) sendOnce(payloadType uint32, payload []byte) frame {
	f := newFrame(kindInput, s.next, payloadType, payload)
	s.next++
	s.unacked[f.Seq] = true
	s.write(f)
	return f
}

func (s *session) send(payloadType uint32, payload []byte) {
	f := s.sendOnce(payloadType, payload)
	s.repeated[f.Seq] = f
}

func (s *session) allAcknowledged() bool { return len(s.unacked) == 0 }

func (s *session) roundTrip(ctx context.Context, size int) error {
	s.send(payloadSize, inert(size))
	return s.await(ctx, s.allAcknowledged)
}

func (s *session) await(ctx context.Context, done func() bool) error {
	return s.awaitFor(ctx, s.prober.timing.patience, done)
}

// serve keeps the session going for a time.
func (s *session) serve(ctx context.Context, duration time.Duration) error {
	err := s.awaitFor(ctx, duration, func() bool { return false })
	if errors.Is(err, errSilence) {
		return nil
	}
	return err
}

func (s *session) awaitFor(ctx context.Context, limit time.Duration, done func() bool) error {
	timeout := time.NewTimer(limit)
	defer timeout.Stop()
	var written <-chan []byte
	var stopped <-chan struct{}
	if s.stream != nil {
		written = s.stream.written
		stopped = s.stream.stopped
	}
	for !done() {
		if s.failure != nil {
			return s.failure
		}
		select {
		case e := <-s.socket.events:
			s.handle(e)
		case data := <-written:
			s.send(payloadData, data)
		case <-s.resends.C:
			for _, seq := range slices.Sorted(maps.Keys(s.repeated)) {
				s.write(s.repeated[seq])
			}
		case <-stopped:
			return errLogin
		case <-timeout.C:
			return errSilence
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (s *session) handle(e event) {
	if e.err != nil {
		s.failure = e.err
		return
	}
	if e.pong {
		s.pongs++
		return
	}
	s.prober.largestMessage = max(s.prober.largestMessage, len(e.message))
	switch f := parseFrame(e.message); f.kind() {
	case kindOutput:
		s.receive(f)
	case kindAck:
		var ack struct{ AcknowledgedMessageSequenceNumber int64 }
		if json.Unmarshal(f.payload, &ack) == nil && s.unacked[ack.AcknowledgedMessageSequenceNumber] {
			delete(s.unacked, ack.AcknowledgedMessageSequenceNumber)
			delete(s.repeated, ack.AcknowledgedMessageSequenceNumber)
			s.lastAck = time.Now()
		}
	case kindPause:
		s.prober.pauses++
	case kindStart:
		s.prober.starts++
	case kindClosed:
		s.closing = &f
		s.failure = errEnded
	}
}

func (s *session) receive(f frame) {
	s.write(f.acknowledgement())
	if _, held := s.early[f.Seq]; held || f.Seq < s.expected {
		return
	}
	s.early[f.Seq] = arrival{frame: f, late: f.Seq < s.highest}
	s.highest = max(s.highest, f.Seq)
	for {
		next, ok := s.early[s.expected]
		if !ok {
			return
		}
		delete(s.early, s.expected)
		s.expected++
		switch next.PayloadType {
		case payloadHandshakeRequest:
			s.send(payloadHandshakeResponse, []byte(handshakeResponse))
		case payloadData:
			s.data = append(s.data, next)
			if s.stream != nil {
				s.stream.deliver(next.payload)
			}
		}
	}
}
