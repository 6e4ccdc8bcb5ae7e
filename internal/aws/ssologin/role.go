package ssologin

import (
	"context"
	"errors"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sso"
	"github.com/aws/aws-sdk-go-v2/service/sso/types"
)

// A Role gives the credentials that a portal's login has in one account.
type Role struct {
	Portal        Portal
	Account, Name string
}

// Retrieve fails with an [ExpiredError] if the user has to sign in.
func (r Role) Retrieve(ctx context.Context) (aws.Credentials, error) {
	// A token can be revoked before its time, and a renewal may still be granted.
	var rejected string
	for range 2 {
		accessToken, err := r.Portal.accessToken(ctx, rejected)
		if err != nil {
			return aws.Credentials{}, err
		}
		credentials, err := r.exchange(ctx, accessToken)
		if _, unauthorized := errors.AsType[*types.UnauthorizedException](err); !unauthorized {
			return credentials, err
		}
		rejected = accessToken
	}
	return aws.Credentials{}, r.Portal.expired(token{AccessToken: rejected})
}

func (r Role) exchange(ctx context.Context, accessToken string) (aws.Credentials, error) {
	out, err := sso.NewFromConfig(r.Portal.Config).GetRoleCredentials(ctx, &sso.GetRoleCredentialsInput{
		AccessToken: &accessToken,
		AccountId:   &r.Account,
		RoleName:    &r.Name,
	})
	if err != nil {
		return aws.Credentials{}, err
	}
	if out.RoleCredentials == nil {
		return aws.Credentials{}, errors.New("IAM Identity Center's answer holds no credentials")
	}
	return aws.Credentials{
		AccessKeyID:     aws.ToString(out.RoleCredentials.AccessKeyId),
		SecretAccessKey: aws.ToString(out.RoleCredentials.SecretAccessKey),
		SessionToken:    aws.ToString(out.RoleCredentials.SessionToken),
		CanExpire:       true,
		Expires:         time.UnixMilli(out.RoleCredentials.Expiration),
		AccountID:       r.Account,
		Source:          "IAM Identity Center",
	}, nil
}
