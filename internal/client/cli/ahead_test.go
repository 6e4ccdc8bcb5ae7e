package cli

import (
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"

	"github.com/ssm-proxy/ssm-proxy/internal/client/settings"
	"github.com/ssm-proxy/ssm-proxy/internal/login/keys"
)

func TestOnlyHostsThatTheSettingsImplyAreOpenedAhead(t *testing.T) {
	const (
		id       = "i-0123456789abcdef0"
		ec2      = "ec2.us-east-1.amazonaws.com "
		sessions = "ssm.us-east-1.amazonaws.com ssmmessages.us-east-1.amazonaws.com "
		push     = "ec2-instance-connect.us-east-1.amazonaws.com "
	)
	east := aws.Config{Region: "us-east-1"}
	with := func(shared config.SharedConfig) aws.Config {
		return aws.Config{Region: "us-east-1", ConfigSources: []any{shared}}
	}
	ownSSM := config.SharedConfig{}
	ownSSM.Services.ServiceValues = map[string]map[string]string{"ssm": {"endpoint_url": "https://ssm.corp.test"}}
	pushing := settings.Options{KeyDelivery: keys.ByInstanceConnect}

	for _, c := range []struct {
		what    string
		options settings.Options
		config  aws.Config
		name    string
		want    string
	}{
		{"an id", pushing, east, id, sessions + push},
		{"a name", pushing, east, "web", ec2 + sessions + push},
		{"a node", pushing, east, "mi-0123456789abcdef0", sessions},
		{"auto", settings.Options{KeyDelivery: keys.Auto}, east, id, ec2 + sessions + push},
		{"Run Command", settings.Options{KeyDelivery: keys.ByRunCommand}, east, id, sessions},
		{"no region", pushing, aws.Config{}, id, ""},
		{"a bad region", pushing, aws.Config{Region: "corp.test/"}, id, ""},
		{"China", settings.Options{}, aws.Config{Region: "cn-north-1"}, id,
			"ssm.cn-north-1.amazonaws.com.cn ssmmessages.cn-north-1.amazonaws.com.cn "},
		{"FIPS", settings.Options{}, with(config.SharedConfig{UseFIPSEndpoint: aws.FIPSEndpointStateEnabled}), id,
			"ssm-fips.us-east-1.amazonaws.com "},
		{"dual-stack", settings.Options{},
			with(config.SharedConfig{UseDualStackEndpoint: aws.DualStackEndpointStateEnabled}), id,
			"ssm.us-east-1.api.aws "},
		{"one endpoint for all", pushing, aws.Config{Region: "us-east-1", BaseEndpoint: new("https://ssm.test")}, id,
			"ssm.test ssm.test "},
		{"SSM's own endpoint", pushing, with(ownSSM), id, "ssm.corp.test " + push},
		{"a messages host", settings.Options{MessagesEndpoint: "vpce.test"}, with(ownSSM), id, "ssm.corp.test vpce.test "},
		{"a messages URL", settings.Options{MessagesEndpoint: "wss://vpce.test:8443"}, with(ownSSM), id,
			"ssm.corp.test vpce.test:8443 "},
		{"a refused messages URL", settings.Options{MessagesEndpoint: "wss://me@vpce.test"},
			with(ownSSM), id, "ssm.corp.test "},
	} {
		var got strings.Builder
		for _, endpoint := range endpointsAhead(t.Context(), c.options, c.config, c.name, true) {
			if endpoint.Scheme == "https" {
				got.WriteString(endpoint.Host + " ")
			}
		}
		if got.String() != c.want {
			t.Errorf("%s: got %q, want %q", c.what, got.String(), c.want)
		}
	}
}
