package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

func TestAKeptConnectionServesOnlyItsOwnMachineAndUser(t *testing.T) {
	t.Parallel()
	const alias = "Host box\nHostName bastion.ssm\n"
	for name, setUpReuse := range map[string]func(*rig.Rig){
		"ours": func(r *rig.Rig) { setUp(r, alias, "--reuse") },
		"the user's own": func(r *rig.Rig) {
			setUp(r, alias+"Host *\nControlMaster auto\nControlPersist 1m\nControlPath "+r.Path("ssm-0%n")+"\n")
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := company(t)
			setUpReuse(r)
			home := func(profile string, arguments ...string) string {
				return plainSSH(r, append(arguments, "pwd")...).With("AWS_PROFILE=" + profile).OK()
			}
			for range 2 {
				rig.Same(t, home("prod", "bastion.ssm"), homeOn(r, prodBastion))
				rig.Same(t, home("staging", "box"), homeOn(r, stagingBastion))
				rig.Same(t, home("prod", "box"), homeOn(r, prodBastion))
				rig.Same(t, home("prod", "-l", "ubuntu", "box"), r.Instance.Home("ubuntu")+"\n")
			}
			rig.Same(t, len(r.Sessions()), 3)

			// What a session of its own would refuse is refused here too.
			rig.Same(t, plainSSH(r, "box", "true").With("SSM_PROXY_REGION=").Run().Code, 255)
			plainSSH(r, "box", "true").With("SSM_PROXY_REASON=due").OK()
			rig.Same(t, len(r.Sessions()), 4)

			plainSSH(r, "-O", "exit", "box").Says("Exit request sent")
			rig.Await(t, "the session's end", func() bool { return len(r.OpenSessions()) == 3 })
		})
	}
}

func TestSSHWithOnlyForwardsStaysInTheForeground(t *testing.T) {
	r := quick(t, sandbox.Options{Instances: []sandbox.InstanceSpec{{Name: "web"}}})
	setUp(r, "", "--reuse")
	rig.Contains(t, plainSSH(r, "-TG", "web.ssm").OK(), "controlpath "+r.Path("ssm-"))
	rig.Lacks(t, plainSSH(r, "-NG", "web.ssm").OK(), "controlpath")
}

func TestALoginGoesStraightToAnIDsAccount(t *testing.T) {
	r := company(t)
	lookups := func(id string) int {
		calls := r.Recording()
		rig.Same(t, plainSSH(r, "ec2-user@"+id, "pwd").Says("found "+id), homeOn(r, id))
		return strings.Count(fmt.Sprint(calls()), "ec2:DescribeInstances")
	}
	if first, second := lookups(stagingBastion), lookups(stagingIreland); second > 4 || second >= first {
		t.Errorf("the first search took %d lookups, and one for another id of that account %d", first, second)
	}
	rig.Same(t, lookups(stagingBastion), 0)
}
