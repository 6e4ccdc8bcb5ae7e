package probe

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/gorilla/websocket"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/internal/transport"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/endpoint"
)

const (
	// pingText is that of ssm-proxy's first ping.
	pingText   = "1"
	sshVersion = "SSH-2.0-probe\r\n"
	// A key exchange begins with a packet that has kexInit at typeOffset.
	kexInit    = 20
	typeOffset = 5
)

// firstPing compares a tunnel that begins with a ping, as ssm-proxy's do, with one that has none, as the AWS CLI's.
func (p *prober) firstPing(ctx context.Context) Finding {
	const broken = "the endpoint transport cannot work"
	const unconfirmed = "tunnels work, but each wait for delivery takes 10 s and confirms nothing"
	if err := p.inTunnel(ctx, func(t *tunnel) error { return t.greet(ctx) }); err != nil {
		if isRefusal(err) || awsapi.IsDenied(err) {
			return found(NotSettled, "It takes the permissions in deploy/iam/user-endpoint.json: %s.", describe(err))
		}
		return found(NotSettled, "No tunnel worked even without a ping: %s.", describe(err))
	}
	var pongs []string
	err := p.inTunnel(ctx, func(t *tunnel) error {
		t.write(websocket.PingMessage, []byte(pingText), t.patience)
		err := t.greet(ctx)
		if err == nil {
			t.finish(ctx)
		}
		pongs = t.pongs
		return err
	})
	failed := "After a ping " + describe(err) + ". A tunnel without one worked."
	switch {
	case isHangUp(err):
		return Finding{HungUp, failed}.fails(broken)
	case errors.Is(err, errSilence):
		return Finding{Silent, failed}.fails(broken)
	case errors.Is(err, errNotSSH):
		return Finding{Garbled, failed}.fails(broken)
	case err != nil:
		return found(NotSettled, "The experiment broke off: %s.", describe(err))
	case len(pongs) == 0:
		return Finding{Ignored, "sshd answered, but no pong came before the tunnel's end."}.fails(unconfirmed)
	case pongs[0] != pingText:
		return Finding{Answered, "sshd answered, but the pong lacked the ping's text."}.fails(unconfirmed)
	}
	return Finding{Answered, "sshd answered, and the pong had the ping's text."}.holds()
}

type tunnel struct {
	*socket
	patience time.Duration
	received []byte
	pongs    []string
}

func (p *prober) inTunnel(ctx context.Context, try func(*tunnel) error) error {
	ctx, cancel := context.WithTimeout(ctx, p.timing.patience)
	defer cancel()
	ws, err := p.OpenTunnel(ctx)
	if err != nil {
		return err
	}
	t := &tunnel{socket: newSocket(ws), patience: p.timing.patience}
	defer t.cut()
	return try(t)
}

// greet shows that bytes pass unchanged, since sshd begins a key exchange only after a proper version line.
func (t *tunnel) greet(ctx context.Context) error {
	if err := t.await(ctx, func() bool { return bytes.Contains(t.received, []byte("\n")) }); err != nil {
		return err
	}
	_, t.received, _ = bytes.Cut(t.received, []byte("\n"))
	t.write(websocket.BinaryMessage, []byte(sshVersion), t.patience)
	if err := t.await(ctx, func() bool { return len(t.received) > typeOffset }); err != nil {
		return err
	}
	if t.received[typeOffset] != kexInit {
		return errNotSSH
	}
	return nil
}

// finish collects any pong that is still on its way.
func (t *tunnel) finish(ctx context.Context) {
	t.write(websocket.CloseMessage, websocket.FormatCloseMessage(websocket.CloseNormalClosure, ""), t.patience)
	_ = t.await(ctx, func() bool { return false }) // Any end will do.
}

func (t *tunnel) await(ctx context.Context, done func() bool) error {
	timeout := time.After(t.patience)
	for !done() {
		select {
		case e := <-t.events:
			switch {
			case e.err != nil:
				return e.err
			case e.pong:
				t.pongs = append(t.pongs, string(e.message))
			case len(t.received) < maxOutput:
				t.received = append(t.received, e.message...)
			}
		case <-timeout:
			return errSilence
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// openTunnel goes through the endpoint that ssm-proxy would choose.
func (i instance) openTunnel(ctx context.Context, dialer websocket.Dialer) (*websocket.Conn, error) {
	finder := endpoint.Transport{Configs: awsapi.Fixed(i.config)}
	route, err := finder.Find(ctx, target.Target{Kind: target.Instance, ID: i.id})
	if errors.Is(err, transport.ErrUnreachable) {
		return nil, errNoEndpoint
	}
	if err != nil {
		return nil, err
	}
	host, err := i.endpointHost(ctx, route.EndpointID)
	if err != nil {
		return nil, err
	}
	credentials, err := i.config.Credentials.Retrieve(ctx)
	if err != nil {
		return nil, errCredentials
	}
	seconds := strconv.Itoa(int(tunnelLifetime.Seconds()))
	address := &url.URL{Scheme: "wss", Host: host, Path: "/openTunnel", RawQuery: url.Values{
		"instanceConnectEndpointId": {route.EndpointID},
		"privateIpAddress":          {route.Address},
		"remotePort":                {"22"},
		"maxTunnelDuration":         {seconds},
		"X-Amz-Expires":             {seconds},
	}.Encode()}
	request := &http.Request{Method: http.MethodGet, URL: address, Host: host, Header: http.Header{}}
	signed, _, err := v4.NewSigner().PresignHTTP(
		ctx, credentials, request, emptyBody, "ec2-instance-connect", i.config.Region, time.Now())
	if err != nil {
		return nil, err
	}
	return openWebsocket(ctx, dialer, signed, nil)
}

func (i instance) endpointHost(ctx context.Context, id string) (string, error) {
	client := ec2.NewFromConfig(i.config)
	reply, err := client.DescribeInstanceConnectEndpoints(ctx,
		&ec2.DescribeInstanceConnectEndpointsInput{InstanceConnectEndpointIds: []string{id}})
	if err != nil {
		return "", err
	}
	for _, described := range reply.InstanceConnectEndpoints {
		if aws.ToString(described.InstanceConnectEndpointId) != id {
			continue
		}
		if client.Options().EndpointOptions.UseFIPSEndpoint == aws.FIPSEndpointStateEnabled {
			return aws.ToString(described.FipsDnsName), nil
		}
		return aws.ToString(described.DnsName), nil
	}
	return "", errNoEndpoint
}
