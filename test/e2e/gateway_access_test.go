package e2e

import (
	"crypto/rand"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

// offerOnly offers a key that it cannot sign for, without ending the handshake: a
// signature in a format that the server does not take counts only as a failed attempt.
type offerOnly struct{ ssh.Signer }

func (offerOnly) Sign(io.Reader, []byte) (*ssh.Signature, error) {
	return &ssh.Signature{Format: "none", Blob: []byte("x")}, nil
}

// callsForClients leaves out the gateway's test of its own credentials.
func callsForClients(r *rig.Rig) []sandbox.Call {
	return slices.DeleteFunc(r.Calls(), func(call sandbox.Call) bool {
		return call.Operation == sandbox.GetCallerIdentity
	})
}

func TestGatewayIdentityIsTheKeyThatSigned(t *testing.T) {
	r, g := gateway(t, team)
	client := dial(t, g, "ec2-user+web-1", offerOnly{r.Key("ops1")}, r.Key("dev1"))
	rig.Contains(t, output(t, newSession(t, client), "true"), "dev1 may not log in")
	if user := g.Event(audit.Login, 0).User; user != "dev1" {
		t.Errorf("logged in as %s", user)
	}
	for name, key := range map[string]ssh.Signer{
		"an offer alone": offerOnly{r.Key("ops1")}, "a stranger": r.Key("stranger"),
	} {
		if _, err := g.Dial("ec2-user+web-1", key); err == nil {
			t.Errorf("%s got in", name)
		}
	}
	if calls := callsForClients(r); len(calls) > 0 {
		t.Errorf("AWS was called: %+v", calls)
	}
}

func certify(t *testing.T, key, authority ssh.Signer, change func(*ssh.Certificate)) ssh.Signer {
	certificate := &ssh.Certificate{
		Key: key.PublicKey(), CertType: ssh.UserCert, Serial: 1,
		ValidPrincipals: []string{"other", "ops1"}, ValidBefore: ssh.CertTimeInfinity,
		Permissions: ssh.Permissions{Extensions: map[string]string{"permit-pty": "", "permit-port-forwarding": ""}},
	}
	change(certificate)
	if err := certificate.SignCert(rand.Reader, authority); err != nil {
		t.Fatal(err)
	}
	signer, _ := ssh.NewCertSigner(certificate, key)
	return signer
}

func TestGatewayCertificates(t *testing.T) {
	r, g := gateway(t, strings.Replace(team, "record: true", "local_forwarding: true", 1)+
		"\nuser_cas: [<ca>, <oldca>]\nrevoked_keys: [<lost>, <oldca>]\nrevoked_serials: [13]")
	key, ca := r.Key("holder"), r.Key("ca")
	type change = func(*ssh.Certificate)
	unchanged := func(*ssh.Certificate) {}
	option := func(name, value string) change {
		return func(c *ssh.Certificate) { c.CriticalOptions = map[string]string{name: value} }
	}
	refused := map[string]ssh.Signer{
		"self-signed": certify(t, key, key, unchanged), "revoked key": certify(t, r.Key("lost"), ca, unchanged),
		"revoked CA":    certify(t, key, r.Key("oldca"), unchanged),
		"a user as CA":  certify(t, key, r.Key("ops1"), unchanged),
		"the CA itself": ca,
	}
	for name, spoil := range map[string]change{
		"expired":        func(c *ssh.Certificate) { c.ValidBefore = uint64(time.Now().Unix() - 1) },
		"not yet valid":  func(c *ssh.Certificate) { c.ValidAfter = uint64(time.Now().Unix() + 3600) },
		"revoked serial": func(c *ssh.Certificate) { c.Serial = 13 },
		"host type":      func(c *ssh.Certificate) { c.CertType = ssh.HostCert },
		"only the route": func(c *ssh.Certificate) { c.ValidPrincipals = []string{"ec2-user+web-1"} },
		"wrong source":   option("source-address", "192.0.2.0/24"),
		"unknown option": option("x@example.test", "1"),
		"force-command":  option("force-command", "true"),
	} {
		refused[name] = certify(t, key, ca, spoil)
	}
	// Go's library will not sign this one, and a recent ssh-keygen warns of it.
	succeeds(t, r.Command("ssh-keygen", "-q", "-s", r.Path("ca"), "-I", "everyone",
		r.Write("holder.pub", rig.KeyLine(key.PublicKey()))))
	unbound, _, _, _, err := ssh.ParseAuthorizedKey([]byte(rig.ReadFile(t, r.Path("holder-cert.pub"))))
	if err != nil {
		t.Fatal(err)
	}
	refused["no principals"], _ = ssh.NewCertSigner(unbound.(*ssh.Certificate), key)
	for name, certificate := range refused {
		if _, err := g.Dial("ec2-user+web-1", certificate); err == nil {
			t.Errorf("%s got in", name)
		}
	}
	g.Event(audit.Denial, len(refused)-1)

	good := dial(t, g, "ec2-user+web-1", certify(t, key, ca, option("source-address", "127.0.0.0/8")))
	rig.Same(t, output(t, newSession(t, good), "echo in"), "in\n")
	server := listen(t, echo)
	if _, err := good.Dial("tcp", server); err != nil {
		t.Error(err)
	}
	bare := dial(t, g, "ec2-user+web-1", certify(t, key, ca, func(c *ssh.Certificate) {
		c.Extensions = map[string]string{"user": "dev1"}
	}))
	_, err = bare.Dial("tcp", server)
	if err == nil || newSession(t, bare).RequestPty("xterm", 24, 80, nil) == nil ||
		g.Event(audit.Login, 1).User != "ops1" {
		t.Error("a certificate got what its extensions do not permit")
	}

	pushes := len(r.Calls(sandbox.SendSSHPublicKey))
	tunneller := dial(t, g, "ec2-user", certify(t, key, ca, func(c *ssh.Certificate) {
		c.ValidPrincipals = []string{"dev1"}
	}))
	if _, err := tunneller.Dial("tcp", "web-1:22"); err != nil || len(r.Calls(sandbox.SendSSHPublicKey)) != pushes {
		t.Errorf("the key inside a certificate was pushed, or: %v", err)
	}
}

func TestGatewayDenialsStartNothingAndRevealNothing(t *testing.T) {
	r, g := gateway(t, team)
	denied := func(user string, arguments ...string) string {
		t.Helper()
		result := g.As(user, "ssh", append([]string{"-o", "ExitOnForwardFailure=yes"}, arguments...)...).Run()
		if result.Code == 0 {
			t.Errorf("%s was allowed %q", user, arguments)
		}
		return result.Stderr
	}
	rig.Contains(t, denied("ops1", "root+web-1@gateway", "true"), `may not log in as "root"`,
		"ops1 may:", "log in as ec2-user to instances tagged Name=Web-*")
	rig.Contains(t, denied("dev1", webLogin, "true"), "dev1 may not log in", "ssh -J ec2-user@GATEWAY")
	rig.Contains(t, denied("ops1", "-W", "web-1:22", "gateway"), "may not tunnel", "ssh ec2-user+INSTANCE@GATEWAY")
	denied("dev1", "-W", "web-1:80", "gateway")
	denied("dev1", "-W", "db:22", "gateway")
	denied("dev1", "-W", "127.0.0.1:22", "gateway")
	denied("ops1", "-W", "localhost:80", webLogin)
	denied("ops1", "-N", "-R", "0:localhost:1", webLogin)
	denied("ops1", "ec2-user+@gateway", "true")
	rig.Contains(t, denied("ops1", "gateway", "true"), "nothing was run")
	rig.Contains(t, g.As("dev1", "ssh", "-T", "gateway").OK(), "tunnel to port 7 of i-0123456789abcdef0")

	forbidden := denied("ops1", "ec2-user+db@gateway", "true")
	for _, name := range []string{"absent", "db.us-east-1", "i-12", "i-0000000000000000f"} {
		rig.Same(t, strings.Replace(denied("ops1", "ec2-user+"+name+"@gateway", "true"), name, "db", 1), forbidden)
	}
	rig.Contains(t, output(t, newSession(t, dial(t, g, "x\n{\"event\":\"login\"}+\x1b[2J", r.Key("ops1"))), "true"),
		"not plain text")
	g.Event(audit.Denial, 14)
	if len(r.Calls(sandbox.StartSession, sandbox.SendSSHPublicKey)) > 0 {
		t.Errorf("calls: %+v", r.Calls())
	}
}

func TestGatewayRefusesUngrantedForwardingInsideALogin(t *testing.T) {
	r, g := gateway(t, strings.Replace(team, "record: true", "local_forwarding: true", 1))
	client := dial(t, g, "ec2-user+web-1", r.Key("ops1"))
	session := newSession(t, client)
	for _, request := range []string{"auth-agent-req@openssh.com", "x11-req"} {
		if ok, _ := session.SendRequest(request, true, nil); ok {
			t.Errorf("%s was granted", request)
		}
	}
	rig.Same(t, output(t, session, `echo "$SSH_AUTH_SOCK"`), "\n")
	for _, to := range [][2]string{{"tcp", "localhost:22"}, {"unix", r.Path("ssh-unix-local/socket")}} {
		if _, err := client.Dial(to[0], to[1]); err == nil || !strings.Contains(err.Error(), "denied") {
			t.Errorf("%s: %v", to, err)
		}
	}
	if _, err := client.Listen("tcp", "127.0.0.1:0"); err == nil {
		t.Error("-R was granted")
	}
}

func TestGatewayChoosesWhomToPushFor(t *testing.T) {
	t.Parallel()
	for pushFor, cases := range map[string]map[string]string{
		"[ec2-user, ubuntu]": {"ubuntu": "ubuntu", "me": "refused"},
		"[ubuntu]":           {"root": "ubuntu"},
		"[]":                 {"ubuntu": ""},
	} {
		t.Run(pushFor, func(t *testing.T) {
			r, g := gateway(t, strings.Replace(team, "push_key_for: [ec2-user]", "push_key_for: "+pushFor, 1))
			for outer, want := range cases {
				before, got := len(r.Calls(sandbox.SendSSHPublicKey)), ""
				_, err := dial(t, g, outer, r.Key("dev1")).Dial("tcp", "web-1:22")
				if err != nil && strings.Contains(err.Error(), "ProxyJump %r@") {
					got = "refused"
				}
				for _, push := range r.Calls(sandbox.SendSSHPublicKey)[before:] {
					got += push.OSUser
					rig.Same(t, push.PublicKey, rig.KeyLine(r.Key("dev1").PublicKey()))
				}
				rig.Same(t, got, want)
			}
		})
	}
}

func TestGatewayChecksTheInstancesHostKey(t *testing.T) {
	t.Parallel()
	login := func(g *rig.Gateway) rig.Result { return g.As("ops1", "ssh", webLogin, "true").Run() }
	t.Run("by pin", func(t *testing.T) {
		r, g := gateway(t, team)
		first := login(g)
		if err := r.Instance.ReplaceHostKeys(); err != nil {
			t.Fatal(err)
		}
		rig.Contains(t, login(g).Stderr, "host key does not match")
		r.Command(rig.BinDir(t)+"/ssm-gatewayd", "forget", "--config", g.ConfigFile, r.Instance.ID()).OK()
		if last := login(g); first.Code != 0 || last.Code != 0 || len(g.Events(audit.Channel)) != 2 {
			t.Errorf("got %+v and %+v", first, last)
		}
	})
	t.Run("revoked", func(t *testing.T) {
		r, g := gateway(t, team)
		open := keepOpen(g, "ops1", webLogin)
		g.Reload(team + "\nrevoked_keys: [" + rig.KeyLine(r.Instance.HostKeys()[0]) + "]")
		open.Wait()
		rig.Contains(t, login(g).Stderr, "host key is revoked")
	})
	t.Run("by CA", func(t *testing.T) {
		certificate := t.TempDir() + "/cert.pub"
		r := parallel(t, sandbox.Options{
			Instances: []sandbox.InstanceSpec{
				{Name: "Web-1", SSHDConfig: []string{"HostCertificate " + certificate}}, {Name: "Web-2"},
			},
		})
		g := r.NewGateway("gateway", team+"\nhost_cas: [<ca>]").Serve()
		signed := &ssh.Certificate{
			Key: r.Instance.HostKeys()[0], CertType: ssh.HostCert, ValidPrincipals: []string{r.Instance.ID()},
			ValidBefore: ssh.CertTimeInfinity,
		}
		_ = signed.SignCert(rand.Reader, r.Key("ca"))
		rig.WriteFile(t, certificate, rig.KeyLine(signed))
		if got := login(g); got.Code != 0 {
			t.Errorf("got %+v", got)
		}
		rig.Contains(t, g.As("ops1", "ssh", "ec2-user+web-2@gateway", "true").Run().Stderr, "no host certificate")
		g.Reload(team + "\nhost_cas: [<other>]")
		rig.Contains(t, login(g).Stderr, "not from a trusted CA")
	})
}

func TestGatewayOffersOnlyKeysAndStrongAlgorithms(t *testing.T) {
	_, g := gateway(t, team)
	said := g.As("nobody", "ssh", "-vv", "gateway").Run().Stderr
	_, proposal, _ := strings.Cut(said, "peer server KEXINIT")
	proposal, _, _ = strings.Cut(proposal, "first_kex_follows")
	rig.Contains(t, proposal, "ciphers ctos: aes128-gcm@openssh.com,aes256-gcm@openssh.com,aes128-ctr,")
	rig.Lacks(t, proposal, "sha1", "ssh-rsa", "cbc")
	rig.Contains(t, said, "Permission denied (publickey).")
}

func dialFrom(t *testing.T, source, address string) net.Conn {
	t.Helper()
	conn, err := (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(source)}}).Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func TestGatewayOutlastsStalledHandshakes(t *testing.T) {
	r, g := gateway(t, team+"\nlimits: {handshakes: 100}")
	var stalled []net.Conn
	for range 32 {
		stalled = append(stalled, dialFrom(t, "127.0.0.2", g.Address))
	}
	rig.Await(t, "the handshakes", func() bool { return g.Metric("ssm_gatewayd_handshakes") == 32 })
	for range 60 {
		dialFrom(t, "127.0.0.2", g.Address) // These wait.
	}
	rig.Same(t, output(t, newSession(t, dial(t, g, "ec2-user+web-1", r.Key("ops1"))), "echo in"), "in\n")
	for _, conn := range stalled {
		_ = conn.SetDeadline(time.Now().Add(time.Minute))
		if _, err := io.Copy(io.Discard, conn); err != nil {
			t.Fatalf("a stalled handshake was not ended: %v", err)
		}
	}
}

