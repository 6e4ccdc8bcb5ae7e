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

	"github.com/ssm-proxy/ssm-proxy/internal/pace"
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
	dialer, err := websocketDialer(config)
	if err != nil {
		return nil, err
	}
	about.began = time.Now()
	about.secrets = []string{signed.Query().Get("X-Amz-Signature"), credentials.SessionToken}

	// The websocket library heeds a deadline but not a cancellation, so it may have to be left to finish.
	type outcome struct {
		ws  *websocket.Conn
		err error
	}
	done := make(chan outcome)
	go func() {
		ws, response, err := dialer.DialContext(ctx, signed.String(), nil)
		if err != nil {
			err = about.explainRefusal(response, err)
		}
		select {
		case done <- outcome{ws, err}:
		case <-ctx.Done():
			if ws != nil {
				_ = ws.Close()
			}
		}
	}()
	select {
	case result := <-done:
		if result.err != nil {
			return nil, result.err
		}
		return newStream(result.ws, about), nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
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

// websocketDialer connects as the calls to AWS do, with their proxies and authorities.
func websocketDialer(config aws.Config) (*websocket.Dialer, error) {
	client, ok := config.HTTPClient.(interface{ GetTransport() *http.Transport })
	if !ok {
		return nil, fmt.Errorf("a websocket cannot share the settings of a %T", config.HTTPClient)
	}
	calls := client.GetTransport()
	dialer := &websocket.Dialer{
		Proxy:             calls.Proxy,
		NetDialContext:    calls.DialContext,
		NetDialTLSContext: calls.DialTLSContext,
		TLSClientConfig:   calls.TLSClientConfig.Clone(),
		HandshakeTimeout:  openTimeout,
		WriteBufferSize:   maxFrame,
	}
	if dialer.TLSClientConfig != nil {
		dialer.TLSClientConfig.NextProtos = nil // HTTP/2 has no upgrade.
	}
	return dialer, nil
}
