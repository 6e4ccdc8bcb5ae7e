//go:build aws

package aws

import (
	"fmt"
	"net/http"
	"os"
	"testing"
	"time"

	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"

	"github.com/ssm-proxy/ssm-proxy/test/aws/probe"
)

// longestWatch fits in the Makefile's time limit.
const longestWatch = 75 * time.Minute

// TestAssumptions comes last by its file's name, so that its table ends the output. No outcome is a
// failure: the table says where an assumption is wrong.
func TestAssumptions(t *testing.T) {
	user, instanceID := target(t)
	// An idle connection would fail the check for leaked goroutines.
	client := config.WithHTTPClient(awshttp.NewBuildableClient().WithTransportOptions(func(transport *http.Transport) {
		transport.DisableKeepAlives = true
	}))
	cfg, err := config.LoadDefaultConfig(t.Context(), client)
	check(t, err)
	instance := probe.Instance(cfg, user, instanceID)
	if profile := os.Getenv("SSM_PROXY_TEST_OTHER_PROFILE"); profile != "" {
		other, err := config.LoadDefaultConfig(t.Context(), client, config.WithSharedConfigProfile(profile))
		check(t, err)
		instance.Stranger = other.Credentials
	}
	if watch := os.Getenv("SSM_PROXY_TEST_WATCH"); watch != "" {
		instance.Watch, err = time.ParseDuration(watch)
		if err != nil || instance.Watch <= 0 || instance.Watch > longestWatch {
			t.Fatalf("WATCH=%s is not a time of up to %v, such as 70m", watch, longestWatch)
		}
	}
	switch restart := os.Getenv("SSM_PROXY_TEST_RESTART_AGENT"); restart {
	case "", "no":
	case "yes":
		instance.RestartAgent = true
	default:
		t.Fatalf("RESTART_AGENT=%s is neither yes nor no", restart)
	}

	report := probe.Run(t.Context(), instance)
	fmt.Printf("\nThis table is fit for a bug report. The lines above it may name your account.\n\n%s\n", report)
	for _, row := range report {
		if row.Finding.Outcome != probe.NotSettled {
			return
		}
	}
	t.Error("nothing was settled")
}
