package e2e

import (
	"slices"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

func TestConnectionsOpenDuringTheEarlierCall(t *testing.T) {
	r := quick(t, sandbox.Options{RealNames: true, Instances: []sandbox.InstanceSpec{{Name: "web"}}})
	r.Setenv("AWS_CA_BUNDLE", r.CAFile())
	var want []string
	for _, service := range []string{"ec2-instance-connect", "ec2", "ssm", "ssmmessages"} {
		want = append(want, service+"."+r.Region()+".amazonaws.com:443")
	}

	r.Inject(sandbox.DescribeInstances, sandbox.Fault{Hang: true})
	login := r.SSH(sandbox.DefaultUser+"@web.ssm", "true").Start()
	rig.Await(t, "a connection to each service", func() bool { return len(r.ProxiedHosts()) >= len(want) })
	if calls := r.Calls(sandbox.StartSession, sandbox.SendSSHPublicKey, sandbox.OpenDataChannel); len(calls) > 0 {
		t.Errorf("calls before the lookup's answer: %+v", calls)
	}
	r.Clear(sandbox.DescribeInstances)
	if result := login.Wait(); result.Code != 0 {
		t.Errorf("the login failed: %+v", result)
	}
	if got := r.ProxiedHosts(); !slices.Equal(got, want) {
		t.Errorf("reached %q, want %q", got, want)
	}
}

func TestAnEndpointKeepsConnectionsFromAWSsOwnHosts(t *testing.T) {
	r := quick(t, sandbox.Options{TLS: true, Host: awsHost, Instances: []sandbox.InstanceSpec{{Name: "web"}}})
	f := newFirewall(r)
	r.SSH(sandbox.DefaultUser+"@web.ssm", "true").OK()
	rig.Contains(t, f.seen(), awsHost)
	rig.Lacks(t, f.seen(), "amazonaws")
}
