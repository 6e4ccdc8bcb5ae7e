package resolve

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/ecs"
	"github.com/aws/smithy-go/middleware"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

func findGroup(t *testing.T, settings aws.Config, name string) (*Group, error) {
	return Groups{awsapi.Fixed(settings)}.Find(t.Context(), target.Scope{}, name)
}

func findContainers(t *testing.T, settings aws.Config, name string) ([]target.Target, error) {
	return Containers{awsapi.Fixed(settings)}.Matches(t.Context(), target.Query{Name: name, WithContainers: true})
}

// lookupsByService each begin with a call to their service.
var lookupsByService = map[string]func(*testing.T, aws.Config) error{
	"autoscaling": func(t *testing.T, settings aws.Config) error {
		_, err := findGroup(t, settings, "web")
		return err
	},
	"ecs": func(t *testing.T, settings aws.Config) error {
		_, err := findContainers(t, settings, "ecs:shop/api")
		return err
	},
	"rds": func(t *testing.T, settings aws.Config) error {
		_, err := FindDatabase(t.Context(), awsapi.Fixed(settings), target.Scope{}, "orders/reader")
		return err
	},
}

// Renewal of rejected credentials, and the time limit of `list --all`, are such middleware.
func TestEveryServiceRunsTheConfigsMiddleware(t *testing.T) {
	errSeen := errors.New("the middleware ran")
	settings := aws.Config{Region: "eu-west-1", HTTPClient: &hostRecorder{}}
	settings.APIOptions = append(settings.APIOptions, func(*middleware.Stack) error { return errSeen })
	for service, lookUp := range lookupsByService {
		if err := lookUp(t, settings); !errors.Is(err, errSeen) {
			t.Errorf("%s: got %v", service, err)
		}
	}
}

// A hostRecorder notes the host of a request, and sends nothing.
type hostRecorder struct{ host string }

func (r *hostRecorder) Do(request *http.Request) (*http.Response, error) {
	r.host = request.URL.Host
	return &http.Response{StatusCode: http.StatusForbidden, Body: http.NoBody}, nil
}

func hostOf(t *testing.T, service string, settings aws.Config) string {
	var recorder hostRecorder
	settings.HTTPClient = &recorder
	_ = lookupsByService[service](t, settings)
	return recorder.host
}

func TestEndpointsOfEachPartition(t *testing.T) {
	t.Setenv("AWS_ENDPOINT_URL", "")
	fips := config.EnvConfig{UseFIPSEndpoint: aws.FIPSEndpointStateEnabled}
	dualStack := config.EnvConfig{UseDualStackEndpoint: aws.DualStackEndpointStateEnabled}
	for _, c := range []struct {
		service, region string
		env             config.EnvConfig
		want            string
	}{
		{"autoscaling", "eu-west-1", config.EnvConfig{}, "autoscaling.eu-west-1.amazonaws.com"},
		{"rds", "cn-north-1", config.EnvConfig{}, "rds.cn-north-1.amazonaws.com.cn"},
		{"ecs", "eusc-de-east-1", config.EnvConfig{}, "ecs.eusc-de-east-1.amazonaws.eu"},
		{"rds", "us-east-1", fips, "rds-fips.us-east-1.amazonaws.com"},
		{"rds", "us-gov-west-1", fips, "rds.us-gov-west-1.amazonaws.com"},
		{"ecs", "us-gov-west-1", fips, "ecs-fips.us-gov-west-1.amazonaws.com"},
		{"ecs", "us-east-1", dualStack, "ecs.us-east-1.api.aws"},
		{"ecs", "", config.EnvConfig{}, ""},
		{"ecs", "eu west", config.EnvConfig{}, ""},
		{"ecs", "example.test/", config.EnvConfig{}, ""},
	} {
		if got := hostOf(t, c.service, aws.Config{Region: c.region, ConfigSources: []any{c.env}}); got != c.want {
			t.Errorf("%s in %q: got %q, want %q", c.service, c.region, got, c.want)
		}
	}
}

