package compat

import (
	"strings"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
)

func TestTheReleasesStateMovesIntoS3(t *testing.T) {
	const (
		connection = "5orqxqjssjucs3ua"
		castFile   = "testdata/gateway/state/recordings/2026-12-25/" + connection + "-1.cast"
	)
	m := today(t)
	m.StartS3()
	restore(m.Rig, "gateway/state", m.Path("old"))
	rules := strings.ReplaceAll(rig.ReadFile(t, "testdata/gateway/every-key.yaml"), rigPlaceholder, m.Dir)
	old := m.NewGateway("old", "state_dir: "+m.Path("old"))
	g := m.NewGateway("gateway", rules+rig.StoreSetting)
	rig.Same(t, old.Operate("recording", connection).Says("unsigned"), rig.ReadFile(t, castFile))
	old.Operate("migrate", "--from", m.Path("old")).Fails("names no bucket")
	rig.Contains(t, g.Operate("migrate", "--from", m.Path("misspelt")).Run().Stderr, "no such file")

	migrate := func() string { return g.Operate("migrate", "--from", m.Path("old")).OK() }
	rig.Contains(t, migrate(), "2 copied and verified, 0 copied before", "not copied: host_key",
		"1 pins and sign-ins signed")
	rig.Contains(t, migrate(), "0 copied and verified, 2 copied before")
	eachFile(t, "testdata/gateway/state", func(name string) {
		rig.Same(t, rig.ReadFile(t, m.Path("old/"+name)), rig.ReadFile(t, "testdata/gateway/state/"+name))
	})

	// This replica's own folder is empty.
	rig.Same(t, g.Operate("recording", connection+"-1").Says("unsigned"), rig.ReadFile(t, castFile))
	g.Serve()
	must(t, m.Instance.ReplaceHostKeys())
	rig.Contains(t, loginThrough(g).Run().Stderr, "pinned")
	must(t, m.Instance.SetHostKeys(recordedHostKey))
	rig.Same(t, loginThrough(g).OK(), "in\n")
	rig.Contains(t, g.Operate("search", "in").Says("is complete from"), connection+"-1")
	g.Operate("verify", "--store-only").OK()
}
