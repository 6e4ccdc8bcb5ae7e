// Package ssologin signs in to IAM Identity Center, and keeps the login where the AWS CLI does.
package ssologin

import (
	"cmp"
	"crypto/sha1"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ssooidc"

	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
)

// A Portal is a place to sign in. All profiles that name it share one login.
type Portal struct {
	Session  string // the sso-session's name, or empty for a profile with its own sso_start_url
	StartURL string
	Scopes   []string
	Config   aws.Config // for the portal's own region
	Folder   string     // ~/.aws/sso
}

// Name is what the user knows the portal by.
func (p Portal) Name() string { return cmp.Or(p.Session, p.StartURL) }

// key is the AWS CLI's name for the portal's login.
func (p Portal) key() string { return fmt.Sprintf("%x", sha1.Sum([]byte(p.Name()))) }

// TokenPath is the file that holds the login.
func (p Portal) TokenPath() string { return filepath.Join(p.Folder, "cache", p.key()+".json") }

// own holds our locks and records. It is beside the cache, so that all who share a login share
// its locks, and not in it, where scripts expect the newest file to be a token.
func (p Portal) own() statedir.Dir { return statedir.Dir(filepath.Join(p.Folder, "ssm-proxy")) }

func (p Portal) client() *ssooidc.Client { return ssooidc.NewFromConfig(p.Config) }

// CheckWritable fails if a login could not be stored.
func (p Portal) CheckWritable() error {
	if !filepath.IsAbs(p.Folder) {
		return &hint.Error{Problem: "there is no home folder to store the SSO login in", Hint: "Set HOME."}
	}
	if err := statedir.CheckWritable(filepath.Dir(p.TokenPath())); err != nil {
		return p.cannotStore(err)
	}
	return nil
}

func (p Portal) cannotStore(err error) error {
	return &hint.Error{
		Problem: fmt.Sprintf("a new login cannot be stored in %s: %v",
			filepath.Dir(p.TokenPath()), cmp.Or(errors.Unwrap(err), err)),
		Hint: "Make that folder writable. If it is mounted from another machine, sign in there.",
	}
}
