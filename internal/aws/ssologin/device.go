package ssologin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ssooidc"
	"github.com/aws/aws-sdk-go-v2/service/ssooidc/types"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
)

const (
	// defaultPollInterval and slowDownStep are RFC 8628's.
	defaultPollInterval = 5 * time.Second
	slowDownStep        = 5 * time.Second
)

// errClientForgotten means that a new registration may help, and that no page has been shown.
var errClientForgotten = errors.New("the client's registration is no longer valid")

// authorizeByDeviceCode is RFC 8628's flow, for which the browser may be on any machine.
func (p Portal) authorizeByDeviceCode(
	ctx context.Context, client registration, request Request,
) (*ssooidc.CreateTokenOutput, error) {
	service := p.client()
	started, err := service.StartDeviceAuthorization(ctx, &ssooidc.StartDeviceAuthorizationInput{
		ClientId:     &client.ID,
		ClientSecret: &client.Secret,
		StartUrl:     &p.StartURL,
	})
	if code := awsapi.RefusalCode(err); code == "InvalidClientException" || code == "UnauthorizedClientException" {
		return nil, fmt.Errorf("%w: %w", errClientForgotten, err)
	}
	if err != nil {
		return nil, err
	}
	request.Show(Page{
		URL:  cmp.Or(aws.ToString(started.VerificationUriComplete), aws.ToString(started.VerificationUri)),
		Code: aws.ToString(started.UserCode),
	})

	interval := cmp.Or(time.Duration(max(0, started.Interval))*time.Second, defaultPollInterval)
	for {
		select {
		case <-time.After(interval):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		issued, err := service.CreateToken(ctx, &ssooidc.CreateTokenInput{
			GrantType:    aws.String(deviceGrant),
			ClientId:     &client.ID,
			ClientSecret: &client.Secret,
			DeviceCode:   started.DeviceCode,
		})
		_, pending := errors.AsType[*types.AuthorizationPendingException](err)
		_, tooFast := errors.AsType[*types.SlowDownException](err)
		if tooFast {
			interval += slowDownStep
		} else if !pending {
			return issued, err
		}
	}
}
