package endpoint

import (
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

var denials = []sandbox.TunnelDenial{
	sandbox.DenyAsIAM, sandbox.DenyAsBadRequest, sandbox.DenyAsInvalid, sandbox.DenyAfterUpgrade,
}

// dialer returns a function that reads a greeting through an endpoint, and tells the seconds of each request.
func dialer(t *testing.T, spec sandbox.EndpointSpec) (*sandbox.Sandbox, func() ([]int, error)) {
	box := sandbox.NewWithoutSSHD(t, sandbox.Options{})
	box.AddEndpoint(spec)
	instance := box.Instances()[0]
	instance.Serve(target.SSHPort, func(conn net.Conn) {
		_, _ = io.WriteString(conn, "SSH-")
		_, _ = io.Copy(io.Discard, conn)
	})
	way := Transport{Configs: awsapi.Fixed(box.AWSConfig()), State: statedir.Dir(t.TempDir())}
	return box, func() (asked []int, _ error) {
		calls := box.Recording()
		opened, err := way.Dial(t.Context(), target.Target{Kind: target.Instance, ID: instance.ID()}, target.SSHPort)
		if err == nil {
			_, err = io.ReadFull(opened, make([]byte, len("SSH-")))
			opened.Abort()
		}
		for _, call := range calls() {
			if call.Operation == sandbox.OpenTunnel {
				asked = append(asked, call.Seconds)
			}
		}
		return asked, err
	}
}

func TestATunnelLastsAsLongAsThePolicyAllows(t *testing.T) {
	for _, policy := range []struct {
		condition string
		allows    func(int) bool
		want      int
	}{
		{"at most 3600", func(seconds int) bool { return seconds <= 3600 }, 3600},
		{"at most 1800", func(seconds int) bool { return seconds <= 1800 }, 1800},
		{"at most 1000", func(seconds int) bool { return seconds <= 1000 }, 900},
		{"at most 60", func(seconds int) bool { return seconds <= 60 }, 60},
		{"less than 3600", func(seconds int) bool { return seconds < 3600 }, 3000},
		{"exactly 600", func(seconds int) bool { return seconds == 600 }, 600},
	} {
		for _, denial := range denials {
			_, dial := dialer(t, sandbox.EndpointSpec{AllowsDuration: policy.allows, Denial: denial})
			if asked, err := dial(); err != nil || asked[len(asked)-1] != policy.want {
				t.Errorf("%s, denied %q: asked for %v, and got %v", policy.condition, denial, asked, err)
			}
			if asked, err := dial(); err != nil || len(asked) != 1 {
				t.Errorf("%s, denied %q: the second dial asked for %v, and got %v", policy.condition, denial, asked, err)
			}
		}
	}
}

func TestAChangedPolicyIsFollowed(t *testing.T) {
	var allowed atomic.Int64
	_, dial := dialer(t, sandbox.EndpointSpec{AllowsDuration: func(seconds int) bool {
		return int64(seconds) == allowed.Load()
	}})
	for _, seconds := range []int64{900, 300, 3600} {
		allowed.Store(seconds)
		if asked, err := dial(); err != nil {
			t.Errorf("with %d allowed, asked for %v, and got %v", seconds, asked, err)
		}
	}
}

func TestADenialOfEveryLifetimeNamesTheActionAndTheCap(t *testing.T) {
	for _, denial := range denials {
		_, dial := dialer(t, sandbox.EndpointSpec{AllowsDuration: func(int) bool { return false }, Denial: denial})
		_, err := dial()
		if !awsapi.IsDenied(err) {
			t.Fatalf("denied %q: got %v", denial, err)
		}
		if hint := awsapi.Explain(err).Hint; !strings.Contains(hint, "OpenTunnel") || !strings.Contains(hint, "Duration") {
			t.Errorf("denied %q: the hint is %q", denial, hint)
		}
	}
}

func TestOtherRefusalsAreNotAskedAgain(t *testing.T) {
	box, dial := dialer(t, sandbox.EndpointSpec{})
	for _, fault := range []sandbox.Fault{
		{Status: 403, Code: "InvalidSignatureException", Message: "Signature expired"},
		{Status: 403, Code: "ExpiredTokenException", Message: "The security token included in the request is expired"},
		{Status: 400, Code: "InvalidParameter", Message: "The specified RemotePort is not valid."},
	} {
		box.Inject(sandbox.OpenTunnel, fault)
		if asked, err := dial(); err == nil || len(asked) != 1 {
			t.Errorf("%s: asked for %v, and got %v", fault.Code, asked, err)
		}
	}
}
