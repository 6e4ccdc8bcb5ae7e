package ssm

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
	sdk "github.com/aws/aws-sdk-go-v2/service/ssm"
	"go.uber.org/zap"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/aws/datachannel"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/reaper"
)

// session makes the AWS calls that one stream needs.
type session struct {
	dialer *Dialer
	client *sdk.Client
	id     string
}

func (s *session) open(ctx context.Context, streamURL, token string, adjust func(*datachannel.Config)) (*Conn, error) {
	d := s.dialer
	logger := d.logger().With(zap.String("session", s.id))
	logger.Info("started a session")

	config := datachannel.Config{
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
		Allowance:           d.Allowance,
		Logger:              logger,
	}
	if adjust != nil {
		adjust(&config)
	}
	stream, err := datachannel.Dial(ctx, s.ticket(streamURL, token), config)
	if err != nil {
		return nil, awsapi.Explain(err)
	}
	return &Conn{Conn: stream, sessionID: s.id}, nil
}

func (s *session) ticket(streamURL, token string) datachannel.Ticket {
	endpoint, _ := parseEndpoint(s.dialer.MessagesEndpoint) // checked before the session began
	if u, err := url.Parse(streamURL); err == nil && endpoint != nil && streamURL != "" {
		u.Scheme = endpoint.Scheme
		u.Host = endpoint.Host
		streamURL = u.String()
	}
	return datachannel.Ticket{URL: streamURL, Token: token}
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
	return nil, &hint.Error{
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
		return awsapi.CredentialsError(err)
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
func (s *session) resume(ctx context.Context) (datachannel.Ticket, error) {
	s.dropIdleConnections()
	resumed, err := s.client.ResumeSession(ctx, &sdk.ResumeSessionInput{SessionId: &s.id}, withoutRetries)
	switch {
	case awsapi.ErrorCode(err) == "DoesNotExistException", err == nil && aws.ToString(resumed.TokenValue) == "":
		return datachannel.Ticket{}, cannotResume(&hint.Error{
			Problem: "it has ended or timed out",
			Hint:    "Connect again. Session Manager's history says why session " + s.id + " ended.",
			Err:     datachannel.ErrSessionGone,
		})
	case awsapi.IsDenied(err), awsapi.IsStale(err):
		return datachannel.Ticket{}, cannotResume(awsapi.Explain(err))
	case err != nil:
		return datachannel.Ticket{}, awsapi.Explain(err)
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
	return fmt.Errorf("%w: %w", datachannel.ErrCannotResume, cause)
}

func (s *session) terminate(ctx context.Context) error { return s.terminateWith(ctx) }

// keepTerminating takes over once the stream's own attempt has failed.
func (s *session) keepTerminating(err error) {
	reaper.Default.Add(reaper.Session{
		ID:      s.id,
		Err:     err,
		IsFinal: func(err error) bool { return awsapi.IsDenied(err) || awsapi.IsStale(err) },
		Terminate: func(ctx context.Context) error {
			s.dropIdleConnections()
			return s.terminateWith(ctx, withoutRetries)
		},
	})
}

func (s *session) terminateWith(ctx context.Context, options ...func(*sdk.Options)) error {
	_, err := s.client.TerminateSession(ctx, &sdk.TerminateSessionInput{SessionId: &s.id}, options...)
	code := awsapi.ErrorCode(err)
	if err == nil || code == "DoesNotExistException" || code == "ValidationException" {
		return nil // both are plausible answers for a session that is already over
	}
	return awsapi.Explain(err)
}
