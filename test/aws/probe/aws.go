package probe

import (
	"context"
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
	return Target{API: i, Dialer: dialer, Region: config.Region, Credentials: config.Credentials, Tick: i.tick}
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
	key, err := keys.NewSigner(keys.Ed25519)
	if err != nil {
		return err
	}
	if err := (sshkeys.InstanceConnect{Config: i.config}).Push(ctx, i.id, i.user, key.PublicKey()); err != nil {
		return err
	}
	// Nothing secret is sent and nothing received is believed, so any host key will do.
	sshConn, channels, requests, err := ssh.NewClientConn(conn, i.id, &ssh.ClientConfig{
		User: i.user, Auth: []ssh.AuthMethod{ssh.PublicKeys(key)}, HostKeyCallback: ssh.InsecureIgnoreHostKey(),
	})
	if err != nil {
		return err
	}
	client := ssh.NewClient(sshConn, channels, requests)
	defer func() { _ = client.Close() }()
	command, err := client.NewSession()
	if err != nil {
		return err
	}
	command.Stdout = io.Discard
	return command.Run(fmt.Sprintf("sh -c 'while echo; do sleep %g || exit; done'", interval.Seconds()))
}
