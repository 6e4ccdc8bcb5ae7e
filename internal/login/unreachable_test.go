package login

import (
	"context"
	"crypto/ed25519"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/login/keys"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// onlyPlainName is an AWS whose Instance Connect has neither a FIPS nor a dual-stack name.
type onlyPlainName struct{ tried []string }

const plainName = "ec2-instance-connect.us-east-1.amazonaws.com"

func (o *onlyPlainName) Do(request *http.Request) (*http.Response, error) {
	o.tried = slices.Compact(append(o.tried, request.URL.Host))
	if request.URL.Host != plainName {
		missing := &net.DNSError{Err: "no such host", Name: request.URL.Host, IsNotFound: true}
		return nil, &url.Error{Op: "Post", URL: request.URL.String(), Err: missing}
	}
	body := io.NopCloser(strings.NewReader(`{"Success":true}`))
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: body}, nil
}

func TestAPushDropsDualStackButNeverFIPS(t *testing.T) {
	key, err := ssh.NewPublicKey(make(ed25519.PublicKey, ed25519.PublicKeySize))
	if err != nil {
		t.Fatal(err)
	}
	const fipsName = "ec2-instance-connect-fips.us-east-1.amazonaws.com"
	const fips, dualStack = aws.FIPSEndpointStateEnabled, aws.DualStackEndpointStateEnabled
	for _, test := range []struct {
		env   config.EnvConfig
		tried []string
	}{
		{
			config.EnvConfig{UseDualStackEndpoint: dualStack},
			[]string{"ec2-instance-connect.us-east-1.api.aws", plainName},
		},
		{config.EnvConfig{UseFIPSEndpoint: fips}, []string{fipsName}},
		{
			config.EnvConfig{UseFIPSEndpoint: fips, UseDualStackEndpoint: dualStack},
			[]string{"ec2-instance-connect-fips.us-east-1.api.aws", fipsName},
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			network := &onlyPlainName{}
			settings := aws.Config{
				Region:        "us-east-1",
				Credentials:   credentials.NewStaticCredentialsProvider("id", "secret", ""),
				HTTPClient:    network,
				ConfigSources: []any{test.env},
			}
			pusher := AWSPusher{Way: keys.ByInstanceConnect, Config: func(context.Context, target.Scope) (aws.Config, error) {
				return settings, nil
			}}
			err := pusher.Push(t.Context(), someInstance, "ec2-user", key)
			if !slices.Equal(network.tried, test.tried) || (err != nil) != (test.env.UseFIPSEndpoint == fips) {
				t.Fatalf("tried %q, and got %v", network.tried, err)
			}
			if err == nil {
				return
			}
			explained, ok := errors.AsType[*hint.Error](err)
			if !ok || !strings.Contains(explained.Hint, "FIPS") || !errors.Is(err, ErrNeedsOtherDelivery) {
				t.Errorf("got %#v", err)
			}
		})
	}
}
