package probe

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
	"github.com/gorilla/websocket"
	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/datachannel"
	"github.com/ssm-proxy/ssm-proxy/internal/login/keys"
	"github.com/ssm-proxy/ssm-proxy/proxy"
	"github.com/ssm-proxy/ssm-proxy/sshkeys"
)

// Instance returns a Target for an instance's sshd. The user must be able to log in through EC2 Instance Connect.
func Instance(config aws.Config, user, instanceID string) Target {
	i := instance{config: config, client: ssm.NewFromConfig(config), user: user, id: instanceID}
	dialer := websocket.Dialer{Proxy: http.ProxyFromEnvironment}
	if client, ok := config.HTTPClient.(interface{ GetTransport() *http.Transport }); ok {
		transport := client.GetTransport()
		dialer.Proxy = transport.Proxy
		dialer.NetDialContext = transport.DialContext
		dialer.TLSClientConfig = transport.TLSClientConfig.Clone()
	}
	if dialer.TLSClientConfig != nil {
		dialer.TLSClientConfig.NextProtos = nil // HTTP/2 has no upgrade.
	}
	// A frame must leave in one piece, as ssm-proxy's do.
	dialer.WriteBufferSize = headerSize + largestTried
	return Target{
		API: i, Dialer: dialer, Region: config.Region, Credentials: config.Credentials,
		Tick: i.tick, Command: i.command,
		OpenTunnel: func(ctx context.Context) (*websocket.Conn, error) { return i.openTunnel(ctx, dialer) },
	}
}

type instance struct {
	config   aws.Config
	client   *ssm.Client
	user, id string
}

func (i instance) Start(ctx context.Context) (string, datachannel.Ticket, error) {
	started, err := i.client.StartSession(ctx, &ssm.StartSessionInput{
		Target:       &i.id,
		DocumentName: aws.String("AWS-StartSSHSession"),
		Parameters:   map[string][]string{"portNumber": {"22"}},
	})
	if err != nil {
		return "", datachannel.Ticket{}, err
	}
	return aws.ToString(started.SessionId), newTicket(started.StreamUrl, started.TokenValue), nil
}

func (i instance) Resume(ctx context.Context, id string) (datachannel.Ticket, error) {
	resumed, err := i.client.ResumeSession(ctx, &ssm.ResumeSessionInput{SessionId: &id})
	if err != nil {
		return datachannel.Ticket{}, err
	}
	return newTicket(resumed.StreamUrl, resumed.TokenValue), nil
}

func (i instance) Terminate(ctx context.Context, id string) error {
	_, err := i.client.TerminateSession(ctx, &ssm.TerminateSessionInput{SessionId: &id})
	return err
}

func newTicket(streamURL, token *string) datachannel.Ticket {
	return datachannel.Ticket{URL: aws.ToString(streamURL), Token: aws.ToString(token)}
}

// tick logs in, and runs a loop that ends when its output is closed.
func (i instance) tick(ctx context.Context, conn net.Conn, interval time.Duration) error {
	return i.logIn(ctx, conn, func(login *ssh.Session) error {
		return login.Run(fmt.Sprintf("sh -c 'while echo; do sleep %g || exit; done'", interval.Seconds()))
	})
}

// maxOutput is far more than any command here prints.
const maxOutput = 64 << 10

// command uses ssm-proxy's own client, since its session is not the one under study.
func (i instance) command(ctx context.Context, command string) (string, error) {
	conn, err := (&proxy.Dialer{Config: i.config}).Dial(ctx, i.id, 22)
	if err != nil {
		return "", err
	}
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	var output []byte
	err = i.logIn(ctx, conn, func(login *ssh.Session) error {
		stdout, err := login.StdoutPipe()
		if err := errors.Join(err, login.Start(command)); err != nil {
			return err
		}
		output, err = io.ReadAll(io.LimitReader(stdout, maxOutput))
		return errors.Join(err, login.Wait())
	})
	if _, exited := errors.AsType[*ssh.ExitError](err); exited {
		return "", errExitStatus
	}
	if err != nil {
		return "", errLogin
	}
	return string(output), nil
}

func (i instance) logIn(ctx context.Context, conn net.Conn, use func(*ssh.Session) error) error {
	key, err := keys.NewSigner(keys.Ed25519)
	if err != nil {
		return err
	}
	if err := (sshkeys.InstanceConnect{Config: i.config}).Push(ctx, i.id, i.user, key.PublicKey()); err != nil {
		return err
	}
	// Nothing secret is sent and nothing received is run or quoted, so any host key will do.
	sshConn, channels, requests, err := ssh.NewClientConn(conn, i.id, &ssh.ClientConfig{
		User: i.user, Auth: []ssh.AuthMethod{ssh.PublicKeys(key)}, HostKeyCallback: ssh.InsecureIgnoreHostKey(),
	})
	if err != nil {
		return err
	}
	client := ssh.NewClient(sshConn, channels, requests)
	defer func() { _ = client.Close() }()
	login, err := client.NewSession()
	if err != nil {
		return err
	}
	return use(login)
}
