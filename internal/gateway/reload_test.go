package gateway

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/sshconn"
)

func TestAReloadEndsWhatItNoLongerAllowsAndNothingElse(t *testing.T) {
	const forwards = "local_forwarding: true, remote_forwarding: true"
	before := withLogin(forwards)
	edit := func(from, to string) func(*fixture) string {
		return func(*fixture) string { return strings.Replace(before, from, to, 1) }
	}
	revoke := func(key ssh.Signer) string { return before + fmt.Sprintf("revoked_keys: [%q]", keyText(key)) }

	for name, test := range map[string]struct {
		after func(*fixture) string
		ends  string
	}{
		"no change":            {edit("", ""), ""},
		"a renamed rule":       {edit("name: logins", "name: other"), ""},
		"another OS user":      {edit("as: [ec2-user]", "as: [admin]"), "command local remote"},
		"other instances":      {edit(`"web-*"`, `"db-*"`), "command local remote"},
		"another SSH port":     {edit("    login:", "    ssh_port: 2222\n    login:"), "command local remote"},
		"recording":            {edit(forwards, forwards+", record: true"), "command"},
		"no local forwarding":  {edit(forwards, "remote_forwarding: true"), "local"},
		"no remote forwarding": {edit(forwards, "local_forwarding: true"), "remote"},
		"no port 7":            {edit("[22, 7]", "[22]"), "tunnel"},
		"another push":         {edit("push_key_for: [ec2-user]", "push_key_for: [admin]"), "push"},
		"a revoked key":        {func(f *fixture) string { return revoke(f.bob) }, "push tunnel"},
		"a revoked CA":         {func(f *fixture) string { return revoke(f.ca) }, "certificate"},
		"a revoked serial":     {func(*fixture) string { return before + "revoked_serials: [42]" }, "certificate"},
		"a revoked host key":   {func(f *fixture) string { return revoke(f.aws.hostKey) }, "command local remote"},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, before, func(t *testing.T, f *fixture) {
				clients := connectInEveryWay(f)
				f.reload(test.after(f))
				f.wantMetric(`reloads_total{result="ok"} 1`)
				var ended []string
				for _, use := range slices.Sorted(maps.Keys(clients)) {
					if !isConnected(clients[use]) {
						ended = append(ended, use)
						equal(t, "reason", f.last(audit.Close).Reason, reasonNoLongerAllowed)
					}
				}
				equal(t, "ended", strings.Join(ended, " "), test.ends)
			})
		})
	}
}

// connectInEveryWay returns a client for each kind of claim.
func connectInEveryWay(f *fixture) map[string]*ssh.Client {
	clients := map[string]*ssh.Client{
		"certificate": f.connect("ann", f.certify("ann")),
		"command":     f.connect(webRoute, f.ann),
		"local":       f.connect(webRoute, f.ann),
		"remote":      f.connect(webRoute, f.ann),
		"push":        f.connect("bob", f.bob),
		"tunnel":      f.connect("bob", f.bob),
	}
	f.startCat(clients["command"])
	f.tunnel(clients["local"], "localhost:80")
	_, err := clients["remote"].Listen("tcp", "127.0.0.1:8080")
	must(f.t, err)
	f.tunnel(clients["push"], "web-1:22")
	f.tunnel(clients["tunnel"], "web-1:7")
	return clients
}

func TestWhatHasFinishedIsNotJudgedByAReload(t *testing.T) {
	run(t, baseRules, func(t *testing.T, f *fixture) {
		ann := f.connect(webRoute, f.ann)
		wantWorks(t, ann)
		bob := f.connect("bob", f.bob)
		must(t, f.tunnel(bob, "web-1:7").Close())
		f.wantMetric("channels 0")
		f.reload(strings.Replace(withLogin("record: true"), "[22, 7]", "[22]", 1))
		equal(t, "ann is connected", isConnected(ann), true)
		equal(t, "bob is connected", isConnected(bob), true)
	})
}

func TestARevocationStopsALoginThatIsUnderWay(t *testing.T) {
	run(t, baseRules, func(t *testing.T, f *fixture) {
		f.aws.dialDelay = 10 * time.Second
		time.AfterFunc(time.Second, func() { f.reload("rules: []") })
		equal(t, "status", execute(f.connect(webRoute, f.ann), "echo hello", "").status, -1)
		equal(t, "sessions", len(f.aws.calls().streams), 0)
		// The key was pushed, so the log must have it.
		equal(t, "key", f.last(audit.Failure).InstanceKey, f.aws.calls().pushes[0].key)
	})
}

func TestABadFileChangesNothing(t *testing.T) {
	run(t, baseRules, func(t *testing.T, f *fixture) {
		client := f.connect(webRoute, f.ann)
		f.reload("rules: []\nrevoked_kyes: []")
		f.wantMetric(`reloads_total{result="failed"} 1`)
		wantWorks(t, client)
	})
}

func TestACertificateThatExpiresKeepsWhatRunsAndStartsNothing(t *testing.T) {
	settings := strings.Replace(withLogin("remote_forwarding: true"), "[bob]", "[ann]", 1)
	run(t, settings, func(t *testing.T, f *fixture) {
		certificate := f.certify("ann", "permit-port-forwarding")
		client := f.connect(webRoute, certificate)
		f.startCat(client)
		tunneller := f.connect("ann", certificate)
		tunnel := f.tunnel(tunneller, "web-1:7")
		time.Sleep(time.Hour - time.Second)
		wantWorks(t, client)
		unstarted := f.session(client)
		time.Sleep(time.Second)
		f.reload(settings)

		_, err := client.NewSession()
		wantRejection(t, err, ssh.Prohibited, "the certificate has expired")
		_, err = tunneller.Dial("tcp", "web-1:7")
		wantRejection(t, err, ssh.Prohibited, "the certificate has expired")
		_, err = client.Listen("tcp", "127.0.0.1:8080")
		equal(t, "a listener is refused", err != nil, true)
		equal(t, "a command is refused", unstarted.Start("echo late") != nil, true)
		equal(t, "denials", len(f.events(audit.Denial)), 4)

		time.Sleep(sshconn.StartTimeout)
		wantEcho(t, tunnel)
		f.wantMetric("channels 2")
	})
}
