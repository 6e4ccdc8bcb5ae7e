package awsconfig

import (
	"context"
	"encoding/json"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/aws/ssologin"
	"github.com/ssm-proxy/ssm-proxy/internal/bounded"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
)

// sharing says which other processes may use a source's temporary credentials.
type sharing int

const (
	notShared sharing = iota
	// whileWaiting is for a helper, which may pick its account by anything, such as a
	// file. Its answer goes only to those who were waiting for it, in the same folder and environment.
	whileWaiting
	// untilExpiry is for sources whose settings fix the account.
	untilExpiry
)

// cachedCredentials is a profile's file in the cache.
type cachedCredentials struct {
	Source          string    `json:"source"` // a digest of all that selects the identity
	AccessKeyID     string    `json:"access_key_id"`
	SecretAccessKey string    `json:"secret_access_key"`
	SessionToken    string    `json:"session_token"`
	Expires         time.Time `json:"expires"`
	Fetched         time.Time `json:"fetched"`
	SessionName     string    `json:"session_name,omitempty"` // if it was of our choosing
}

func (s source) digest() string {
	if s.sharing != whileWaiting {
		return statedir.Name(s.identity...)
	}
	folder, _ := os.Getwd()
	environment := slices.DeleteFunc(os.Environ(), func(setting string) bool {
		name, _, _ := strings.Cut(setting, "=")
		return slices.Contains(shellsOwnVariables, name)
	})
	slices.Sort(environment)
	return statedir.Name(slices.Concat(s.identity, []string{folder}, environment)...)
}

// shellsOwnVariables differ between ssh's children, as only some start through a shell.
var shellsOwnVariables = []string{"_", "SHLVL", "PWD", "OLDPWD"}

// fetch gets credentials from the cache, or else from their source.
func (c *credentials) fetch(ctx context.Context, from source) (aws.Credentials, error) {
	if from.sharing == notShared {
		return from.provider.Retrieve(ctx)
	}
	if from.sessionName != "" && from.sessionName == c.options.SessionName {
		if borrowed, ok := c.fromCLICache(from); ok {
			return borrowed, nil
		}
	}
	if from.borrowsName {
		return from.provider.Retrieve(ctx) // the name is of no use to any other process
	}
	name := statedir.Name(c.options.ProfileName()) + ".json"
	digest := from.digest()
	began := time.Now()
	fits := func(stored cachedCredentials) bool {
		meanwhile := stored.Fetched.After(began) && !stored.Fetched.After(time.Now())
		sameOwner := c.naming.name == "" || c.naming.name == stored.SessionName
		shared := from.sharing == untilExpiry || meanwhile || c.options.ReuseCredentials
		return stored.Source == digest && sameOwner && shared
	}
	if cached, ok := c.fromCache(name, fits); ok {
		return cached, nil
	}
	// Whoever gets here first asks for the code; the others then find the result.
	defer c.cacheDir.Lock(ctx, name)()
	if cached, ok := c.fromCache(name, fits); ok {
		return cached, nil
	}
	fresh, err := from.provider.Retrieve(ctx)
	if err == nil && fresh.CanExpire {
		_ = statedir.Save(c.cacheDir, name, cachedCredentials{
			Source:          digest,
			AccessKeyID:     fresh.AccessKeyID,
			SecretAccessKey: fresh.SecretAccessKey,
			SessionToken:    fresh.SessionToken,
			Expires:         fresh.Expires,
			Fetched:         time.Now(),
			SessionName:     c.naming.name,
		})
	}
	return fresh, err
}

func (c *credentials) fromCache(name string, fits func(cachedCredentials) bool) (aws.Credentials, bool) {
	stored, err := statedir.Load[cachedCredentials](c.cacheDir, name)
	cached := aws.Credentials{
		AccessKeyID: stored.AccessKeyID, SecretAccessKey: stored.SecretAccessKey, SessionToken: stored.SessionToken,
		CanExpire: true, Expires: stored.Expires, Source: "ssm-proxy's cache",
	}
	if err != nil || !fits(stored) || !c.acceptable(cached) {
		return aws.Credentials{}, false
	}
	c.naming.name = stored.SessionName
	return cached, true
}

// fromCLICache finds the credentials with which the AWS CLI started a session for
// its plugin, so that the user is not asked for a second MFA code.
func (c *credentials) fromCLICache(from source) (aws.Credentials, bool) {
	role, err := arn.Parse(from.role)
	if err != nil {
		return aws.Credentials{}, false
	}
	role.Service = "sts"
	role.Resource = path.Join("assumed-role", path.Base(role.Resource), from.sessionName)
	folder := awsFolder("cli/cache")
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		if !strings.HasSuffix(entry.Name(), ".json") {
			continue
		}
		var stored struct {
			AssumedRoleUser struct{ ARN string }
			Credentials     struct{ AccessKeyID, SecretAccessKey, SessionToken, Expiration string }
		}
		content, _ := bounded.ReadFile(filepath.Join(folder, entry.Name()), awsapi.MaxTokenSize)
		if json.Unmarshal(content, &stored) != nil || stored.AssumedRoleUser.ARN != role.String() {
			continue
		}
		expires, _ := ssologin.ParseTime(stored.Credentials.Expiration)
		found := aws.Credentials{
			AccessKeyID: stored.Credentials.AccessKeyID, SecretAccessKey: stored.Credentials.SecretAccessKey,
			SessionToken: stored.Credentials.SessionToken, CanExpire: true, Expires: expires,
			Source: "the AWS CLI's cache",
		}
		if c.acceptable(found) {
			return found, true
		}
	}
	return aws.Credentials{}, false
}

func (c *credentials) acceptable(cached aws.Credentials) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return usable(cached) && !slices.Contains(c.rejected, cached.AccessKeyID)
}
