package e2e

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/tools"
)

var agentless = []sandbox.InstanceSpec{{Name: "web", Unmanaged: true, Disconnected: true}}

func withEndpoint(t *testing.T, options sandbox.Options) (*rig.Rig, *sandbox.ConnectEndpoint) {
	r := parallel(t, options)
	r.Setenv("SSM_PROXY_TRANSPORT", "endpoint")
	return r, r.AddEndpoint(sandbox.EndpointSpec{})
}

func TestAnEndpointServesEveryCommandWithNoAgent(t *testing.T) {
	r, endpoint := withEndpoint(t, sandbox.Options{Instances: agentless})
	data := rig.Noise(2 << 20)
	got := r.SSH(r.Login, "cat").Input(data).With("SSM_PROXY_VERBOSE=2").Run()
	rig.Same(t, got.Stdout == data && got.Code == 0, true)
	rig.Contains(t, got.Stderr, "opening a tunnel")
	rig.Lacks(t, got.Stderr, "X-Amz", "incomplete")
	r.Proxy("cp", r.Write("note", "text"), "ec2-user@web:").OK()
	rig.Contains(t, r.Proxy("exec", r.Login, "--", "cat note").Run().Stdout, "text")
	rig.Contains(t, doctor(r, r.Login).OK(), "Instance Connect Endpoint "+endpoint.ID, "may open tunnels", "not used with")
	r.Proxy("shell", "web").Fails("shell needs the SSM agent", "--transport ssm")
	r.Proxy("forward", "web", "-L", "0:80").Fails("forward needs the SSM agent")
	rig.Same(t, len(r.Calls(sandbox.StartSession)), 0)
	rig.Await(t, "the tunnels' end", func() bool { return endpoint.OpenTunnels() == 0 })

	report := doctor(r, r.Login).With("SSM_PROXY_TRANSPORT=ssm").Run().Stdout
	rig.Contains(t, report, "agent is not connected", "Or use --transport endpoint", endpoint.ID)

	if err := r.Instance.ReplaceHostKeys(); err != nil {
		t.Fatal(err)
	}
	rig.Contains(t, r.SSH(r.Login, "true").Run().Stderr, "the host key does not match")
}

// The official CLI checks the sandbox's signatures and replies, and our choice of an endpoint.
func TestTheAWSCLITakesTheSameEndpoint(t *testing.T) {
	aws := tools.Need(t, "aws")
	r := parallel(t, sandbox.Options{Instances: agentless, Intercept: true})
	r.AddEndpoint(sandbox.EndpointSpec{VPC: "vpc-other"})
	r.AddEndpoint(sandbox.EndpointSpec{State: "create-in-progress"})
	r.AddEndpoint(sandbox.EndpointSpec{Subnet: "subnet-other"})
	own := r.AddEndpoint(sandbox.EndpointSpec{})

	// The endpoint's name is reached through a web proxy, under a private authority.
	r.Setenv("SSM_PROXY_TRANSPORT", "endpoint")
	r.Proxy("connect", "web").Fails("certificate", "AWS_CA_BUNDLE")
	r.Setenv("AWS_CA_BUNDLE", r.CAFile())
	rig.Same(t, r.SSH(r.Login, "echo ours").OK(), "ours\n")

	official := r.Command(aws, "ec2-instance-connect", "open-tunnel", "--instance-id", r.Instance.ID())
	input := official.With("SSL_CERT_FILE=" + r.CAFile()).StartPiped()
	official.Out.Await(t, "SSH-2.0-")
	_, _ = input.Write([]byte("not SSH\r\n"))
	official.Out.Await(t, "Invalid SSH identification")
	defer func() { _ = input.Close() }()
	official.SignalGroup(os.Kill) // It does not leave while its input is open.
	<-official.Exited()

	calls := r.Calls(sandbox.OpenTunnel)
	rig.Same(t, len(calls), 2)
	for _, call := range calls {
		rig.Same(t, call.Target+" "+call.Host+" "+call.Port, own.ID+" "+r.Instance.Spec().PrivateIP+" 22")
	}
}

func TestAnEndpointSaysWhyItFails(t *testing.T) {
	const node = "mi-0123456789abcdef0"
	r, endpoint := withEndpoint(t, sandbox.Options{
		Instances: []sandbox.InstanceSpec{{}, {ID: node}, {Name: "far", VPC: "vpc-other"}},
	})
	r.Proxy("connect", node).Fails("is not an EC2 instance")
	r.Proxy("connect", "far").Fails("vpc-other has no Instance Connect Endpoint")
	r.Proxy("connect", r.Instance.ID(), "81").Input("request").Fails("got no answer", "security groups")

	ssh := r.SSH(r.Login, "echo up; cat")
	input := ssh.StartPiped()
	defer func() { _ = input.Close() }()
	ssh.Out.Await(t, "up")
	endpoint.Cut()
	got := ssh.Wait()
	rig.Same(t, got.Code, 255)
	rig.Contains(t, got.Stderr, "may be incomplete", "cannot resume")

	r.Inject(sandbox.OpenTunnel, sandbox.Fault{Code: "ThrottlingException", Status: 429, Times: 1})
	r.SSH(r.Login, "true").OK()
	r.Deny("ec2-instance-connect:OpenTunnel")
	r.Proxy("connect", r.Instance.ID()).Fails("HTTP 403", "IAM action ec2-instance-connect:OpenTunnel")
}

