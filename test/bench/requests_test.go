package bench

import (
	"encoding/json"
	"fmt"
	"io"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/approval"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/signed"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/store"
	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

// storeRequests leaves 1,900 of others' requests approved, which is near the cap, and the rest closed.
func storeRequests(b *testing.B, f *field, dir string, count int) {
	key := f.Key("busy/host_key")
	keys := signed.Keys{Signer: key, Trusted: func() []ssh.PublicKey { return []ssh.PublicKey{key.PublicKey()} }}
	records := signed.NewStore(store.Folder(dir), keys, dir)
	var open []approval.Request
	for n := range count {
		act := approval.Act{At: time.Now().Add(-time.Duration(n) * time.Minute), User: fmt.Sprint("user", n%500)}
		r := approval.Request{
			ID: approval.NewID(), Asked: act, Rule: fmt.Sprint("rule", n%5000), Seconds: 3600, Reason: "an incident",
			Approvals: []approval.Act{act}, Approved: act.At,
		}
		if n < 1900 {
			r.Approved = time.Now()
			open = append(open, r)
		} else if err := approval.SaveClosed(b.Context(), records, r); err != nil {
			b.Fatal(err)
		}
	}
	book := struct {
		Version  int                `json:"version"`
		Sequence int                `json:"sequence"`
		Requests []approval.Request `json:"requests"`
	}{1, 1, open}
	if err := records.Save(b.Context(), approval.OpenKey, book); err != nil {
		b.Fatal(err)
	}
}

// BenchmarkRequests logs in by an approval, as a user who may ask for each of the rules and has a deny.
func BenchmarkRequests(b *testing.B) {
	f := newField(b, sandbox.Options{Instances: []sandbox.InstanceSpec{{Name: "web"}}})
	busy := `
users: {me: {keys: [<me>]}, lead: {keys: [<lead>], groups: [leads]}}
auditors: [leads]
deny: [{name: pci, users: [me], targets: {tags: {Scope: pci}}}]
rules:`
	for n := range 5000 {
		busy += fmt.Sprintf("\n  - {name: rule%d, users: [me], targets: {tags: {Name: %s}}, login: {as: [ec2-user]}%s}",
			n, []string{"web", "other"}[min(n, 1)], []string{", approval: {by: [leads], max: 4h}", ""}[n%2])
	}
	storeRequests(b, f, f.Path("busy"), 10_000)
	var gateways [2]*rig.Gateway
	for i, name := range []string{"plain", "busy"} {
		f.Key(name + "/host_key")
		g := f.NewGateway(name, fmt.Sprintf("%s\nstate_dir: %s", []string{gatewayConfig, busy}[i], f.Path(name)))
		g.Timeout = time.Hour
		gateways[i] = g.Serve()
	}
	ssh := func(g *rig.Gateway, user string, arguments ...string) *rig.Command {
		f.PointAt(g.Address)
		return g.As(user, "ssh", append([]string{"-q", "-oHostKeyAlgorithms=ssh-ed25519"}, arguments...)...)
	}
	var asked approval.Summary
	var stored []approval.Summary
	_ = json.Unmarshal([]byte(ssh(gateways[1], "me", "gateway", "request rule0 --for 1h --json --reason x").OK()), &asked)
	ssh(gateways[1], "lead", "gateway", "approve", asked.ID).OK()
	_ = json.Unmarshal([]byte(ssh(gateways[1], "lead", "gateway", "requests --json --since 744h").OK()), &stored)

	var seconds [2][]float64
	for range 21 {
		for i, g := range gateways {
			login := ssh(g, "me", "ec2-user+"+f.Instance.ID()+"@gateway", "true")
			login.Stdout = io.Discard
			seconds[i] = append(seconds[i], f.measure(login).seconds)
		}
	}
	compare(fmt.Sprintf("a login, with %d requests", len(stored)), "s", median(seconds[1]), median(seconds[0]),
		"1.1 or less")
}
