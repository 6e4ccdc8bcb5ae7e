package awsconfig

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ssm"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

func failsWith(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(awsapi.Explain(err).Problem, want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func TestAProfilesSettingsReachTheClients(t *testing.T) {
	w := newWorld(t)
	w.write(".aws/config", "[profile 'a b']\nregion = eu-west-1 # Dublin\nuse_fips_endpoint = True\n"+
		"use_dualstack_endpoint = true\nendpoint_url = http://127.0.0.1:1\nservices = my vpc\n"+
		"[services 'my vpc']\nssm =\n  endpoint_url = http://127.0.0.1:2\n")
	enter(t, w.environment("AWS_REGION", "AWS_DEFAULT_REGION", "AWS_ENDPOINT_URL"))
	config := w.load(Options{Profile: "a b"})
	forSSM := ssm.NewFromConfig(config).Options()
	forEC2 := ec2.NewFromConfig(config).Options()
	if forSSM.Region != "eu-west-1" || forSSM.EndpointOptions.UseFIPSEndpoint != aws.FIPSEndpointStateEnabled ||
		forSSM.EndpointOptions.UseDualStackEndpoint != aws.DualStackEndpointStateEnabled {
		t.Errorf("region %q, endpoint options %+v", forSSM.Region, forSSM.EndpointOptions)
	}
	got := aws.ToString(forSSM.BaseEndpoint) + " " + aws.ToString(forEC2.BaseEndpoint)
	if got != "http://127.0.0.1:2 http://127.0.0.1:1" {
		t.Errorf("the endpoints are %s", got)
	}
	t.Setenv("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "true")
	if got := ssm.NewFromConfig(w.load(Options{Profile: "a b"})).Options().BaseEndpoint; got != nil {
		t.Errorf("%s was not ignored", *got)
	}
}

func TestAFileFromPowerShell(t *testing.T) {
	w := newWorld(t)
	wide := "\xff\xfe" + strings.Join(strings.Split(w.expand("[default]\r\n{ann}\r\n"), ""), "\x00") + "\x00"
	w.use(wide)
	isCalled(t, w.load(Options{}), "ann")
}

func TestAContainersTokenGoesOnlyToSafeHosts(t *testing.T) {
	for endpoint, want := range map[string]bool{
		"http://127.0.0.1:1/x": true, "http://[::1]/": true, "https://a.test/": true,
		"http://a.test/": false, "http://localhost.a.test/": false, "::": false,
	} {
		if safeForCredentials(endpoint) != want {
			t.Errorf("%s: want %v", endpoint, want)
		}
	}
}

func TestAFailingHelperIsExplained(t *testing.T) {
	w := newWorld(t)
	for command, want := range map[string]string{
		"{home}/chatty": "printed something other than credentials",
		"false":         "failed with exit status 1",
	} {
		w.use(running(command))
		_, err := whoAmI(t, w.load(Options{}))
		failsWith(t, err, want)
		if err != nil && strings.Contains(err.Error(), w.expand("{ann.secret}")) {
			t.Errorf("the secret is in %v", err)
		}
	}
}

func TestAReplyWithoutEndIsRefused(t *testing.T) {
	w := newWorld(t)
	var calls atomic.Int32
	endless := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, _ *http.Request) {
		calls.Add(1)
		_, _ = io.WriteString(out, `{"Status":"`)
		chunk := []byte(strings.Repeat("x", 1<<20))
		for range 128 {
			if _, err := out.Write(chunk); err != nil {
				return
			}
		}
	}))
	defer endless.Close()

	refused := func(config aws.Config) {
		input := &ssm.GetConnectionStatusInput{Target: new("i")}
		_, err := ssm.NewFromConfig(config).GetConnectionStatus(t.Context(), input)
		failsWith(t, err, "larger than 64 MiB")
	}
	w.use("[default]\n{ann}", "AWS_ENDPOINT_URL_SSM="+endless.URL)
	refused(w.load(Options{}))
	refused(assumeRole(w.load(Options{}), sandbox.RoleARN, "", "gateway"))
	w.use(roleFromBase+"role_session_name = me\n"+annAsBase, "AWS_ENDPOINT_URL_STS="+endless.URL)
	refused(w.load(Options{}))
	if calls.Load() != 3 {
		t.Errorf("%d calls", calls.Load())
	}
}
