package sandbox

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/credentials"
)

// Home returns the scratch home folder for clients.
func (s *Sandbox) Home() string { return filepath.Join(s.dir, "home") }

// ConfigFile returns the clients' AWS config file, which starts empty.
func (s *Sandbox) ConfigFile() string { return filepath.Join(s.Home(), ".aws", "config") }

// CredentialsFile returns the clients' AWS credentials file, which starts empty.
func (s *Sandbox) CredentialsFile() string { return filepath.Join(s.Home(), ".aws", "credentials") }

func (s *Sandbox) makeHome() error {
	return errors.Join(
		os.MkdirAll(filepath.Dir(s.ConfigFile()), 0o700),
		os.WriteFile(s.ConfigFile(), nil, 0o600),
		os.WriteFile(s.CredentialsFile(), nil, 0o600),
	)
}

// Env returns the NAME=value settings that point a program at the Sandbox.
func (s *Sandbox) Env() []string {
	settings := []string{
		"AWS_ACCESS_KEY_ID=" + AccessKeyID,
		"AWS_SECRET_ACCESS_KEY=" + SecretAccessKey,
		"AWS_REGION=" + s.opts.Region,
		"AWS_DEFAULT_REGION=" + s.opts.Region,
		"AWS_EC2_METADATA_DISABLED=true",
		// A client that overlooks the endpoint must not reach AWS. The Sandbox
		// refuses it, or with Intercept serves it; and nothing asks a proxy for loopback.
		"HTTPS_PROXY=http://" + s.Addr(),
		"NO_PROXY=127.0.0.1,localhost",
		"AWS_CONFIG_FILE=" + s.ConfigFile(),
		"AWS_SHARED_CREDENTIALS_FILE=" + s.CredentialsFile(),
		"HOME=" + s.Home(),
	}
	if s.opts.RealNames {
		return settings
	}
	return append(settings, "AWS_ENDPOINT_URL="+s.URL())
}

// Environ returns a whole environment for a child: this process's, less every
// variable that Interferes, plus Env.
func (s *Sandbox) Environ() []string {
	inherited := slices.DeleteFunc(os.Environ(), func(setting string) bool {
		name, _, _ := strings.Cut(setting, "=")
		return Interferes(name)
	})
	return append(inherited, s.Env()...)
}

// Interferes reports whether an inherited variable could lead a program away
// from the Sandbox, to the user's real account, keys, state, browser or web proxy.
func Interferes(name string) bool {
	switch strings.ToUpper(name) {
	case "HOME", "SSH_AUTH_SOCK", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY":
		return true
	case "BROWSER", "DISPLAY", "WAYLAND_DISPLAY", "REQUESTS_CA_BUNDLE":
		return true
	}
	return strings.HasPrefix(name, "AWS_") || strings.HasPrefix(name, "SSM_PROXY_") ||
		strings.HasPrefix(name, "XDG_") && strings.HasSuffix(name, "_HOME")
}

// AWSConfig returns the configuration for a client in this process. Its HTTP
// client trusts the private authority, reaches the Sandbox under any host name,
// and keeps no idle connections for a leak check to find.
func (s *Sandbox) AWSConfig() aws.Config {
	return aws.Config{
		Region:       s.opts.Region,
		BaseEndpoint: aws.String(s.URL()),
		Credentials:  credentials.NewStaticCredentialsProvider(AccessKeyID, SecretAccessKey, ""),
		HTTPClient: awshttp.NewBuildableClient().WithTransportOptions(func(t *http.Transport) {
			t.Proxy = nil
			t.DisableKeepAlives = true
			t.TLSClientConfig = &tls.Config{RootCAs: s.roots, MinVersion: tls.VersionTLS12}
			t.DialContext = func(ctx context.Context, network, _ string) (net.Conn, error) {
				return new(net.Dialer).DialContext(ctx, network, s.Addr())
			}
		}),
	}
}
