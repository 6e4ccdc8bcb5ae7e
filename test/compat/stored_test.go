package compat

import (
	"crypto/ed25519"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

var recordedHostKey = ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))

// machine is a rig whose instance has the host key that the release saw. Its console
// is empty, so nothing but a pin can tell that key from another.
type machine struct {
	*rig.Rig
	bin string // The folder of the programs.
}

func newMachine(t *testing.T, bin string) machine {
	r := rig.New(t, sandbox.Options{Instances: []sandbox.InstanceSpec{{Name: "web"}}})
	must(t, r.Instance.SetHostKeys(recordedHostKey))
	r.Instance.SetConsoleOutput("")
	r.Write("known_hosts", "")
	r.Setenv("PATH", bin+":"+r.Getenv("PATH"))
	return machine{r, bin}
}

func today(t *testing.T) machine {
	t.Parallel()
	return newMachine(t, rig.BinDir(t))
}

func (m machine) proxy(arguments ...string) *rig.Command {
	return m.Command(filepath.Join(m.bin, "ssm-proxy"), arguments...)
}

func (m machine) login() *rig.Command {
	return m.SSH("-o", "StrictHostKeyChecking=yes", m.Login, "true")
}

func TestTheReleasesPinHolds(t *testing.T) {
	m := today(t)
	restore(m.Rig, "pins", m.StateDir+"/pins")
	// The wrong key comes first, since a pin that was overlooked would now be made afresh.
	must(t, m.Instance.ReplaceHostKeys())
	rig.Contains(t, m.login().Run().Stderr, "does not match the one pinned")

	must(t, m.Instance.SetHostKeys(recordedHostKey))
	m.login().OK()
}

func TestTheStateFolderIsWhereTheReleaseHadIt(t *testing.T) {
	m := today(t)
	m.Setenv("SSM_PROXY_STATE_DIR", "")
	for variable, below := range map[string]string{
		"SSM_PROXY_STATE_DIR": "",
		"XDG_STATE_HOME":      "ssm-proxy",
		"HOME":                ".local/state/ssm-proxy",
	} {
		restore(m.Rig, "pins", filepath.Join(m.Path(variable), below, "pins"))
		list := m.proxy("known-hosts", "list").With(variable + "=" + m.Path(variable))
		rig.Contains(t, list.OK(), m.Instance.ID())
	}
}

// installed puts ssm-proxy at a path within the rig, since setup writes that path down.
func (m machine) installed() string {
	path := m.Path("bin/ssm-proxy")
	m.Command("install", "-D", filepath.Join(m.bin, "ssm-proxy"), path).OK()
	return path
}

func TestTheReleasesSetupWorksRefreshesAndUndoes(t *testing.T) {
	m := today(t)
	restore(m.Rig, "setup", m.Path("ssh"))
	program := m.installed()
	config := m.Path("ssh/config")
	works := func() {
		t.Helper()
		for host, reason := range map[string]string{"web.ssm": "plain", "web.prod.ssm": "suffixed"} {
			m.Command("ssh", "-F", config, "-o", "ControlPath=none", "ec2-user@"+host, "true").OK()
			rig.Contains(t, m.Command("ssh", "-F", config, "-TG", host).OK(), "--reason="+reason)
		}
	}
	works()
	m.Command(program, "setup", "--ssh-config", config, "--refresh").OK()
	works()
	m.Command(program, "setup", "--ssh-config", config, "--undo", "--suffix", "prod").OK()
	m.Command(program, "setup", "--ssh-config", config, "--undo").OK()
	recorded, _, _ := strings.Cut(m.Isolation(), "    KexAlgorithms")
	rig.Same(t, rig.ReadFile(t, config), recorded)
}

func (m machine) gateway() *rig.Gateway {
	config := rig.ReadFile(m.T, "testdata/gateway/every-key.yaml")
	g := m.NewGateway("gateway", strings.ReplaceAll(config, rigPlaceholder, m.Dir))
	g.Path = filepath.Join(m.bin, "ssm-gatewayd")
	return g.Serve()
}

func loginThrough(g *rig.Gateway, options ...string) *rig.Command {
	return g.As("ops1", "ssh", append(options, "-o", "LogLevel=ERROR", "ec2-user+web@gateway", "echo in")...)
}

func TestTheGatewayCarriesOnFromTheReleasesState(t *testing.T) {
	m := today(t)
	restore(m.Rig, "gateway/state", m.Path("gateway"))
	m.Write("known_hosts", "gateway "+rig.ReadFile(t, "testdata/gateway/host_key.pub"))
	g := m.gateway()
	login := func() *rig.Command { return loginThrough(g, "-oHostKeyAlias=gateway", "-oStrictHostKeyChecking=yes") }

	must(t, m.Instance.ReplaceHostKeys())
	rig.Contains(t, login().Run().Stderr, "pinned")
	must(t, m.Instance.SetHostKeys(recordedHostKey))
	rig.Same(t, login().OK(), "in\n")

	eachFile(t, "testdata/gateway/state", func(name string) {
		if _, err := os.Stat(m.Path("gateway/" + name)); err != nil {
			t.Errorf("the gateway lost a file: %v", err)
		}
	})
}

func (m machine) checkExample() string {
	example, err := filepath.Abs("testdata/gateway/example.yaml")
	must(m.T, err)
	return m.Command(filepath.Join(m.bin, "ssm-gatewayd"), "check", "--config", example).Run().Stdout
}

func TestTheReleasesExampleGrantsWhatItDid(t *testing.T) {
	rig.Contains(t, today(t).checkExample(), recordedLines(t, "gateway/example.txt")...)
}