func TestGatewayLimitsChannelsAndRates(t *testing.T) {
	r, g := gateway(t, team+"\nlimits: {channels_per_connection: 2, channels_per_user: 3, "+
		"connections_per_user: 2, sessions_per_second_per_user: 1}")
	serveEcho(r.Instance)
	first, second := dial(t, g, "x", r.Key("dev1")), dial(t, g, "x", r.Key("dev1"))
	var open []net.Conn
	for i, client := range []*ssh.Client{first, first, first, second, second} {
		conn, err := client.Dial("tcp", "web-1:7")
		open = append(open, conn)
		if (err != nil) != (i == 2 || i == 4) {
			t.Fatalf("channel %d: %v", i, err)
		}
	}
	if len(r.Sessions()) != 3 || len(r.Calls(sandbox.SendSSHPublicKey)) > 0 {
		t.Errorf("calls: %+v", r.Calls())
	}
	if third, err := g.Dial("x", r.Key("dev1")); err == nil {
		_ = third.Wait()
	}
	rig.Same(t, g.Event(audit.Denial, 2).Reason, "too many connections")

	_ = open[0].Close()
	for range 5 {
		rig.Await(t, "a free slot", func() bool {
			conn, err := first.Dial("tcp", "web-1:7")
			return err == nil && conn.Close() == nil
		})
	}
	if lookups := r.Calls(sandbox.DescribeInstances); lookups[len(lookups)-1].Time.Sub(lookups[0].Time) < 3*time.Second {
		t.Error("eight sessions came faster than a burst of four and one a second")
	}
}
