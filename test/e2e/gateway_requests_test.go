package e2e

import (
	"regexp"
	"strings"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/test/rig"
)

func TestGatewayGrantsWhatIsApprovedOnEveryReplicaUntilItIsRevoked(t *testing.T) {
	const config = `
users: {ann: {keys: [<ann>]}, lead: {keys: [<lead>], groups: [leads]}}
rules:
  - name: incident
    users: [ann]
    targets: {tags: {Name: "Web-*"}}
    login: {as: [ec2-user]}
    tunnel: {ports: [22], push_key_for: [ec2-user]}
    approval: {by: [leads], max: 4h}`
	r, g := gateway(t, config)
	replica := r.NewGateway("replica", config).Serve()
	denied := g.As("ann", "ssh", "-q", webLogin, "true").Run()
	wantStatus(t, denied, 255)
	command := strings.Fields(regexp.MustCompile(`request incident .*--reason`).FindString(denied.Stderr))

	asking := g.As("ann", "ssh", append(append([]string{"gateway"}, command...), "can't reach the queue",
		"--wait")...).Start()
	id := g.Event(audit.Request, 0).Request
	onReplica := func(user string, arguments ...string) *rig.Command {
		return g.As(user, "ssh", append([]string{"-q", "-p", portOf(replica.Address)}, arguments...)...)
	}
	rig.Contains(t, onReplica("lead", "gateway", "requests").OK(), "ann asked", "Reason: can't reach the queue\n", id)
	onReplica("lead", "gateway", "approve", id).OK()
	rig.Contains(t, succeeds(t, asking), id+" is approved")

	r.Write("sent", "content")
	g.As("ann", "scp", "sent", webLogin+":stored").OK()
	rig.Same(t, g.As("ann", "ssh", "-q", "-J", "ec2-user@gateway", "ec2-user@web-1", "cat stored").OK(), "content")
	hosts := r.Write("hosts.json", g.As("ann", "ssh", "gateway", "inventory", "--address", g.Address).OK())
	rig.Contains(t, g.As("ann", "ansible", "-i", hosts, "all", "-m", "raw", "-a", "cat stored").
		With("LC_ALL=C.UTF-8", "ANSIBLE_SSH_ARGS=-F "+r.Path("gateway_config")).Run().Stdout, "content")
	rig.Contains(t, g.Operate("who-can", "web-1").Says(), "by request "+id)
	rig.Contains(t, g.Operate("why", "ann", "db").Says(), "deny: ann",
		`needs the tag Name=Web-*, and the instance has "db"`)

	working := onReplica("ann", webLogin, "echo started; cat")
	working.StartPiped()
	working.Out.Await(t, "started")
	g.As("lead", "ssh", "gateway", "revoke", id).OK()
	ended := working.Wait()
	wantStatus(t, ended, 255)
	rig.Contains(t, ended.Stderr, id+" is revoked")
}
