package bench

import (
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/resolve"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

// meter counts the bytes of replies.
type meter struct {
	aws.HTTPClient
	bytes atomic.Int64
}

func (m *meter) Write(p []byte) (int, error) {
	m.bytes.Add(int64(len(p)))
	return len(p), nil
}

func (m *meter) Do(request *http.Request) (*http.Response, error) {
	response, err := m.HTTPClient.Do(request)
	if err == nil {
		response.Body = struct {
			io.Reader
			io.Closer
		}{io.TeeReader(response.Body, m), response.Body}
	}
	return response, err
}

// BenchmarkLookup finds one instance among 5,000 that all have the same keys, and values of the same shape.
func BenchmarkLookup(b *testing.B) {
	specs := make([]sandbox.InstanceSpec, 5000)
	for i := range specs {
		role := string(rune('a' + i%20))
		specs[i] = sandbox.InstanceSpec{Name: "worker", Tags: map[string]string{"Env": "prod", "Role": role}}
	}
	specs[4000] = sandbox.InstanceSpec{Name: "Search", Tags: map[string]string{"Env": "prod", "Role": "X"}}
	box := sandbox.NewWithoutSSHD(b, sandbox.Options{Instances: specs, RTT: roundTrip})
	config := box.AWSConfig()
	replies := &meter{HTTPClient: config.HTTPClient}
	if config.HTTPClient == nil {
		replies.HTTPClient = http.DefaultClient
	}
	config.HTTPClient = replies
	directory := resolve.Instances{Configs: awsapi.Fixed(config)}

	// A tag that every instance has shows what fetching the fleet costs.
	start := time.Now()
	fleet, err := directory.Matches(b.Context(), target.Query{Name: "env=prod"})
	if err != nil || len(fleet) != len(specs) {
		b.Fatal(len(fleet), err)
	}
	fleetSeconds := time.Since(start).Seconds()
	fleetBytes := replies.bytes.Swap(0)
	for _, name := range []string{"role=x", "env=prod,role=x", "search"} {
		start := time.Now()
		found, err := directory.Matches(b.Context(), target.Query{Name: name})
		if err != nil || len(found) != 1 || found[0].Name != "Search" {
			b.Fatal(found, err)
		}
		compare(fmt.Sprintf("lookup of %s, time", name), "s", time.Since(start).Seconds(), fleetSeconds, "none")
		fetched := float64(replies.bytes.Swap(0))
		compare(fmt.Sprintf("lookup of %s, fetched", name), "kB", fetched/1000, float64(fleetBytes)/1000, "under 0.01")
	}
}
