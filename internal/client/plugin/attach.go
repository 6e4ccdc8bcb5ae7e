package plugin

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsconfig"
	"github.com/ssm-proxy/ssm-proxy/internal/aws/datachannel"
	"github.com/ssm-proxy/ssm-proxy/internal/client/console"
	"github.com/ssm-proxy/ssm-proxy/internal/client/signin"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/ssm"
)

const (
	// credentialsWait is all that a search for credentials may cost: there may be none.
	credentialsWait = time.Second

	// portHandshakeTimeout is the agent's own limit for its handshake.
	portHandshakeTimeout = 30 * time.Second
)

// attach joins the caller's session. Our credentials may be missing, slow to come, or
// someone else's, so the upgrade is tried both signed and unsigned.
func (s *session) attach() (*ssm.Conn, error) {
	s.aws = s.loadAWS()
	sessions := s.env.Transport
	sessions.Configs = awsapi.Fixed(s.aws)
	quickly, cancel := context.WithTimeout(s.life, credentialsWait)
	defer cancel()
	_, credentialsErr := s.aws.Credentials.Retrieve(quickly)

	ctx := s.life
	if s.surelyPort() { // a command may rightly be silent for long
		tooSlow := fmt.Errorf("the agent did not answer within %v", portHandshakeTimeout)
		ctx, cancel = context.WithTimeoutCause(ctx, portHandshakeTimeout, tooSlow)
		defer cancel()
	}
	return sessions.Attach(ctx, s.env.Options.Scope(), s.sessionID, s.ticket, func(config *datachannel.Config) {
		sign := config.Sign
		resume := config.Resume
		if credentialsErr == nil {
			config.SignAfterRefusal = func(*http.Request) error { return nil }
		} else {
			config.Sign = nil
			config.SignAfterRefusal = func(request *http.Request) error {
				if err := s.awaitCredentials(request.Context()); err != nil {
					return fmt.Errorf("AWS refused an unsigned websocket, and %w", err)
				}
				return sign(request)
			}
		}
		hadCredentials := credentialsErr == nil
		config.Resume = func(ctx context.Context) (datachannel.Ticket, error) {
			if _, err := s.aws.Credentials.Retrieve(ctx); err == nil {
				hadCredentials = true
			} else if !hadCredentials {
				// Waiting would not help, and the caller may be able to start another session.
				return datachannel.Ticket{}, fmt.Errorf("%w: %w", datachannel.ErrCannotResume, err)
			}
			return resume(ctx)
		}
		config.OnPortRefused = func() {
			s.refusals.Add()
			s.say("\nConnection to destination port failed, check SSM Agent logs.\n")
		}
		if !s.surelyPort() {
			config.Shell = s.console.Shell(s.dataKey)
		}
	})
}

// loadAWS puts a failure off until credentials are needed, which may be never.
func (s *session) loadAWS() aws.Config {
	config, err := s.env.Accounts.Config(s.life, s.env.Options.Scope())
	if err == nil {
		return config
	}
	fail := func(context.Context) (aws.Credentials, error) { return aws.Credentials{}, err }
	return aws.Config{Region: s.env.Options.Region, Credentials: aws.CredentialsProviderFunc(fail)}
}

func (s *session) askMFA(ctx context.Context, serial string) (string, error) {
	if !s.mayAsk.Load() {
		return "", awsconfig.ErrNoTerminal
	}
	return signin.AskMFA(ctx, serial)
}

// awaitCredentials is for when the session cannot go on without them, so it may ask for an MFA code.
func (s *session) awaitCredentials(ctx context.Context) error {
	s.mayAsk.Store(true)
	_, err := s.aws.Credentials.Retrieve(ctx)
	return err
}

func (s *session) dataKey(ctx context.Context, keyID, challenge string) (key, encryptedKey []byte, err error) {
	if s.request.Target == "" {
		return nil, nil, &hint.Error{
			Problem: "the session needs KMS encryption, but the caller did not name its target",
			Hint:    "Start the session with the AWS CLI.",
		}
	}
	if err := s.awaitCredentials(ctx); err != nil {
		return nil, nil, fmt.Errorf("the session needs KMS encryption, and %w", err)
	}
	return console.KeyFromKMS(s.aws, s.sessionID, s.request.Target)(ctx, keyID, challenge)
}
