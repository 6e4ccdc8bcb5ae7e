package ssm_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/ssm"
)

// booting is an instance whose agent never connects. Each look at it gives the next
// of its states, which may have a reason after a colon; the last one stays.
type booting struct{ states []string }

func (b *booting) Do(request *http.Request) (*http.Response, error) {
	status := http.StatusOK
	reply := "<StartInstancesResponse/>"
	switch form, _ := io.ReadAll(request.Body); {
	case request.Header.Get("X-Amz-Target") != "":
		status = http.StatusBadRequest
		reply = `{"__type":"TargetNotConnected"}`
	case strings.Contains(string(form), "DescribeInstances"):
		state, reason, _ := strings.Cut(b.states[0], ":")
		b.states = b.states[min(1, len(b.states)-1):]
		reply = fmt.Sprintf("<r><reservationSet><item><instancesSet><item>"+
			"<instanceState><name>%s</name></instanceState><stateReason><message>%s</message></stateReason>"+
			"</item></instancesSet></item></reservationSet></r>", state, reason)
	}
	return &http.Response{StatusCode: status, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(reply))}, nil
}

func TestAStartThatFallsBack(t *testing.T) {
	const stale = "stopped:Client.UserInitiatedShutdown"
	for _, test := range []struct {
		states []string
		want   string
		after  time.Duration
	}{
		{[]string{"stopped:Client.InternalError"}, "kms:CreateGrant", 2 * time.Second},
		{[]string{"pending", "stopped:Server.InsufficientInstanceCapacity"}, "instance's type", 4 * time.Second},
		{[]string{"running", "stopping:Client.InstanceInitiatedShutdown"}, "who or what stops it", 4 * time.Second},
		{[]string{"stopped"}, "fell back to stopped", 10 * time.Second},
		{[]string{stale, stale, "pending", "running"}, "not connected", 5 * time.Minute},
	} {
		synctest.Test(t, func(t *testing.T) {
			config := scripted(nil)
			config.HTTPClient = &booting{test.states}
			began := time.Now()
			err := dialWith(t, config, ssm.Settings{Start: true})
			explained := awsapi.Explain(err)
			if !strings.Contains(explained.Problem+explained.Hint, test.want) || time.Since(began) != test.after {
				t.Errorf("%q: after %v, %s. %s", test.states, time.Since(began), explained.Problem, explained.Hint)
			}
		})
	}
}
