// Package notify posts requests for access, and decisions about them, to a webhook.
package notify

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/approval"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/pace"
)

// A Message is the body of one post. Programs depend on these names.
type Message struct {
	Version int `json:"version"`
	// Delivery is the same in each attempt, so that a receiver can drop repeats.
	Delivery string           `json:"delivery"`
	Time     time.Time        `json:"time"`
	Event    audit.Kind       `json:"event"`
	By       string           `json:"by"`
	Request  approval.Summary `json:"request"`
	Text     string           `json:"text"`
	// URL is the request's page, if there is a console.
	URL string `json:"url,omitempty"`
}

// SignatureHeader has sha256= and the HMAC of the body, in hex.
const SignatureHeader = "X-Ssm-Gateway-Signature"

const (
	maxQueued   = 1000
	postTimeout = 10 * time.Second
	// maxAge is how long a message is tried for.
	maxAge = time.Hour
)

// A Notifier posts one message at a time, in order. It is safe for concurrent use.
type Notifier struct {
	// Transport must not change once there is a message.
	Transport http.RoundTripper

	config func() *config.Config
	report func(error)
	queue  chan Message
}

// New returns a notifier that reports each attempt's outcome. No error holds the webhook's address, which is a secret.
func New(current func() *config.Config, report func(error)) *Notifier {
	return &Notifier{
		Transport: http.DefaultTransport, config: current, report: report, queue: make(chan Message, maxQueued),
	}
}

// Send never waits. It fails if the queue is full.
func (n *Notifier) Send(event audit.Kind, by string, request approval.Summary) error {
	cfg := n.config()
	if cfg.Notify == nil {
		return nil
	}
	message := Message{Version: 1, Delivery: rand.Text(), Time: time.Now().UTC(), Event: event, By: by, Request: request}
	if cfg.Console != nil {
		message.URL = cfg.Console.URL + "/requests/" + request.ID
	}
	message.Text = textOf(message)
	select {
	case n.queue <- message:
		return nil
	default:
		return errors.New("too many messages are waiting for the webhook")
	}
}

// stopGrace is how long a replica that is stopping goes on posting.
const stopGrace = 3 * time.Second

// Run posts until the end of ctx, and for a moment more if messages are waiting.
func (n *Notifier) Run(ctx context.Context) {
	posting, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(stopGrace, stop) })()
	for ctx.Err() == nil || len(n.queue) > 0 {
		select {
		case message := <-n.queue:
			n.deliver(posting, message)
		case <-ctx.Done():
		}
	}
}

func (n *Notifier) deliver(ctx context.Context, message Message) {
	for pause := time.Second; ; pause = min(2*pause, time.Minute) {
		mayPass, err := n.post(ctx, message)
		if err == nil {
			n.report(nil)
			return
		}
		if n.report(err); !mayPass || time.Since(message.Time) > maxAge || pace.Sleep(ctx, pause) != nil {
			n.report(DroppedError{message.Request.ID, err})
			return
		}
	}
}

// A DroppedError is the last that is reported of a message that was not delivered.
type DroppedError struct {
	Request string
	Cause   error
}

func (e DroppedError) Error() string {
	return fmt.Sprintf("a message about request %s was given up: %v", e.Request, e.Cause)
}

// post reads the settings afresh, so that a message outlasts a mistake in them.
func (n *Notifier) post(ctx context.Context, message Message) (mayPass bool, _ error) {
	settings := n.config().Notify
	if settings == nil {
		return false, nil
	}
	secret, err := settings.Secret()
	if err != nil {
		return true, err
	}
	body, err := json.Marshal(message)
	if err != nil {
		return false, err
	}
	ctx, cancel := context.WithTimeout(ctx, postTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, settings.Webhook, bytes.NewReader(body))
	if err != nil {
		return false, errors.New("the webhook is no URL")
	}
	signature := hmac.New(sha256.New, []byte(secret))
	signature.Write(body)
	request.Header.Set(SignatureHeader, "sha256="+hex.EncodeToString(signature.Sum(nil)))
	request.Header.Set("Content-Type", "application/json")

	client := http.Client{
		Transport:     n.Transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	response, err := client.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return true, failure.Err
	}
	_ = response.Body.Close()
	status := response.StatusCode
	if status/100 == 2 {
		return false, nil
	}
	mayPass = status/100 == 5 || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout
	return mayPass, fmt.Errorf("the webhook answered with status %d", status)
}
