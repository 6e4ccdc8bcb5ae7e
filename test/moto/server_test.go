// Package moto runs the lookups against moto, a stand-in for AWS that shares no author with the client or the sandbox.
package moto

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/tools"
)

func TestMain(m *testing.M) { rig.Main(m) }

const (
	homeAccount  = "123456789012"
	otherAccount = "222222222222"
	homeRegion   = "us-east-1"
	otherRegion  = "eu-west-1"
)

// The profile "other" gets to its account through moto's STS.
const awsConfig = `[default]
region = ` + homeRegion + `
aws_access_key_id = testing
aws_secret_access_key = testing

[profile other]
region = ` + homeRegion + `
role_arn = arn:aws:iam::` + otherAccount + `:role/engineer
source_profile = default
`

// A place is one region of one of moto's accounts.
type place struct {
	t       *testing.T
	server  *httptest.Server
	account string
	region  string
}

// startMoto starts an empty moto, and points this process and its children at it.
func startMoto(t *testing.T) place {
	program := tools.Need(t, "moto_server")
	isolate(t)
	var log rig.Output
	command := exec.Command(program, "--host", "127.0.0.1", "--port", "0")
	// Loading the catalogue of images for each region would take longer than all the tests.
	command.Env = append(os.Environ(), "MOTO_EC2_LOAD_DEFAULT_AMIS=false")
	command.Stderr = &log
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = command.Process.Kill()
		_ = command.Wait()
	})
	listening := regexp.MustCompile(`http://(127\.0\.0\.1:\d+)\s`)
	rig.Await(t, "moto to listen", func() bool { return listening.MatchString(log.String()) })

	server := httptest.NewServer(withNoAgents(t, listening.FindStringSubmatch(log.String())[1]))
	t.Cleanup(server.Close)
	t.Setenv("AWS_ENDPOINT_URL", server.URL)
	// A client that overlooks the endpoint must not reach AWS.
	t.Setenv("HTTPS_PROXY", server.URL)
	return place{t, server, homeAccount, homeRegion}
}

// withNoAgents passes every call to moto but one, which moto lacks: it says that Systems Manager knows no agent.
func withNoAgents(t *testing.T, address string) http.Handler {
	moto := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: address})
	moto.Transport = &http.Transport{DisableKeepAlives: true}
	moto.ModifyResponse = quoteTaskSizes
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Method == http.MethodConnect:
			t.Errorf("a client asked for %s", r.Host)
			w.WriteHeader(http.StatusForbidden)
		case r.Header.Get("X-Amz-Target") == "AmazonSSM.DescribeInstanceInformation":
			_, _ = io.WriteString(w, `{"InstanceInformationList": []}`)
		default:
			moto.ServeHTTP(w, r)
		}
	})
}

// quoteTaskSizes mends moto's DescribeTasks, which has numbers for two fields that are strings in ECS's model.
// No SDK for a typed language reads that.
func quoteTaskSizes(reply *http.Response) error {
	if !strings.HasSuffix(reply.Request.Header.Get("X-Amz-Target"), ".DescribeTasks") {
		return nil
	}
	body, err := io.ReadAll(reply.Body)
	quoted := regexp.MustCompile(`("(?:cpu|memory)": ?)(\d+)`).ReplaceAllString(string(body), `$1"$2"`)
	_ = reply.Body.Close()
	reply.Body, reply.ContentLength = io.NopCloser(strings.NewReader(quoted)), -1
	reply.Header.Del("Content-Length")
	reply.Header.Del("X-Amz-Crc32")
	return err
}

func isolate(t *testing.T) {
	// The build needs the real home, for Go's caches.
	rig.BinDir(t)
	for _, setting := range os.Environ() {
		if name, _, _ := strings.Cut(setting, "="); sandbox.Interferes(name) {
			t.Setenv(name, "")
			_ = os.Unsetenv(name)
		}
	}
	home := t.TempDir()
	config := filepath.Join(home, "config")
	rig.WriteFile(t, config, awsConfig)
	t.Setenv("HOME", home)
	t.Setenv("AWS_CONFIG_FILE", config)
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
}

func (p place) in(account, region string) place { return place{p.t, p.server, account, region} }

// call takes the parameters as names and values in turn, and returns moto's reply.
func (p place) call(service, action string, parameters ...string) string {
	p.t.Helper()
	form := url.Values{"Action": {action}}
	for i := 0; i < len(parameters); i += 2 {
		form.Set(parameters[i], parameters[i+1])
	}
	return p.post("/", service, form.Encode(), http.Header{"Content-Type": {"application/x-www-form-urlencoded"}})
}

func (p place) callECS(action, input string) string {
	p.t.Helper()
	return p.post("/", "ecs", input, http.Header{
		"Content-Type": {"application/x-amz-json-1.1"},
		"X-Amz-Target": {"AmazonEC2ContainerServiceV20141113." + action},
	})
}

// post needs no real signature, since moto reads only its scope.
func (p place) post(path, service, body string, header http.Header) string {
	p.t.Helper()
	request, err := http.NewRequest(http.MethodPost, p.server.URL+path, strings.NewReader(body))
	if err != nil {
		p.t.Fatal(err)
	}
	request.Header = header
	header.Set("X-Moto-Account-Id", p.account)
	header.Set("Authorization",
		fmt.Sprintf("AWS4-HMAC-SHA256 Credential=testing/20260101/%s/%s/aws4_request, Signature=0", p.region, service))
	response, err := p.server.Client().Do(request)
	if err != nil {
		p.t.Fatal(err)
	}
	defer func() { _ = response.Body.Close() }()
	reply, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode >= http.StatusMultipleChoices {
		p.t.Fatalf("%s: %v: %.500s", body, cmp.Or(err, fmt.Errorf("status %d", response.StatusCode)), reply)
	}
	return string(reply)
}

// values returns the text of each XML element that has the name.
func values(reply, element string) []string {
	var all []string
	for _, match := range regexp.MustCompile(`<`+element+`>([^<]*)<`).FindAllStringSubmatch(reply, -1) {
		all = append(all, match[1])
	}
	return all
}

type instance struct{ id, ip, dns string }

// launch takes tags as KEY=VALUE.
func (p place) launch(tags ...string) instance {
	p.t.Helper()
	parameters := []string{"ImageId", "ami-12345678", "MinCount", "1", "MaxCount", "1"}
	parameters = append(parameters, "TagSpecification.1.ResourceType", "instance")
	for i, tag := range tags {
		key, value, _ := strings.Cut(tag, "=")
		prefix := fmt.Sprintf("TagSpecification.1.Tag.%d.", i+1)
		parameters = append(parameters, prefix+"Key", key, prefix+"Value", value)
	}
	reply := p.call("ec2", "RunInstances", parameters...)
	return instance{
		id:  values(reply, "instanceId")[0],
		ip:  values(reply, "privateIpAddress")[0],
		dns: values(reply, "privateDnsName")[0],
	}
}
