package e2e

import (
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/test/rig"
)

const signedInRules = `
rules:
  - name: ops
    groups: ["Ops' Team"]
    targets: {tags: {Name: "Web-*"}}
    login: {as: [ec2-user]}
    tunnel: {ports: [22], push_key_for: [ec2-user]}`

// endsBadly demands a failure whose message holds each of wants, among whatever else ssh says.
func endsBadly(t *testing.T, command *rig.Command, wants ...string) {
	t.Helper()
	result := command.Run()
	if result.Code <= 0 {
		t.Errorf("%q exited with %d", command.Args, result.Code)
	}
	rig.Contains(t, result.Stderr, wants...)
}

func TestGatewaySignsKeysInAtARealProvider(t *testing.T) {
	const ann = "ann.o'neil@ops.example.test"
	r := parallel(t, teamFleet)
	issuer, provider := r.StartProvider()
	r.Write("secret", "secret of the test\n")
	const format = `
sso: {issuer: %q, client_id: confidential, flow: device, client_secret_file: %q}
users: {listed: {keys: [<listed>]}}`
	config := fmt.Sprintf(format, issuer, r.Path("secret")) + signedInRules
	g := r.NewGateway("gateway", config).Serve()
	replica := r.NewGateway("replica", config).Serve()
	for _, name := range []string{"ann", "spare", "unverified", "sales"} {
		r.Key(name)
	}
	endsBadly(t, g.As("ann", "ssh", webLogin, "true"), "Permission denied (publickey)")
	endsBadly(t, g.As("listed", "ssh", "signin@gateway"), "needs no sign-in", "Permission denied")

	// Ann's agent offers a listed key first, and has one more after hers.
	r.Command("ssh-agent", "-D", "-a", r.Path("agent")).Start()
	_ = awaitDial(t, "unix", r.Path("agent")).Close()
	r.Command("ssh-add", "-q", r.Path("listed"), r.Path("ann"), r.Path("spare")).
		With("SSH_AUTH_SOCK=" + r.Path("agent")).OK()
	withAgent := g.As("absent", "ssh", "-oIdentitiesOnly=no", "-oIdentityAgent="+r.Path("agent"), "signin@gateway")
	// The three wait for the provider together, since its polls are five seconds apart.
	withAgent.Start()
	unverified := g.As("unverified", "ssh", "signin@gateway").Start()
	sales := g.As("sales", "ssh", "signin@gateway").Start()
	rig.EnterCode(t, &withAgent.Out, ann)
	rig.EnterCode(t, &unverified.Out, "unverified@ops.example.test")
	rig.EnterCode(t, &sales.Out, "dan@sales.example.test")
	rig.Contains(t, succeeds(t, withAgent), "Signed in as "+ann)
	endsBadly(t, unverified, "has not verified")
	endsBadly(t, sales, "no rule lets dan@sales.example.test reach anything")
	for _, name := range []string{"spare", "unverified", "sales"} {
		endsBadly(t, g.As(name, "ssh", webLogin, "true"), "Permission denied")
	}

	var screen rig.Output
	again := g.As("ann", "ssh", "signin@gateway")
	again.Stdout = nil
	keyboard := again.StartOnTerminal(&screen)
	screen.Await(t, "already signed in as "+ann)
	screen.Await(t, "Never enter a code")
	_, _ = io.WriteString(keyboard, "\x03")
	if code := again.Wait().Code; code != 1 {
		t.Errorf("Ctrl-C ended the sign-in with %d", code)
	}

	must(t, provider.Process.Kill())
	<-provider.Exited()
	endsBadly(t, g.As("spare", "ssh", "signin@gateway"), "failed at the provider")
	r.Write("sent", "content")
	g.As("ann", "scp", "sent", webLogin+":stored").OK()
	rig.Same(t, g.As("ann", "ssh", "-q", "-J", "ec2-user@gateway", "ec2-user@web-1", "cat stored").OK(), "content")
	rig.Same(t, g.As("ann", "ssh", "-q", "-p", portOf(replica.Address), webLogin, "cat stored").OK(), "content")
	rig.Same(t, replica.Event(audit.Login, 0).User, ann)

	program := filepath.Join(rig.BinDir(t), "ssm-gatewayd")
	r.Command(program, "disconnect", ann, "--config", g.ConfigFile).OK()
	endsBadly(t, g.As("ann", "ssh", "-p", portOf(replica.Address), webLogin, "true"), "Permission denied")
}

