package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

const (
	prodsAccount = "444455556666"

	devAndProd = teamUsers + `
accounts:
  dev: {}
  prod: {role: "arn:aws:iam::` + prodsAccount + `:role/gateway", regions: [us-east-1]}
rules:
  - name: ops
    groups: [ops]
    accounts: [dev, prod]
    targets: {tags: {Team: ops}}
    login: {as: [ec2-user], record: true}
  - name: dev
    users: [dev1]
    accounts: [dev]
    targets: {tags: {Name: "a*"}}
    tunnel: {ports: [22], push_key_for: [ec2-user], remote_hosts: ["db.internal:7"]}`

	// hostileName would run a command if ssh, a shell or Ansible took it for more than text.
	hostileName = "x\n  ProxyCommand touch owned\nHost *\u009b2J $(touch owned) {{ lookup('pipe', 'touch owned') }}"
)

// twoAPIs has an instance called api in dev and in prod, one with a hostile name, and one that nobody may reach.
func twoAPIs(t *testing.T) (*rig.Rig, *rig.Gateway) {
	ops := map[string]string{"Team": "ops"}
	r := parallel(t, sandbox.Options{Instances: []sandbox.InstanceSpec{
		{Name: "api", Tags: ops, Group: "APIs"},
		{Name: "api", Tags: ops, Account: prodsAccount},
		{Name: hostileName, Tags: ops},
		{Name: "vault", Group: "Vaults"},
	}})
	return r, r.NewGateway("gateway", devAndProd).Serve()
}

func lastTarget(r *rig.Rig) string { return r.Sessions()[len(r.Sessions())-1].Target() }

func TestGatewayWritesAnSSHConfigForBothModes(t *testing.T) {
	r, g := twoAPIs(t)
	dev, prod, hostile := r.Instances()[0].ID(), r.Instances()[1].ID(), r.Instances()[2].ID()
	table := succeeds(t, g.As("ops1", "ssh", "gateway", "list"))
	rig.Contains(t, table, dev, prod, hostile)
	if strings.Contains(table, "vault") || strings.Contains(table, "\u009b") || strings.Count(table, "\n") != 4 {
		t.Errorf("got %q", table)
	}

	own := rig.ReadFile(t, r.Path("gateway_config"))
	reach := func(user, alias string) string {
		written := succeeds(t, g.As(user, "ssh", "gateway", "ssh-config"))
		rig.Same(t, strings.Count(written, "\nHost *"), 1)
		config := r.Write("written", written+own)
		succeeds(t, r.Command("ssh", "-F", config, alias, "true").With("GATEWAY_KEY="+user))
		return lastTarget(r)
	}
	rig.Same(t, reach("ops1", "api.prod.gateway"), prod)
	rig.Same(t, reach("ops1", "api.dev.gateway"), dev)
	alias := "x-proxycommand-touch-owned-host-2j-touch-owned-lookup-pipe-touc." + hostile + ".dev.gateway"
	rig.Same(t, reach("ops1", alias), hostile)
	rig.Same(t, reach("dev1", "api.dev.gateway"), dev)
	rig.Same(t, rig.Exists(r.Path("owned")), false)
}

// To ssh, every login is to the gateway's host and port.
func TestGatewayListingsShareNoSocketBetweenMachines(t *testing.T) {
	r, g := twoAPIs(t)
	sharing := "Host *\n  ControlMaster auto\n  ControlPath " + r.Path("%h-%p") + "\n  ControlPersist 5s\n"
	written := succeeds(t, g.As("ops1", "ssh", "gateway", "ssh-config"))
	config := r.Write("sharing", written+sharing+rig.ReadFile(t, r.Path("gateway_config")))
	for n, alias := range []string{"api.dev.gateway", "api.prod.gateway"} {
		got := succeeds(t, r.Command("ssh", "-F", config, alias, "pwd").With("GATEWAY_KEY=ops1"))
		rig.Contains(t, got, r.Instances()[n].Home("ec2-user"))
	}

	hosts := r.Write("hosts.json", succeeds(t, g.As("ops1", "ssh", "gateway", "inventory")))
	got := succeeds(t, g.As("ops1", "ansible", "-i", hosts, "api.dev,api.prod", "-f", "1", "-m", "raw", "-a", "pwd").With(
		"LC_ALL=C.UTF-8", "ANSIBLE_SSH_ARGS=-F "+config,
		"ANSIBLE_SSH_CONTROL_PATH_DIR="+r.Dir, "ANSIBLE_SSH_CONTROL_PATH=%(directory)s/%%h"))
	rig.Contains(t, got, r.Instances()[0].Home("ec2-user"), r.Instances()[1].Home("ec2-user"))
}

