package e2e

import (
	"testing"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

func TestAStartThatFallsBackIsReportedAtOnce(t *testing.T) {
	t.Parallel()
	for _, denied := range []string{"nothing", "ec2:DescribeInstances"} {
		t.Run(denied+" denied", func(t *testing.T) {
			instance := sandbox.InstanceSpec{State: sandbox.Stopped, FailsToStart: true}
			r := quick(t, sandbox.Options{Instances: []sandbox.InstanceSpec{instance}})
			r.Deny(denied)
			r.Proxy("connect", r.Instance.ID(), "--start").Fails("fell back to stopped", "kms:CreateGrant")
			if n := len(r.Calls(sandbox.StartSession)); n != 2 {
				t.Errorf("%d tries", n)
			}
		})
	}
}

func TestAVPCWithNoNATNamesTheWayOut(t *testing.T) {
	r := quick(t, sandbox.Options{})
	// Instance Connect is left at its real name, which the sandbox, as the proxy, refuses.
	r.Setenv("AWS_ENDPOINT_URL", "")
	for _, service := range []string{"SSM", "EC2", "STS"} {
		r.Setenv("AWS_ENDPOINT_URL_"+service, r.URL())
	}
	const wayOut = "--key-delivery run-command"
	rig.Contains(t, r.SSH(r.Login, "true").Run().Stderr, "ec2-instance-connect.us-east-1.amazonaws.com", wayOut)
	rig.Contains(t, doctor(r).Run().Stdout, wayOut)
	r.SSH(r.Login, "true").With("SSM_PROXY_KEY_DELIVERY=run-command").OK()
}
