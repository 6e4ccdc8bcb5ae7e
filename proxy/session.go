package proxy

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
	"go.uber.org/zap"

	"github.com/ssm-proxy/ssm-proxy/internal/reaper"
	"github.com/ssm-proxy/ssm-proxy/wsstream"
)

// session makes the AWS calls that one stream needs.
type session struct {
	dialer *Dialer
	client *ssm.Client
	id     string
}

func (s *session) open(ctx context.Context, streamURL, token string, adjust func(*wsstream.Config)) (*Conn, error) {
	d := s.dialer
	logger := d.logger().With(zap.String("session", s.id))
	logger.Info("started a session")

	config := wsstream.Config{
		Transport:           d.transport(),
		Sign:                s.sign,
		Resume:              s.resume,
		Terminate:           s.terminate,
		OnLeftOpen:          s.keepTerminating,
		ResumeTimeout:       d.ResumeTimeout,
		FrameSize:           d.FrameSize,
		OnFrameSizeRefused:  d.OnFrameSizeRefused,
		OnFrameSizeAccepted: d.OnFrameSizeAccepted,
		OnFastUploadEnded:   d.OnFastUploadEnded,
		Logger:              logger,
	}
	if adjust != nil {
		adjust(&config)
	}
	stream, err := wsstream.Dial(ctx, s.ticket(streamURL, token), config)
	if err != nil {
		return nil, Explain(err)
	}
	return &Conn{Conn: stream, sessionID: s.id}, nil
}

func (s *session) ticket(streamURL, token string) wsstream.Ticket {
	endpoint, _ := parseEndpoint(s.dialer.MessagesEndpoint) // checked before the session began
	if u, err := url.Parse(streamURL); err == nil && endpoint != nil && streamURL != "" {
		u.Scheme = endpoint.Scheme
		u.Host = endpoint.Host
		streamURL = u.String()
	}
	return wsstream.Ticket{URL: streamURL, Token: token}
}

// parseEndpoint returns the websocket scheme and host of an endpoint, or nil for none.
func parseEndpoint(endpoint string) (*url.URL, error) {
	if endpoint == "" {
		return nil, nil
	}
	withScheme := endpoint
	if !strings.Contains(endpoint, "://") {
		withScheme = "wss://" + endpoint
	}
	if u, err := url.Parse(withScheme); err == nil && u.Host != "" && u.User == nil && strings.Trim(u.Path, "/") == "" {
		u.Scheme = strings.Replace(u.Scheme, "http", "ws", 1)
		if u.Scheme == "wss" || u.Scheme == "ws" {
			return u, nil
		}
	}
	return nil, &Error{
		Problem: "the messages endpoint is not a host name, or a URL with only a host",
		Hint:    "Give the endpoint's DNS name, such as vpce-0123-abcd.ssmmessages.eu-west-1.vpce.amazonaws.com.",
	}
}

func (s *session) sign(request *http.Request) error {
	config := s.dialer.Config
	anonymous := config.Credentials == nil || aws.IsCredentialsProvider(config.Credentials, aws.AnonymousCredentials{})
	if anonymous || presigned(request.URL) {
		return nil
	}
	credentials, err := config.Credentials.Retrieve(request.Context())
	if err != nil {
		return credentialsError(err)
	}
	emptyBody := sha256.Sum256(nil)
	return v4.NewSigner().SignHTTP(request.Context(), credentials, request,
		hex.EncodeToString(emptyBody[:]), "ssmmessages", config.Region, time.Now())
}

func presigned(u *url.URL) bool {
	for name := range u.Query() {
		switch strings.ToLower(name) {
		case "x-amz-algorithm", "x-amz-credential", "x-amz-date", "x-amz-expires",
			"x-amz-security-token", "x-amz-signature", "x-amz-signedheaders":
			return true
		}
	}
	return false
}

// resume makes one attempt; the stream sets the pace of the next.
func (s *session) resume(ctx context.Context) (wsstream.Ticket, error) {
	s.dropIdleConnections()
	resumed, err := s.client.ResumeSession(ctx, &ssm.ResumeSessionInput{SessionId: &s.id}, withoutRetries)
	switch {
	case errorCode(err) == "DoesNotExistException", err == nil && aws.ToString(resumed.TokenValue) == "":
		return wsstream.Ticket{}, cannotResume(&Error{
			Problem: "it has ended or timed out",
			Hint:    "Connect again. Session Manager's history says why session " + s.id + " ended.",
			Err:     ErrSessionGone,
		})
	case denied(err), staleCredentials(err):
		return wsstream.Ticket{}, cannotResume(Explain(err))
	case err != nil:
		return wsstream.Ticket{}, Explain(err)
	}
	return s.ticket(aws.ToString(resumed.StreamUrl), *resumed.TokenValue), nil
}

// dropIdleConnections is for after an outage, which pooled connections have most likely not survived.
func (s *session) dropIdleConnections() {
	if pool, ok := s.dialer.Config.HTTPClient.(interface{ CloseIdleConnections() }); ok {
		pool.CloseIdleConnections()
	}
}

func cannotResume(cause error) error {
	return fmt.Errorf("%w: %w", wsstream.ErrCannotResume, cause)
}

func (s *session) terminate(ctx context.Context) error { return s.terminateWith(ctx) }

// keepTerminating takes over once the stream's own attempt has failed.
func (s *session) keepTerminating(err error) {
	reaper.Default.Add(reaper.Session{
		ID:      s.id,
		Err:     err,
		IsFinal: func(err error) bool { return denied(err) || staleCredentials(err) },
		Terminate: func(ctx context.Context) error {
			s.dropIdleConnections()
			return s.terminateWith(ctx, withoutRetries)
		},
	})
}

func (s *session) terminateWith(ctx context.Context, options ...func(*ssm.Options)) error {
	_, err := s.client.TerminateSession(ctx, &ssm.TerminateSessionInput{SessionId: &s.id}, options...)
	code := errorCode(err)
	if err == nil || code == "DoesNotExistException" || code == "ValidationException" {
		return nil // both are plausible answers for a session that is already over
	}
	return Explain(err)
}