func TestConfiguredEndpointsRankAsInTheSDK(t *testing.T) {
	var profile config.SharedConfig
	profile.Services.ServiceValues = map[string]map[string]string{"auto_scaling": {"endpoint_url": "http://profile"}}
	settings := aws.Config{
		Region: "eu-west-1", BaseEndpoint: new("http://general"), ConfigSources: []any{config.EnvConfig{}, profile},
	}
	expect := func(service, want string) {
		t.Helper()
		if got := hostOf(t, service, settings); got != want {
			t.Errorf("%s: got %s, want %s", service, got, want)
		}
	}
	t.Setenv("AWS_ENDPOINT_URL", "")
	_ = os.Unsetenv("AWS_ENDPOINT_URL")
	expect("autoscaling", "profile")
	expect("rds", "general")
	t.Setenv("AWS_ENDPOINT_URL", "http://general")
	expect("autoscaling", "general")
	t.Setenv("AWS_ENDPOINT_URL_AUTO_SCALING", "http://own/")
	expect("autoscaling", "own")
}

func TestTransientFaultsAreRetriedAndDenialsAreNot(t *testing.T) {
	t.Parallel()
	box := sandbox.NewWithoutSSHD(t, sandbox.Options{Instances: []sandbox.InstanceSpec{{Group: "a&b=c é"}}})
	for _, fault := range []sandbox.Fault{{Code: "Throttling", Times: 1}, {Code: "Unwell", Status: 503, Times: 1}} {
		box.Inject(sandbox.DescribeAutoScalingGroups, fault)
		if group, err := findGroup(t, box.AWSConfig(), "a&b=c é"); err != nil || group == nil {
			t.Errorf("after %s: got %v, %v", fault.Code, group, err)
		}
	}
	box.Deny("ecs:ListTasks")
	_, err := findContainers(t, box.AWSConfig(), "ecs:shop/api")
	explained := awsapi.Explain(err)
	if !errors.Is(explained, awsapi.ErrDenied) || !strings.Contains(explained.Hint, "ecs:ListTasks") {
		t.Errorf("got %+v", explained)
	}
	if calls := box.Calls(sandbox.ListTasks); len(calls) != 1 {
		t.Errorf("a denied call was made %d times", len(calls))
	}
}

func TestTasksArePagedAndBatched(t *testing.T) {
	t.Parallel()
	const count = 2*maxTasksDescribed + 1
	box := sandbox.NewWithoutSSHD(t, sandbox.Options{})
	for range count {
		box.Instances()[0].AddTask(sandbox.TaskSpec{Cluster: "shop", Service: "api"})
	}
	name := containerName{cluster: "shop", owner: "api"}
	if tasks, err := name.tasks(t.Context(), ecs.NewFromConfig(box.AWSConfig())); err != nil || len(tasks) != count {
		t.Errorf("got %d tasks, %v", len(tasks), err)
	}
}

// A captive portal's page must not pass for an answer that there is no such group.
func TestRepliesThatAreNotFromAWS(t *testing.T) {
	t.Parallel()
	settings := sandbox.NewWithoutSSHD(t, sandbox.Options{}).AWSConfig()
	for status, want := range map[int]string{200: "cannot be read", 403: "HTTP 403"} {
		t.Run(fmt.Sprint(status), func(t *testing.T) {
			portal := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.WriteHeader(status)
				_, _ = io.WriteString(w, "<html>Please sign in</html>")
			}))
			defer portal.Close()
			settings.BaseEndpoint = &portal.URL
			settings.HTTPClient = portal.Client()
			for _, lookUp := range lookupsByService {
				if err := lookUp(t, settings); err == nil || !strings.Contains(awsapi.Explain(err).Problem, want) {
					t.Errorf("got %v", err)
				}
			}
		})
	}
}

func TestRepliesThatLeaveSomethingOutAreErrors(t *testing.T) {
	t.Parallel()
	settings := sandbox.NewWithoutSSHD(t, sandbox.Options{}).AWSConfig()
	group := func() (any, error) { return findGroup(t, settings, "web") }
	list := func() (any, error) { return findContainers(t, settings, "ecs:shop/api") }
	describe := func() (any, error) { return findContainers(t, settings, "ecs:shop/"+strings.Repeat("a", 32)) }
	for reply, call := range map[string]func() (any, error){
		"<DescribeAutoScalingGroupsResponse/>":   group,
		"{}":                                     list,
		`{"taskArns":["a"],"nextToken":"again"}`: list,
		`{"tasks":[],"failures":[{"arn":"a","reason":"UNWELL"}]}`: describe,
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, reply)
		}))
		settings.BaseEndpoint, settings.HTTPClient = &server.URL, server.Client()
		if got, err := call(); !isFailure(err) {
			t.Errorf("%s gives %v, %v", reply, got, err)
		}
		server.Close()
	}
}
