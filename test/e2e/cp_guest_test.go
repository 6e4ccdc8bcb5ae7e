package e2e

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

func TestCopyPacesItsLoginsByTheirCost(t *testing.T) {
	spec := sandbox.InstanceSpec{KeyScriptCost: 900 * time.Millisecond}
	w := newWay(parallel(t, sandbox.Options{Instances: []sandbox.InstanceSpec{spec}}), false)
	data := w.put("big", rig.Noise(24<<20))
	w.cp("big", "").OK()
	rig.Same(t, w.got("big"), data)
	if runs, late := w.Instance.KeyScriptRuns(); runs < 4 || late > 0 {
		t.Errorf("the script ran %d times, and was late %d times", runs, late)
	}
}

func TestCopyUsesOneSessionOnANodeUnlessTold(t *testing.T) {
	w := newWay(parallel(t, sandbox.Options{Instances: []sandbox.InstanceSpec{{ID: "mi-0123456789abcdef0"}}}), false)
	w.Setenv("SSM_PROXY_KEY_DELIVERY", "auto")
	w.put("big", rig.Noise(4<<20))
	w.cp("big", "").OK()
	if n := len(w.Sessions()); n != 1 {
		t.Errorf("%d sessions", n)
	}
}

func TestARepeatWithUpdateMovesOnlyWhatChanged(t *testing.T) {
	bothWays(t, sandbox.Options{}, func(t *testing.T, w way) {
		for i := range 30 {
			w.put(fmt.Sprint("tree/", i%3, "/", i), rig.Noise(10_000+i))
		}
		w.put("tree/skip/me", "")
		must(t, os.Symlink("0/0", w.from+"/tree/link"))
		update := func(more ...string) *rig.Command {
			return w.cp(append(more, "-ru", "--links", "--exclude=skip", "tree", "")...)
		}
		update().OK()
		w.put("tree/1/1", "changed")
		rig.Contains(t, update("--dry-run").OK(), "replace ", "tree/1/1")

		sessions := len(w.Sessions())
		var screen rig.Output
		again := update()
		again.Stderr = nil
		again.StartOnTerminal(&screen)
		again.OK()
		screen.Await(t, "30 unchanged; 0 failed.")
		rig.Contains(t, screen.String(), "Copied 1 file, 7 B, in ")
		rig.Same(t, w.got("tree/1/1"), "changed")
		target, _ := os.Readlink(w.to + "/tree/link")
		if target != "0/0" || rig.Exists(w.to+"/tree/skip") || len(w.Sessions()) != sessions+1 {
			t.Errorf("the link holds %q; %d sessions", target, len(w.Sessions())-sessions)
		}
	})
}

func TestCopyToStdout(t *testing.T) {
	w := newWay(parallel(t, sandbox.Options{}), false)
	data := w.put("big", rig.Noise(1100<<10))
	rig.Same(t, w.Proxy("cp", "scp://"+w.Login+":22/from/big", "-").OK(), data)
}

func TestCopyFromAFolderReachedThroughALink(t *testing.T) {
	w := newWay(parallel(t, sandbox.Options{}), false)
	w.put("f", "new")
	w.Write("f", "unrelated")
	w.Write("to/deep/x", "")
	must(t, os.Symlink(w.Path("to/deep"), w.Path("link")))
	copying := w.Proxy("cp", w.Login+":from/f", "../f").With("PWD=" + w.Path("link"))
	copying.Dir = w.Path("link")
	copying.OK()
	rig.Same(t, w.got("f")+" "+rig.ReadFile(t, w.Path("f")), "new unrelated")
}

func TestAnACLIsKept(t *testing.T) {
	t.Parallel()
	for name, settings := range map[string][]string{"commands": nil, "only SFTP": {"ForceCommand internal-sftp"}} {
		t.Run(name, func(t *testing.T) {
			w := newWay(parallel(t, sandbox.Options{Instances: []sandbox.InstanceSpec{{SSHDConfig: settings}}}), true)
			const name = `it's $(x) \ "f"`
			w.put(name, "new")
			rig.WriteFile(t, w.to+"/"+name, "old")
			w.Command("setfacl", "-m", fmt.Sprintf("u:%d:r", os.Getuid()), w.to+"/"+name).OK()
			w.cp(name, "").OK()
			rig.Contains(t, w.Command("getfacl", "-pn", w.to+"/"+name).OK(), fmt.Sprintf("user:%d:r--", os.Getuid()))
			rig.Same(t, w.got(name)+" "+w.names(), "new "+name)
		})
	}
}