func TestGatewaySignsInOnlyTheKeyAtTheBrowsersOwnMachine(t *testing.T) {
	r := parallel(t, teamFleet)
	issuer, _ := r.StartProvider()
	g := r.NewGateway("gateway", fmt.Sprintf("sso: {issuer: %q, client_id: public}", issuer)+signedInRules).Serve()
	r.Command("ssh-keygen", "-q", "-t", "ecdsa", "-N", "", "-f", r.Path("ann")).OK()
	r.Key("stranger")
	// Each person's port stands for 8250 on their own machine.
	begin := func(user string) (ssh *rig.Command, visit func(redirect string) string) {
		port := portOf(closedPort(t))
		ssh = g.As(user, "ssh", "-L", port+":signin:80", "signin@gateway").Start()
		ssh.Out.Await(t, "ssh -L 8250:signin:80 signin@GATEWAY")
		return ssh, func(redirect string) string { return r.Command("curl", "-sS", "http://127.0.0.1:"+port+redirect).OK() }
	}
	strangers, visitAtStrangers := begin("stranger")
	anns, visitAtAnns := begin("ann")
	relayed := rig.FollowLink(t, &strangers.Out, "ann@ops.example.test")
	rig.Contains(t, visitAtAnns(relayed), "Nobody was signed in")
	own := rig.FollowLink(t, &anns.Out, "ann@ops.example.test")
	rig.Contains(t, visitAtStrangers(own), "Nobody was signed in")

	// Her code is of no use with his state either.
	code, state := regexp.MustCompile(`code=[^&]+`), regexp.MustCompile(`state=[^&]+`)
	stolen := code.FindString(rig.FollowLink(t, &anns.Out, "ann@ops.example.test"))
	rig.Contains(t, visitAtStrangers("/callback?"+stolen+"&"+state.FindString(relayed)), "You are not signed in")
	endsBadly(t, strangers, "failed at the provider")
	endsBadly(t, g.As("stranger", "ssh", webLogin, "true"), "Permission denied")

	rig.Contains(t, visitAtAnns(own), "You are signed in as ann@ops.example.test")
	succeeds(t, anns)
	_, visitAgain := begin("ann")
	rig.Contains(t, visitAgain(own), "Nobody was signed in")
	rig.Same(t, len(g.Events(audit.SignIn)), 1)

	// The client of an earlier set-up has only the device flow.
	g.Reload(fmt.Sprintf("sso: {issuer: %q, client_id: device}", issuer) + signedInRules)
	endsBadly(t, g.As("ann", "ssh", "signin@gateway"), "http://localhost:8250/callback", "sso.flow: device")
	g.Reload(fmt.Sprintf("sso: {issuer: %q, client_id: public}", issuer) + signedInRules)
	rig.Same(t, g.As("ann", "ssh", "-q", webLogin, "echo hello").OK(), "hello\n")
}

func TestGatewayTakesGroupsFromACertificate(t *testing.T) {
	r, g := gateway(t, "user_cas: [{key: <ca>, groups_from_principals: true}]"+signedInRules)
	r.Write("jo.pub", rig.KeyLine(r.Key("jo").PublicKey()))
	r.Command("ssh-keygen", "-q", "-s", "ca", "-I", "laptop", "-n", "jo,Ops' Team", "jo.pub").OK()
	rig.Same(t, g.As("jo", "ssh", "-q", webLogin, "echo hello").OK(), "hello\n")
	login := g.Event(audit.Login, 0)
	rig.Same(t, fmt.Sprint(login.User, login.Groups), "jo[Ops' Team]")
}

func TestGatewayShowsItsHostCertificate(t *testing.T) {
	t.Parallel()
	for _, keyType := range []string{"ed25519", "rsa"} {
		t.Run(keyType, func(t *testing.T) {
			r := parallel(t, teamFleet)
			r.Command("ssh-keygen", "-q", "-t", keyType, "-N", "", "-f", "host").OK()
			certify := func(ca string, flags ...string) {
				r.Write(ca+".known", "@cert-authority gw.test "+rig.KeyLine(r.Key(ca).PublicKey())+"\n")
				r.Command("ssh-keygen", append(flags, "-q", "-s", ca, "-I", "gw", "-n", "gw.test", "host.pub")...).OK()
			}
			certify("old", "-h")
			r.Write("pin.known", "gw.test "+rig.ReadFile(t, r.Path("host.pub")))
			config := fmt.Sprintf("host_key: %q\nhost_certificate: %q", r.Path("host"), r.Path("host-cert.pub")) + team
			g := r.NewGateway("gateway", config).Serve()
			trusting := func(name string) *rig.Command {
				return g.As("ops1", "ssh", "-T", "-oHostKeyAlias=gw.test", "-oStrictHostKeyChecking=yes",
					"-oUserKnownHostsFile="+r.Path(name+".known"), "gateway")
			}
			trusting("old").OK()
			trusting("pin").OK()

			certify("new", "-h")
			endsBadly(t, trusting("new"), "Host key verification failed")
			g.Reload(config)
			trusting("new").OK()

			certify("new")
			g.Reload(config)
			rig.Contains(t, g.Err.String(), "is not a host certificate")
			trusting("new").OK()
			program := filepath.Join(rig.BinDir(t), "ssm-gatewayd")
			endsBadly(t, r.Command(program, "check", "--config", g.ConfigFile), "is not a host certificate")

			certify("new", "-h", "-V", "20200101:20200102")
			g.Reload(config)
			rig.Contains(t, g.Err.String(), "only the plain key is offered")
			trusting("pin").OK()

			endsBadly(t, r.NewGateway("other", "host_certificate: "+r.Path("host-cert.pub")+team).Command, "certifies the key")
		})
	}
}
