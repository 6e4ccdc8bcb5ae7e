package awsconfig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
	"github.com/aws/aws-sdk-go-v2/credentials/endpointcreds"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/aws/netdial"
	"github.com/ssm-proxy/ssm-proxy/internal/bounded"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
)

// ambient finds the credentials that belong to no profile.
func (r *resolver) ambient(withEnvironment bool) (source, error) {
	if found, err := ec2ToolsKeys(); !errors.Is(err, errNoSource) {
		return found, err
	}
	if found, err := botoKeys(); !errors.Is(err, errNoSource) {
		return found, err
	}
	if withEnvironment {
		// These are the old spellings, such as AWS_ACCESS_KEY, which only the SDKs know.
		if found, err := environmentKeys(); err == nil {
			return found, nil
		}
	}
	if found, err := r.containerRole(); !errors.Is(err, errNoSource) {
		return found, err
	}
	return r.instanceRole(), nil
}

// ec2ToolsKeys reads the file of the first EC2 command-line tools, which has no sections.
func ec2ToolsKeys() (source, error) {
	path := expandPath(os.Getenv("AWS_CREDENTIAL_FILE"))
	if path == "" {
		return source{}, errNoSource
	}
	content, err := bounded.ReadFile(path, awsapi.MaxTokenSize)
	if err != nil {
		return source{}, fmt.Errorf("AWS_CREDENTIAL_FILE: %w", err)
	}
	s := parseSettings(string(content))
	if s["AWSAccessKeyId"] == "" {
		return source{}, errNoSource
	}
	return keys("the keys in "+path, s["AWSAccessKeyId"], s["AWSSecretKey"], "")
}

func botoKeys() (source, error) {
	paths := []string{"/etc/boto.cfg", "~/.boto"}
	if path, set := os.LookupEnv("BOTO_CONFIG"); set {
		paths = []string{path}
	}
	for _, path := range paths {
		sections, err := readSections(expandPath(path))
		if err != nil {
			return source{}, err
		}
		for _, s := range sections {
			if id := s.settings.word("aws_access_key_id"); s.header == "Credentials" && id != "" {
				return keys("the keys in "+path, id, s.settings.word("aws_secret_access_key"), "")
			}
		}
	}
	return source{}, errNoSource
}

// containerHosts are where ECS and EKS serve credentials over plain HTTP.
var containerHosts = []string{"169.254.170.2", "169.254.170.23", netdial.EKSHostIPv6, "localhost"}

func (r *resolver) containerRole() (source, error) {
	endpoint := os.Getenv("AWS_CONTAINER_CREDENTIALS_FULL_URI")
	if path := os.Getenv("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"); path != "" {
		endpoint = "http://169.254.170.2" + path
	}
	if endpoint == "" {
		return source{}, errNoSource
	}
	if !safeForCredentials(endpoint) {
		return source{}, errors.New(
			"AWS_CONTAINER_CREDENTIALS_FULL_URI must use https, or name a loopback, ECS or EKS host")
	}
	provider := endpointcreds.New(endpoint, func(o *endpointcreds.Options) {
		o.HTTPClient = r.config.HTTPClient
		o.APIOptions = r.config.APIOptions
		o.AuthorizationToken = os.Getenv("AWS_CONTAINER_AUTHORIZATION_TOKEN")
		if path := os.Getenv("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"); path != "" {
			o.AuthorizationTokenProvider = endpointcreds.TokenProviderFunc(func() (string, error) {
				token, err := bounded.ReadFile(path, awsapi.MaxTokenSize)
				return strings.TrimSpace(string(token)), err
			})
		}
	})
	return source{provider: provider, description: "the container's role", identity: []string{endpoint}}, nil
}

func safeForCredentials(endpoint string) bool {
	u, err := url.Parse(endpoint)
	if err != nil {
		return false
	}
	address, _ := netip.ParseAddr(u.Hostname())
	return u.Scheme == "https" || address.IsLoopback() || slices.Contains(containerHosts, u.Hostname())
}

// ErrNoCredentials means that no source has any, down to the last, which is the instance's role.
var ErrNoCredentials = errors.New("no AWS credentials were found")

// noCredentials names a few profiles that have some, since people with many often have no default one.
func (f *files) noCredentials() error {
	const mostShown = 3
	var names []string
	for _, summary := range f.summaries() {
		if summary.HasCredentials && len(names) < mostShown {
			names = append(names, quoteForShell(summary.Name))
		}
	}
	fix := "Add a profile to ~/.aws/config, by hand or with `aws configure`, and name it in AWS_PROFILE."
	if len(names) > 0 {
		fix = "Choose a profile with --profile or AWS_PROFILE, such as " + strings.Join(names, " or ") + "."
	}
	return &hint.Error{Problem: ErrNoCredentials.Error(), Hint: fix, Err: ErrNoCredentials}
}

func (r *resolver) instanceRole() source {
	config := r.config.Copy()
	config.Retryer = nil
	client := imds.NewFromConfig(config, r.selected.metadataOptions)
	provider := ec2rolecreds.New(func(o *ec2rolecreds.Options) { o.Client = client })
	explained := aws.CredentialsProviderFunc(func(ctx context.Context) (aws.Credentials, error) {
		fetched, err := provider.Retrieve(ctx)
		// The SDK has no error type for this.
		if err != nil && strings.Contains(err.Error(), "no EC2 IMDS role found") {
			err = r.files.noCredentials()
		}
		return fetched, err
	})
	return source{
		provider:    explained,
		description: "the instance's role",
		identity:    []string{cmp.Or(r.selected.text("ec2_metadata_service_endpoint"), "instance")},
	}
}

// newMetadataClient is a variable so that tests can keep it from the real service.
var newMetadataClient = awshttp.NewBuildableClient

// metadataOptions leaves the SDK's client to give up quickly, as it must outside EC2, unless the user allows longer.
func (p profile) metadataOptions(o *imds.Options) {
	// From a proxy's side, the metadata service is another machine's.
	direct := newMetadataClient().WithTransportOptions(func(t *http.Transport) { t.Proxy = nil })
	o.HTTPClient = direct
	if seconds := p.count("metadata_service_timeout"); seconds > 0 {
		o.HTTPClient = direct.WithTimeout(time.Duration(seconds) * time.Second).Freeze()
		o.DisableDefaultTimeout = true
	}
	if attempts := p.count("metadata_service_num_attempts"); attempts > retry.DefaultMaxAttempts {
		o.Retryer = retry.AddWithMaxAttempts(retry.NewStandard(), attempts)
		o.DisableDefaultTimeout = true
	}
}
