package awsapi

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"

	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

// The expected hosts follow the endpoint rules in the SDK's packages for these services.
func TestEndpointsOfEachPartition(t *testing.T) {
	t.Setenv("AWS_ENDPOINT_URL", "")
	fips := config.EnvConfig{UseFIPSEndpoint: aws.FIPSEndpointStateEnabled}
	dualStack := config.EnvConfig{UseDualStackEndpoint: aws.DualStackEndpointStateEnabled}
	for _, c := range []struct {
		service service
		region  string
		env     config.EnvConfig
		want    string
	}{
		{autoScaling, "eu-west-1", config.EnvConfig{}, "autoscaling.eu-west-1.amazonaws.com"},
		{rds, "cn-north-1", config.EnvConfig{}, "rds.cn-north-1.amazonaws.com.cn"},
		{ecs, "eusc-de-east-1", config.EnvConfig{}, "ecs.eusc-de-east-1.amazonaws.eu"},
		{rds, "us-east-1", fips, "rds-fips.us-east-1.amazonaws.com"},
		{rds, "us-gov-west-1", fips, "rds.us-gov-west-1.amazonaws.com"},
		{ecs, "us-gov-west-1", fips, "ecs-fips.us-gov-west-1.amazonaws.com"},
		{kms, "us-gov-west-1", fips, "kms-fips.us-gov-west-1.amazonaws.com"},
		{ecs, "us-east-1", dualStack, "ecs.us-east-1.api.aws"},
	} {
		got, err := c.service.endpoint(t.Context(), aws.Config{Region: c.region, ConfigSources: []any{c.env}})
		if err != nil || got != "https://"+c.want+"/" {
			t.Errorf("got %s, %v; want %s", got, err, c.want)
		}
	}
	for _, region := range []string{"", "eu west", "example.test/"} {
		if got, err := ecs.endpoint(t.Context(), aws.Config{Region: region}); err == nil {
			t.Errorf("the region %q gives %s", region, got)
		}
	}
}

func TestConfiguredEndpointsRankAsInTheSDK(t *testing.T) {
	var profile config.SharedConfig
	profile.Services.ServiceValues = map[string]map[string]string{"auto_scaling": {"endpoint_url": "http://profile"}}
	settings := aws.Config{
		Region: "eu-west-1", BaseEndpoint: new("http://general"), ConfigSources: []any{config.EnvConfig{}, profile},
	}
	expect := func(s service, want string) {
		t.Helper()
		if got, err := s.endpoint(t.Context(), settings); err != nil || got != want {
			t.Errorf("%s: got %s, %v; want %s", s.name, got, err, want)
		}
	}
	t.Setenv("AWS_ENDPOINT_URL", "")
	expect(autoScaling, "http://profile/")
	expect(rds, "http://general/")
	t.Setenv("AWS_ENDPOINT_URL", "http://general")
	expect(autoScaling, "http://general/")
	t.Setenv("AWS_ENDPOINT_URL_AUTO_SCALING", "http://own/")
	expect(autoScaling, "http://own/")
}

func TestPassingFaultsAreRetriedAndDenialsAreNot(t *testing.T) {
	t.Parallel()
	box := sandbox.NewWithoutSSHD(t, sandbox.Options{Instances: []sandbox.InstanceSpec{{Group: "a&b=c é"}}})
	client := Client{box.AWSConfig()}
	for _, fault := range []sandbox.Fault{{Code: "Throttling", Times: 1}, {Code: "Unwell", Status: 503, Times: 1}} {
		box.Inject(sandbox.DescribeAutoScalingGroups, fault)
		if group, err := client.DescribeGroup(t.Context(), "a&b=c é"); err != nil || group == nil {
			t.Errorf("after %s: got %v, %v", fault.Code, group, err)
		}
	}
	box.Deny("ecs:ListTasks")
	_, err := client.ListTasks(t.Context(), "shop", "api")
	explained := Explain(err)
	if !errors.Is(explained, ErrDenied) || !strings.Contains(explained.Hint, "ecs:ListTasks") {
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
	client := Client{box.AWSConfig()}
	arns, err := client.ListTasks(t.Context(), "shop", "api")
	if err != nil {
		t.Fatal(err)
	}
	if tasks, err := client.DescribeTasks(t.Context(), "shop", arns); err != nil || len(tasks) != count {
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
			_, groupErr := Client{settings}.DescribeGroup(t.Context(), "web")
			_, tasksErr := Client{settings}.ListTasks(t.Context(), "shop", "api")
			for _, err := range []error{groupErr, tasksErr} {
				if err == nil || !strings.Contains(Explain(err).Problem, want) {
					t.Errorf("got %v", err)
				}
			}
		})
	}
}

func TestRepliesThatLeaveSomethingOutAreErrors(t *testing.T) {
	t.Parallel()
	settings := sandbox.NewWithoutSSHD(t, sandbox.Options{}).AWSConfig()
	group := func(c Client) (any, error) { return c.DescribeGroup(t.Context(), "web") }
	list := func(c Client) (any, error) { return c.ListTasks(t.Context(), "shop", "api") }
	describe := func(c Client) (any, error) { return c.DescribeTasks(t.Context(), "shop", []string{"a"}) }
	for reply, call := range map[string]func(Client) (any, error){
		"<DescribeAutoScalingGroupsResponse/>":   group,
		"{}":                                     list,
		`{"taskArns":["a"],"nextToken":"again"}`: list,
		`{"tasks":[],"failures":[{"arn":"a","reason":"UNWELL"}]}`: describe,
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, reply)
		}))
		settings.BaseEndpoint, settings.HTTPClient = &server.URL, server.Client()
		if got, err := call(Client{settings}); err == nil {
			t.Errorf("%s gives %v", reply, got)
		}
		server.Close()
	}
}
