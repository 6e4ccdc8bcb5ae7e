package forwarding

import (
	"cmp"
	"context"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsconfig"
	"github.com/ssm-proxy/ssm-proxy/internal/client/report"
)

// A State is how a forward stands. The values appear in the JSON.
type State string

// The states.
const (
	Down      State = "down"
	Idle      State = "idle" // It has no session, and needs none.
	Connected State = "connected"
	Failing   State = "failing" // It has no credentials, or its last try for a session failed.
)

// Status is an element of `status --json`. Scripts depend on these names.
type Status struct {
	Name        string `json:"name"`
	State       State  `json:"state"`
	Port        int    `json:"port"`
	Address     string `json:"address"`
	Destination string `json:"destination"`
	Machine     string `json:"machine"`
	Account     string `json:"account"`
	Region      string `json:"region"`
	Kubeconfig  string `json:"kubeconfig"`

	Connections       int64 `json:"connections"`
	TotalConnections  int64 `json:"total_connections"`
	FailedConnections int64 `json:"failed_connections"`
	BytesSent         int64 `json:"bytes_sent"`
	BytesReceived     int64 `json:"bytes_received"`

	LastError   string    `json:"last_error"`
	LastErrorAt time.Time `json:"last_error_at,omitzero"`
	// Needs says what to do about a forward that is failing.
	Needs string `json:"needs"`
}

func (f *Forward) summary() Status {
	status := Status{Name: f.Name, Destination: f.String()}
	status.Port, status.Address = f.listeners.Port(), f.listeners[0].Addr().String()
	if f.Spec.Cluster != "" {
		status.Kubeconfig = f.kubeconfig
	}
	return status
}

// credentialsTimeout keeps an outage from holding up a status.
const credentialsTimeout = 3 * time.Second

// Status renews the credentials if that is due, so that it tells of an expired sign-in before a connection fails.
func (f *Forward) Status(ctx context.Context) Status {
	status := f.summary()
	_, machine, place, failure := f.link.state()
	status.Machine, status.Account, status.Region = machine.ID, place.account, place.region
	t := &f.tally
	status.Connections, status.TotalConnections, status.FailedConnections = t.Open.Load(), t.Total.Load(), t.Failed.Load()
	status.BytesSent, status.BytesReceived = t.Sent.Load(), t.Received.Load()
	if last := f.lastError.Load(); last != nil {
		status.LastError, status.LastErrorAt = report.Explain(last.err).Problem, last.at.UTC().Truncate(time.Second)
	}

	ctx, cancel := context.WithTimeout(ctx, credentialsTimeout)
	defer cancel()
	_, signedOut := f.Via.Env.AWS(ctx, machine.Scope)
	if ctx.Err() != nil {
		signedOut = nil
	} else if signedOut == nil && awsconfig.NeedsSignIn(failure) {
		failure = nil
	}
	switch failure = cmp.Or(signedOut, failure); {
	case failure != nil:
		explained := report.Explain(failure)
		status.State, status.LastError, status.Needs = Failing, explained.Problem, explained.Hint
	case f.link.HasSession():
		status.State = Connected
	default:
		status.State = Idle
	}
	return status
}