func TestAnEndpointUnderAPolicyThatCapsTheDuration(t *testing.T) {
	r := parallel(t, sandbox.Options{Instances: agentless})
	r.Setenv("SSM_PROXY_TRANSPORT", "endpoint")
	r.AddEndpoint(sandbox.EndpointSpec{AllowsDuration: func(seconds int) bool { return seconds <= 900 }})
	rig.Same(t, r.SSH(r.Login, "echo hello").OK(), "hello\n")
	searched := len(r.Calls(sandbox.OpenTunnel))
	rig.Contains(t, r.Proxy("exec", r.Login, "--", "echo hello").Run().Stdout, "hello")
	rig.Same(t, len(r.Calls(sandbox.OpenTunnel)), searched+1)
}

func TestAnEndpointWithAnyAndStart(t *testing.T) {
	r, _ := withEndpoint(t, sandbox.Options{Instances: []sandbox.InstanceSpec{
		{State: sandbox.Stopped}, {Name: "web", VPC: "vpc-other"}, {Name: "web", Disconnected: true},
	}})
	rig.Contains(t, r.Proxy("exec", "ec2-user@any.web", "--", "echo found").Run().Stdout, "found")
	r.Proxy("connect", r.Instance.ID()).Fails("is stopped", "--start")
	r.Proxy("connect", "--wait", "1ms", r.Instance.ID()).Fails("after waiting 1ms")
	r.SSH(r.Login, "true").With("SSM_PROXY_START=true").OK()
}

func TestAnEndpointInAnotherAccount(t *testing.T) {
	t.Parallel()
	other := sandbox.FleetAccounts[1]
	r := rig.NewFleet(t, sandbox.Options{Instances: []sandbox.InstanceSpec{{Account: other.ID, Region: "eu-west-1"}}})
	r.AddEndpoint(sandbox.EndpointSpec{Account: other.ID, Region: "eu-west-1"})
	setUp(r, "", "--profile", other.Profile, "--region", "eu-west-1", "--suffix", "other")
	got := r.Proxy("connect", "--transport", "endpoint", r.Instance.ID()).Input("not SSH\r\n").Run()
	rig.Contains(t, got.Stdout+got.Stderr, "SSH-2.0-", "found "+r.Instance.ID())
}

func teamWith(settings string) string {
	return strings.ReplaceAll(team, "    targets:", settings+"\n    targets:")
}

// loginAndTunnel runs a command by a login and by a tunnel.
func loginAndTunnel(r *rig.Rig, g *rig.Gateway, command string) (login, tunnel *rig.Command) {
	login = g.As("ops1", "ssh", "-oLogLevel=ERROR", webLogin, command)
	tunnel = g.As("dev1", "ssh", "-oLogLevel=ERROR", "-J", "ec2-user@gateway", r.Login, command)
	return login, tunnel
}

func TestGatewayThroughAnEndpoint(t *testing.T) {
	r, g := gateway(t, teamWith("    transport: endpoint"))
	endpoint := r.AddEndpoint(sandbox.EndpointSpec{})
	r.Instance.SetConnected(false)
	login, tunnel := loginAndTunnel(r, g, "echo hello")
	rig.Same(t, login.OK()+tunnel.OK(), "hello\nhello\n")
	rig.Same(t, len(r.Calls(sandbox.StartSession)), 0)
	rig.Await(t, "the tunnels' end", func() bool { return endpoint.OpenTunnels() == 0 })

	check := func() *rig.Command {
		return r.Command(rig.BinDir(t)+"/ssm-gatewayd", "check", "--config", g.ConfigFile)
	}
	rig.Same(t, strings.Count(check().OK(), "through an Instance Connect Endpoint"), 2)
	for settings, want := range map[string]string{
		"    transport: fast":                   "ssm, bond or endpoint",
		"    sessions: 4":                       "sessions needs transport: bond",
		"    transport: bond\n    sessions: 25": "from 1 to 24",
	} {
		g.Configure(teamWith(settings))
		rig.Contains(t, check().Run().Stderr, want)
	}
}

func TestGatewayOverABondOutlivesItsSessions(t *testing.T) {
	r, g := gateway(t, teamWith("    transport: bond\n    sessions: 1"))
	r.InstallBond(r.Instance, "--outlive-sessions")
	login, tunnel := loginAndTunnel(r, g, "echo up; cat")
	for _, ssh := range []*rig.Command{login, tunnel} {
		input := ssh.StartPiped()
		ssh.Out.Await(t, "up")
		// Only a start that goes through the gateway's queue is counted when it is throttled.
		r.Inject(sandbox.StartSession, sandbox.Fault{Code: "ThrottlingException", Times: 1})
		for _, session := range r.OpenSessions() {
			session.Close("")
		}
		_, _ = input.Write([]byte("still here"))
		_ = input.Close()
		rig.Same(t, ssh.OK(), "up\nstill here")
		r.AwaitNoSessions(time.Minute)
	}
	rig.Lacks(t, " "+portsDialled(r), " 22")
	rig.Same(t, g.Metric("ssm_gatewayd_throttled_starts_total"), 2)
}

func TestGatewayKeepsBondsWithinTheBudget(t *testing.T) {
	r, g := gateway(t, teamWith("    transport: bond")+"\nlimits: {memory_per_user: 6MiB}")
	r.InstallBond(r.Instance)
	for range 2 {
		ssh, _ := loginAndTunnel(r, g, "echo up; cat")
		input := ssh.StartPiped()
		ssh.Out.Await(t, "up")
		t.Cleanup(func() {
			_ = input.Close()
			ssh.OK()
		})
	}
	ports := portsDialled(r)
	rig.Same(t, strings.HasPrefix(ports, "922 ") && strings.Contains(ports, " 22"), true)
}