func TestGatewayWritesAnInventory(t *testing.T) {
	r, g := twoAPIs(t)
	ansible := func(user string, arguments ...string) string {
		return succeeds(t, g.As(user, "ansible", arguments...).With("LC_ALL=C.UTF-8",
			"ANSIBLE_SSH_ARGS=-o ControlMaster=auto -o ControlPersist=2s -F "+r.Path("gateway_config"),
			"ANSIBLE_SSH_CONTROL_PATH_DIR="+r.Dir, "ANSIBLE_INVENTORY_UNPARSED_FAILED=true"))
	}

	// Each host must get a connection of its own, and -u must not displace its route.
	file := r.Write("hosts.json", succeeds(t, g.As("ops1", "ssh", "gateway", "inventory")))
	ansible("ops1", "-i", file, "tag_Team_ops", "-u", "vault", "-f", "1", "-e", useOwnPython,
		"-m", "copy", "-a", `dest=~/marked content="{{ ansible_user }} {{ ssm_id }} {{ ssm_name }}"`)
	for _, instance := range r.Instances()[:3] {
		want := "ec2-user " + instance.ID() + " " + instance.Spec().Name
		rig.Same(t, rig.ReadFile(t, instance.Home("ec2-user")+"/marked"), want)
	}
	rig.Same(t, rig.Exists(r.Path("owned")), false)

	script := r.Script("hosts.sh", "exec ssh -F "+r.Path("gateway_config")+` gateway inventory "$@" 2>/dev/null`)
	rig.Contains(t, ansible("dev1", "-i", script, "account_dev", "-m", "raw", "-a", "true"), "api.dev | CHANGED")
	rig.Same(t, lastTarget(r), r.Instances()[0].ID())

	// Another gateway's api.dev is another machine, so its inventory has another digest.
	swap := strings.NewReplacer("api.dev", "api.prod", "api.prod", "api.dev",
		`"ssm_inventory_`, `"ssm_inventory_0`)
	other := r.Write("other.json", swap.Replace(rig.ReadFile(t, file)))
	merged := g.As("ops1", "ansible", "-i", file, "-i", other, "api.dev", "-m", "raw", "-a", "true").
		With("LC_ALL=C.UTF-8", "ANSIBLE_SSH_ARGS=-F "+r.Path("gateway_config")).Run()
	rig.Same(t, merged.Code, 2)
	rig.Contains(t, merged.Stdout+merged.Stderr, "give this name to different machines")
}

func TestGatewayWritesNoPartOfAnInventory(t *testing.T) {
	r, g := twoAPIs(t)
	r.Inject(sandbox.DescribeInstances, sandbox.Fault{Code: "UnauthorizedOperation", Account: prodsAccount})
	r.Inject(sandbox.DescribeInstanceInformation, sandbox.Fault{Code: "AccessDeniedException", Account: prodsAccount})
	partial := g.As("ops1", "ssh", "gateway", "inventory").Run()
	rig.Same(t, fmt.Sprint(partial.Code, partial.Stdout), "1")
}

