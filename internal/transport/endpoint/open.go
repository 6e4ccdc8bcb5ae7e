package endpoint

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/gorilla/websocket"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/wsdial"
	"github.com/ssm-proxy/ssm-proxy/internal/pace"
)

const (
	// signatureLife is the AWS CLI's. The signature is needed only for the upgrade.
	signatureLife = time.Minute
	// openTimeout bounds one upgrade, with its TCP and TLS handshakes.
	openTimeout = 30 * time.Second
	// openAttempts and firstRetryDelay, which doubles, give a full endpoint a few seconds to free a place.
	openAttempts    = 4
	firstRetryDelay = 400 * time.Millisecond
)

// open asks again while the endpoint is busy.
func open(ctx context.Context, config aws.Config, wanted tunnel) (*stream, error) {
	delay := firstRetryDelay
	for attempt := 1; ; attempt++ {
		opened, err := openOnce(ctx, config, wanted)
		if attempt == openAttempts || !errors.Is(err, errBusy) {
			return opened, err
		}
		if err := pace.Sleep(ctx, delay); err != nil {
			return nil, err
		}
		delay *= 2
	}
}

func openOnce(ctx context.Context, config aws.Config, about tunnel) (*stream, error) {
	credentials, err := config.Credentials.Retrieve(ctx)
	if err != nil {
		return nil, err
	}
	signed, err := presign(ctx, credentials, config.Region, about)
	if err != nil {
		return nil, err
	}
	calls := wsdial.TransportOf(config.HTTPClient)
	if calls == nil {
		return nil, fmt.Errorf("a websocket cannot share the settings of a %T", config.HTTPClient)
	}
	about.began = time.Now()
	about.secrets = []string{signed.Query().Get("X-Amz-Signature"), credentials.SessionToken}

	dialer := websocket.Dialer{HandshakeTimeout: openTimeout, WriteBufferSize: maxFrame}
	ws, refusal, err := wsdial.Dial(ctx, calls, dialer, signed.String(), nil)
	switch {
	case err == nil:
		return newStream(ws, about), nil
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	}
	return nil, about.explainRefusal(refusal, err)
}

// presign returns a URL that is as good as a credential while it lasts.
func presign(ctx context.Context, credentials aws.Credentials, region string, wanted tunnel) (*url.URL, error) {
	address := wanted.route.origin
	address.Path = "/openTunnel"
	address.RawQuery = url.Values{
		"instanceConnectEndpointId": {wanted.route.EndpointID},
		"privateIpAddress":          {wanted.route.Address},
		"remotePort":                {strconv.Itoa(wanted.port)},
		"maxTunnelDuration":         {strconv.Itoa(int(wanted.lifetime.Seconds()))},
		"X-Amz-Expires":             {strconv.Itoa(int(signatureLife.Seconds()))},
	}.Encode()
	request := &http.Request{Method: http.MethodGet, URL: &address, Host: address.Host, Header: http.Header{}}
	emptyBody := sha256.Sum256(nil)
	text, _, err := v4.NewSigner().PresignHTTP(
		ctx, credentials, request, hex.EncodeToString(emptyBody[:]), "ec2-instance-connect", region, time.Now())
	if err != nil {
		return nil, fmt.Errorf("cannot sign the request for a tunnel: %w", err)
	}
	signed, err := url.Parse(text)
	if err != nil {
		return nil, errors.New("the signed request for a tunnel is malformed") // The parser's error would quote it.
	}
	return signed, nil
}
