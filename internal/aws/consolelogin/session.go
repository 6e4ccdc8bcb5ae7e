// Package consolelogin uses and renews the sessions that `aws login` makes.
//
// The SDK's provider is not used, since it renews in the caller's region, takes no lock, rewrites
// the file in place, and drops the ID token from it.
package consolelogin

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/signin"
	"github.com/aws/aws-sdk-go-v2/service/signin/types"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
)

// A Session is one login_session. All profiles that name it share one file in the AWS CLI's cache.
type Session struct {
	Name   string
	Folder string // the cache
	// Regions are where it may have been made, most likely first. It can be renewed only there.
	Regions []string
	Config  aws.Config
	// Acceptable says whether stored credentials will do without a renewal.
	Acceptable func(aws.Credentials) bool
}

// EndedError says that only `aws login` can help.
type EndedError struct{ reason string }

func (e *EndedError) Error() string { return "the console login " + e.reason }

func (s Session) key() string { return fmt.Sprintf("%x", sha256.Sum256([]byte(s.Name))) }

// Path is the file that holds the session.
func (s Session) Path() string { return filepath.Join(s.Folder, s.key()+".json") }

// Retrieve returns the stored credentials, renewed if need be.
func (s Session) Retrieve(ctx context.Context) (aws.Credentials, error) {
	stored, err := s.load()
	if err != nil || s.Acceptable(stored.credentials()) {
		return stored.credentials(), err
	}
	renewed, err := s.renew(ctx)
	if err != nil && !stored.credentials().Expired() && s.Acceptable(withoutExpiry(stored.credentials())) {
		return stored.credentials(), nil // They are good for their last moments.
	}
	return renewed.credentials(), err
}

func withoutExpiry(credentials aws.Credentials) aws.Credentials {
	credentials.CanExpire = false
	return credentials
}

// renew spends the refresh token only if its successor can be stored.
func (s Session) renew(ctx context.Context) (token, error) {
	if err := statedir.CheckWritable(s.Folder); err != nil {
		return token{}, s.cannotStore(err)
	}
	isFresh := func(stored token) bool { return s.Acceptable(stored.credentials()) }
	refresh := func(stored token) (token, error) { return s.refresh(ctx, stored) }
	return statedir.Renew(ctx, statedir.Dir(s.Folder), s.key(), s.load, isFresh, refresh)
}

func (s Session) refresh(ctx context.Context, stored token) (token, error) {
	proof, err := signProofs(stored.DPoPKey)
	if err != nil {
		return token{}, &EndedError{"has a damaged key in " + s.Path()}
	}

	var failures []error
	regions := s.regionsOf(stored)
	for _, region := range regions {
		issued, err := signin.NewFromConfig(s.Config).CreateOAuth2Token(ctx, &signin.CreateOAuth2TokenInput{
			TokenInput: &types.CreateOAuth2TokenRequestBody{
				GrantType:    aws.String("refresh_token"),
				ClientId:     &stored.ClientID,
				RefreshToken: &stored.RefreshToken,
			},
		}, signin.WithAPIOptions(proof), func(o *signin.Options) { o.Region = region })
		if err == nil {
			return s.save(stored, issued.TokenOutput, region)
		}
		failures = append(failures, err) // How a region answers for another's session is unknown.
	}
	return token{}, explain(failures, regions)
}

// regionsOf returns the regions to try in turn.
func (s Session) regionsOf(stored token) (regions []string) {
	if stored.SignInRegion != "" {
		return []string{stored.SignInRegion}
	}
	for _, region := range append([]string{stored.issuersRegion()}, s.Regions...) {
		if region != "" && !slices.Contains(regions, region) {
			regions = append(regions, region)
		}
	}
	return regions
}

// explain returns the first error other than "this region does not know the session".
func explain(failures []error, regions []string) error {
	for _, err := range failures {
		if awsapi.RefusalCode(err) == "" {
			return err
		}
		denial, ok := errors.AsType[*types.AccessDeniedException](err)
		if !ok {
			continue
		}
		switch denial.Error_ {
		case types.OAuth2ErrorCodeTokenExpired:
			return &EndedError{"has expired"}
		case types.OAuth2ErrorCodeUserCredentialsChanged:
			return &EndedError{"has ended, since the password was changed"}
		case types.OAuth2ErrorCodeInsufficientPermissions:
			return &EndedError{"cannot be renewed until IAM allows you signin:CreateOAuth2Token"}
		}
	}
	return &EndedError{"has ended, or was made in a region other than " + strings.Join(regions, " and ")}
}

func (s Session) cannotStore(err error) error {
	return &hint.Error{
		Problem: fmt.Sprintf("the console login needs renewing, but cannot be stored in %s: %v",
			s.Folder, cmp.Or(errors.Unwrap(err), err)),
		Hint: "Make that folder writable. If it is mounted from another machine, run `aws login` there.",
	}
}
