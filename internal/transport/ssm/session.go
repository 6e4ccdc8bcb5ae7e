package ssm

import (
	"cmp"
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
	"github.com/ssm-proxy/ssm-proxy/internal/aws/wsdial"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/reaper"
)

// A session makes the AWS calls that one stream needs.
type session struct {
	Transport
	config   aws.Config
	client   *sdk.Client
	endpoint *url.URL // replaces the host of stream URLs, unless it is nil
	id       string   // set once the session has been started
}

func (t Transport) newSession(ctx context.Context, scope target.Scope) (*session, error) {
	config, err := t.Configs.Config(ctx, scope)
	if err != nil {
		return nil, err
	}
	endpoint, err := awsapi.ParseMessagesEndpoint(t.Settings.MessagesEndpoint)
	if err != nil {
		return nil, err
	}
	config = awsapi.WithRetryer(config)
	return &session{Transport: t, config: config, client: sdk.NewFromConfig(config), endpoint: endpoint}, nil
}

// open connects the session's stream. If it fails, it terminates the session.
func (s *session) open(
	ctx context.Context, ticket datachannel.Ticket, adjust func(*datachannel.Config),
) (*Conn, error) {
	logger := cmp.Or(s.Settings.Logger, zap.NewNop()).With(zap.String("session", s.id))
	logger.Info("started a session")

	config := datachannel.Config{
		Transport:     wsdial.TransportOf(s.config.HTTPClient),
		Sign:          s.sign,
		Resume:        s.resume,
		Terminate:     s.terminate,
		OnLeftOpen:    s.keepTerminating,
		ResumeTimeout: s.Settings.ResumeTimeout,
		FrameSize:     s.Settings.FrameSize,
		Allowance:     s.Settings.Allowance,
		Logger:        logger,
	}
	s.rememberFrameSize(s.config.Region, &config)
	adjust(&config)
	stream, err := datachannel.Dial(ctx, s.redirect(ticket), config)
	if err != nil {
		return nil, awsapi.Explain(err)
	}
	return &Conn{Conn: stream, sessionID: s.id}, nil
}

// redirect points a ticket at the messages endpoint, if one is set.
func (s *session) redirect(ticket datachannel.Ticket) datachannel.Ticket {
	if u, err := url.Parse(ticket.URL); err == nil && s.endpoint != nil && ticket.URL != "" {
		u.Scheme, u.Host = strings.Replace(s.endpoint.Scheme, "http", "ws", 1), s.endpoint.Host
		ticket.URL = u.String()
	}
	return ticket
}

func (s *session) sign(request *http.Request) error {
	config := s.config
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

// resume makes one attempt. The stream retries it.
func (s *session) resume(ctx context.Context) (datachannel.Ticket, error) {
	s.dropIdleConnections()
	resumed, err := s.client.ResumeSession(ctx, &sdk.ResumeSessionInput{SessionId: &s.id}, withoutRetries)
	switch {
	case isOver(err), err == nil && aws.ToString(resumed.TokenValue) == "":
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
	return s.redirect(datachannel.Ticket{URL: aws.ToString(resumed.StreamUrl), Token: *resumed.TokenValue}), nil
}

// dropIdleConnections is for after an outage, which pooled connections have most likely not survived.
func (s *session) dropIdleConnections() {
	if pool, ok := s.config.HTTPClient.(interface{ CloseIdleConnections() }); ok {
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
	if err == nil || isOver(err) {
		return nil
	}
	return awsapi.Explain(err)
}

// isOver takes both of the plausible answers about a session that has already ended.
func isOver(err error) bool {
	code := awsapi.ErrorCode(err)
	return code == "DoesNotExistException" || code == "ValidationException"
}