func TestGatewayOffersAMenuThatConnects(t *testing.T) {
	r, g := twoAPIs(t)
	ssh := g.As("ops1", "ssh", "gateway")
	ssh.Stdout = nil
	user := watch(t, ssh)
	user.screen.Await(t, "Search (3 of 3)")
	must(t, pty.Setsize(user.keyboard, &pty.Winsize{Rows: 33, Cols: 111}))
	user.press("api prod")
	user.screen.Await(t, "Search (1 of 3): api prod")
	user.press("\r")
	user.screen.Await(t, "Connecting to")
	user.press("stty size; exit 7\r")
	user.screen.Await(t, "33 111")
	rig.Same(t, ssh.Wait().Code, 7)

	shell := g.Event(audit.Channel, 1)
	rig.Same(t, shell.Type+" "+shell.Instance, "shell "+r.Instances()[1].ID())
	rig.Same(t, shell.Recording != "", true)
}

func TestGatewayRoutesByAccountAndGoesOnToAConnectedAgent(t *testing.T) {
	r, g := twoAPIs(t)
	dev, prod := r.Instances()[0], r.Instances()[1]
	succeeds(t, g.As("ops1", "ssh", "api.prod@gateway", "true"))
	rig.Same(t, lastTarget(r), prod.ID())

	succeeds(t, g.As("ops1", "ssh", "+any.asg:APIs@gateway", "true"))
	rig.Same(t, lastTarget(r), dev.ID())
	rig.Contains(t, g.As("ops1", "ssh", "+any.asg:Vaults@gateway", "true").Run().Stderr, "may not log in")

	// An agent's status lags, so the first choice looks as good as the second.
	r.Inject(sandbox.StartSession, sandbox.Fault{Code: "TargetNotConnected", Times: 1})
	succeeds(t, g.As("ops1", "ssh", "ec2-user+any.api@gateway", "true"))
	rig.Same(t, g.Event(audit.Failure, 0).Instance, dev.ID())
	rig.Same(t, lastTarget(r), prod.ID())
}

func TestGatewayWorksAroundARoleThatCannotBeAssumed(t *testing.T) {
	r, g := twoAPIs(t)
	check := func() rig.Result {
		return r.Command(rig.BinDir(t)+"/ssm-gatewayd", "check", "--aws", "--config", g.ConfigFile).Run()
	}
	healthy := check()
	rig.Same(t, healthy.Code, 0)
	rig.Contains(t, healthy.Stdout, "us-east-1 of account prod: works",
		"rule ops: matches 3 instances, 3 online", "rule dev: matches 1 instance, 1 online")

	r.Deny("sts:AssumeRole")
	broken := check()
	rig.Same(t, broken.Code, 1)
	rig.Contains(t, broken.Stdout, "FAILED arn:aws:iam::"+prodsAccount, "rule ops: matches 2 instances, 2 online, and")

	succeeds(t, g.As("ops1", "ssh", "ec2-user+"+r.Instances()[0].ID()+"@gateway", "true"))
	rig.Contains(t, g.As("ops1", "ssh", "ec2-user+api@gateway", "true").Run().Stderr, "of account prod", "by its id")
	rig.Same(t, len(r.Sessions()), 1)

	partial := g.As("ops1", "ssh", "gateway", "list", "--json").Run()
	var listed []struct{ ID string }
	must(t, json.Unmarshal([]byte(partial.Stdout), &listed))
	if partial.Code != 1 || len(listed) != 2 {
		t.Errorf("got %+v", partial)
	}
}

func TestGatewayAsksOnlyForARemoteHostsBastions(t *testing.T) {
	r, g := twoAPIs(t)
	r.Instances()[0].ServeHost("db.internal", 7, echo)
	conn, err := dial(t, g, "x", r.Key("dev1")).Dial("tcp", "db.internal:7")
	must(t, err)
	roundTrip(t, conn, "through the bastion")
	rig.Same(t, len(r.Calls(sandbox.DescribeInstances)) > 0, true)
	for _, call := range r.Calls(sandbox.DescribeInstances) {
		rig.Contains(t, fmt.Sprint(call.Filters), "tag:Name [a*]")
	}
	rig.Same(t, len(r.Calls(sandbox.DescribeInstanceInformation)), 0)
}
