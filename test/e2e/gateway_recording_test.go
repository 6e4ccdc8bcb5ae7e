package e2e

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/tools"
)

func TestGatewayKeepsTransfersOutOfRecordings(t *testing.T) {
	r, g := gateway(t, team+"\nrecordings: {max_size: 1MiB}")
	content := rig.Noise(1 << 20)
	rig.WriteFile(t, r.RemotePath("noise"), content)
	ssh := "ssh -oLogLevel=ERROR -F " + r.Path("gateway_config")
	isCounted := func(program string, command *rig.Command) {
		t.Helper()
		channels := len(g.Events(audit.Channel))
		rig.Same(t, command.OK()+command.Err.String(), "")
		rig.Same(t, g.Event(audit.Channel, channels).Transfer, program)
	}

	for _, options := range []string{"-a", "-azHAX", "-rc --delete --partial-dir=.part --exclude=x --timeout=60"} {
		arguments := append(strings.Fields(options), "-e", ssh, webLogin+":noise", r.Path("by-rsync"))
		isCounted("rsync", g.As("ops1", "rsync", arguments...))
		arguments = append(strings.Fields(options), "-e", ssh, r.Path("by-rsync"), webLogin+":a copy")
		isCounted("rsync", g.As("ops1", "rsync", arguments...))
	}
	rig.Same(t, rig.ReadFile(t, r.RemotePath("a copy")), content)

	isCounted("scp", g.As("ops1", "scp", "-Op", webLogin+":noise", r.Path("by-scp")))
	rig.Same(t, rig.ReadFile(t, r.Path("by-scp")), content)

	git := tools.Need(t, "git")
	repository := r.RemotePath("repository")
	rig.WriteFile(t, repository+"/file", "tracked")
	for _, step := range [][]string{{"init", "-q"}, {"add", "file"}, {"commit", "-qm", "First"}} {
		settings := []string{"-C", repository, "-c", "user.name=Test", "-c", "user.email=test@example.com"}
		r.Command(git, append(settings, step...)...).OK()
	}
	rig.WriteFile(t, r.RemotePath(".gitconfig"), "[safe]\ndirectory = *\n")
	isCounted("git", g.As("ops1", git, "clone", "-q", webLogin+":"+repository, r.Path("clone")).
		With("GIT_SSH_COMMAND="+ssh))
	rig.Same(t, rig.Exists(r.Path("gateway/recordings")), false)
	rig.Same(t, rig.ReadFile(t, r.Path("clone/file")), "tracked")
}

func TestGatewayDeletesOldRecordingsIfAsked(t *testing.T) {
	r := parallel(t, teamFleet)
	recent := r.Write("gateway/recordings/2020-01-01/abcdefghijklmnop-1.cast", "")
	old := r.Write("gateway/recordings/2020-01-01/abcdefghijklmnop-2.cast", "")
	written := time.Now().AddDate(-1, 0, 0)
	if err := os.Chtimes(old, written, written); err != nil {
		t.Fatal(err)
	}
	r.NewGateway("gateway", team+"\nrecordings: {keep_days: 90}").Serve().Err.Await(t, "deleted old recordings")
	if rig.Exists(old) || !rig.Exists(recent) {
		t.Error("the wrong one was deleted")
	}
}

func TestSearchFindsWhatWasTypedIntoARealShell(t *testing.T) {
	r, g := gateway(t, team)
	var screen rig.Output
	shell := g.As("ops1", "ssh", "-t", webLogin, "TERM=xterm PS1='ready> ' bash --norc")
	shell.Stdout = nil
	keyboard := shell.StartOnTerminal(&screen)
	screen.Await(t, "ready> ")
	// The line wraps within the text, which has a typo that is rubbed out, and a letter that is put in afterwards.
	_, _ = io.WriteString(keyboard, ": "+strings.Repeat("x", 64)+" drp tq\x7fable")
	screen.Await(t, "le")
	_, _ = io.WriteString(keyboard, "\x1bb\x02\x02o\rexit\r")
	shell.Says("closed")
	r.Write("secret plan", "")
	g.As("ops1", "scp", r.Path("secret plan"), webLogin+":").OK()

	search := func(words string) string {
		return g.Operate(strings.Fields("search " + words)...).Says("is complete from")
	}
	rig.Contains(t, search("drop table"), "output  "+g.Event(audit.Channel, 0).Connection+"-1")
	rig.Contains(t, search("--user ops1 --instance web-1 SECRET"), "file", "write ", "secret plan")
	rig.Same(t, search("--json --user dev1 secret"), "[]\n")
	rig.Same(t, g.Event(audit.Search, 0).Text, "drop table")
}

func TestANewGatewayHasThreeHostKeysAndAnOldOneGainsNone(t *testing.T) {
	r := parallel(t, teamFleet)
	logIn := func(g *rig.Gateway, algorithm string) int {
		r.PointAt(g.Address)
		alias := "-oHostKeyAlias=" + algorithm + g.Address
		return g.As("ops1", "ssh", "-oHostKeyAlgorithms="+algorithm, alias, "gateway", "list").Run().Code
	}
	fresh := r.NewGateway("new", team+"\nstate_dir: "+r.Path("new")).Serve()
	keys := fmt.Sprintf("\nhost_key: [%s_rsa, %[1]s_ecdsa]", r.Path("new/host_key"))
	listed := r.NewGateway("listed", team+"\nstate_dir: "+r.Path("listed")+keys).Serve()
	old := r.NewGateway("old", team).Serve()
	for algorithm, want := range map[string][3]int{
		"ssh-ed25519": {0, 255, 0}, "ecdsa-sha2-nistp256": {0, 0, 255},
		"rsa-sha2-256": {0, 0, 255}, "ssh-rsa": {255, 255, 255},
	} {
		rig.Same(t, [3]int{logIn(fresh, algorithm), logIn(listed, algorithm), logIn(old, algorithm)}, want)
	}
	for key, want := range map[string]int{"new/host_key_rsa.pub": 0, "new/host_key.pub": 1} {
		rig.Same(t, listed.Operate("verify", "--store-only", "--public-key", r.Path(key)).Run().Code, want)
	}
}
