package e2e

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/channel"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/tools"
)

// way is a direction of copying, between the folders from and to.
type way struct {
	*rig.Rig
	upload   bool
	from, to string
}

func newWay(r *rig.Rig, upload bool) way {
	w := way{r, upload, r.RemotePath("from"), r.Path("to")}
	if upload {
		w.from, w.to = r.Path("from"), r.RemotePath("to")
	}
	must(r.T, os.Mkdir(w.from, 0o755), os.Mkdir(w.to, 0o755))
	return w
}

func must(t testing.TB, errs ...error) {
	t.Helper()
	for _, err := range errs {
		if err != nil {
			t.Fatal(err)
		}
	}
}

func bothWays(t *testing.T, options sandbox.Options, test func(*testing.T, way)) {
	t.Parallel()
	for name, upload := range map[string]bool{"upload": true, "download": false} {
		t.Run(name, func(t *testing.T) { test(t, newWay(parallel(t, options), upload)) })
	}
}

// cp takes flags, then names in from, then a name in to. Its uploads are as slow as
// downloads, so that a test has time to interfere.
func (w way) cp(arguments ...string) *rig.Command {
	all := []string{"cp", "--frame-size=1024"}
	for i, argument := range arguments {
		switch last := i == len(arguments)-1; {
		case strings.HasPrefix(argument, "-"):
		case last == w.upload:
			argument = w.Login + ":" + map[bool]string{true: "to/", false: "from/"}[last] + argument
		default:
			argument = map[bool]string{true: w.to, false: w.from}[last] + "/" + argument
		}
		all = append(all, argument)
	}
	return w.Proxy(all...)
}

func (w way) put(name, content string) string {
	rig.WriteFile(w.T, filepath.Join(w.from, name), content)
	return content
}

func (w way) got(name string) string { return rig.ReadFile(w.T, filepath.Join(w.to, name)) }

func (w way) names() string {
	entries, _ := os.ReadDir(w.to)
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return strings.Join(names, " ")
}

func (w way) moved() (bytes int64) {
	for _, session := range w.Sessions() {
		bytes += session.Stats().Delivered + session.Stats().Down.Bytes
	}
	return bytes
}

func (w way) awaitMoved(bytes int64) {
	rig.Await(w.T, "the copy to be under way", func() bool { return w.moved() > bytes })
}

func describeTree(t *testing.T, root string) (description string) {
	must(t, filepath.WalkDir(root, func(path string, _ fs.DirEntry, _ error) error {
		info, err := os.Stat(path)
		if err == nil {
			description += fmt.Sprintf("%q %v %d", path[len(root):], info.Mode(), info.ModTime().Unix())
			if !info.IsDir() {
				description += fmt.Sprintf(" %x", sha256.Sum256([]byte(rig.ReadFile(t, path))))
			}
			description += "\n"
		}
		return err
	}))
	return description
}

func TestCopyATree(t *testing.T) {
	bothWays(t, sandbox.Options{}, func(t *testing.T, w way) {
		for i, size := range []int{0, 1, 32 << 10, 128 << 10, 128<<10 + 1, 256 << 10} {
			w.put(fmt.Sprintf("tree/sizes/%d", i), rig.Noise(size))
		}
		for i := range 100 {
			w.put(fmt.Sprintf("tree/many/%d/it's $(%d) *\n%s", i%7, i, strings.Repeat("x", 230)), fmt.Sprint(i))
		}
		tree, longAgo := w.from+"/tree", time.Unix(1e9, 0)
		must(t, os.Mkdir(tree+"/empty", 0o500), os.Chmod(tree+"/sizes/1", 0o755), os.Chmod(tree+"/sizes/5", 0o400),
			os.Symlink("sizes/2", tree+"/link"),
			os.Chtimes(tree+"/sizes/4", longAgo, longAgo), os.Chtimes(tree+"/many", longAgo, longAgo))

		w.cp("-rp", "tree", "").OK()
		rig.Same(t, describeTree(t, w.to+"/tree"), describeTree(t, tree))
		w.cp("-r", "tree/sizes", "renamed").OK()
		if info, _ := os.Stat(w.to + "/renamed/1"); w.got("renamed/5") != rig.Noise(256<<10) || info.Mode()&0o100 == 0 {
			t.Errorf("without -p: %v", info.Mode())
		}
	})
}

func TestCopyHasScpsHabits(t *testing.T) {
	bothWays(t, sandbox.Options{}, func(t *testing.T, w way) {
		w.put("a.log", "A")
		w.put("b.log", "B")
		w.put("dir/c", "C")
		w.cp("a.log", "b.log", "").OK()
		if n := len(w.Sessions()); n != 1 {
			t.Errorf("small files cost %d sessions", n)
		}
		must(t, os.Chmod(w.to+"/a.log", 0o640), os.Symlink("a.log", w.to+"/link"))
		w.cp("b.log", "link").OK()
		if info, _ := os.Stat(w.to + "/a.log"); w.got("a.log") != "B" || info.Mode() != 0o640 {
			t.Errorf("through a link: %q, %v", w.got("a.log"), info.Mode())
		}

		w.cp("a.log", "b.log", "absent").Fails("is not a folder")
		w.cp("a.log", "absent/x").Fails("absent")
		w.cp("dir", "").Fails("Use -r")
		w.cp("missing", "dir/c", "").Fails("missing")
		must(t, os.Symlink("..", w.from+"/dir/loop"), syscall.Mkfifo(w.to+"/pipe", 0o600))
		w.cp("-r", "dir", "").Fails("a link to a folder above it")
		w.cp("a.log", "pipe").Fails("not a regular file")
		rig.Same(t, w.names(), "a.log b.log c dir link pipe")
		if !w.upload {
			w.cp("*.log", "dir").OK()
			rig.Same(t, w.got("dir/a.log")+w.got("dir/b.log"), "AB")
		}
	})
}

func TestCopyRefusesBadRequests(t *testing.T) {
	r := parallel(t, sandbox.Options{})
	r.Proxy("cp", "a", "b").Fails("One side must be local")
	r.Proxy("cp", r.Login+":a", r.Login+":b").Fails("One side must be local")
	r.Proxy("cp", "--sessions", "0", r.Login+":a", ".").Fails("--sessions")
	r.Proxy("cp", "nobody@"+r.Instance.ID()+":a", ".").Fails("sshd denied it")

	// The pins are those of known-hosts.
	r.SSH(r.Login, "true").OK()
	must(t, r.Instance.ReplaceHostKeys())
	r.Proxy("cp", r.Login+":a", ".").Fails("known-hosts forget")
}

func TestCopyAddsSessionsWithinItsLimits(t *testing.T) {
	for name, test := range map[string]struct {
		spec        sandbox.InstanceSpec
		spoil       func(way)
		least, most int
	}{
		"freely":    {spoil: func(way) {}, least: 2, most: 5},
		"throttled": {spoil: func(w way) { w.Limit(sandbox.StartSession, 1, 1) }, least: 2, most: 5},
		"by sshd":   {spec: sandbox.InstanceSpec{MaxStartups: "1"}, spoil: func(way) {}, least: 2, most: 12},
		"refused": {spoil: func(w way) {
			w.awaitMoved(0)
			w.Deny("ssm:StartSession")
		}, least: 1, most: 1},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWay(rig.New(t, sandbox.Options{Instances: []sandbox.InstanceSpec{test.spec}}), false)
			data := w.put("big", rig.Noise(4<<20))
			copying := w.cp("--sessions=5", "big", "").Start()
			test.spoil(w)
			copying.OK()
			rig.Same(t, w.got("big"), data)
			n := len(w.Sessions())
			if n < test.least || n > test.most || len(w.OpenSessions()) > 0 || len(w.Calls(sandbox.SendSSHPublicKey)) != 1 {
				t.Errorf("%d sessions, %d open, %d pushes", n, len(w.OpenSessions()), len(w.Calls(sandbox.SendSSHPublicKey)))
			}
		})
	}
}

func TestCopyReplacesABadSession(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func(*channel.Session){
		"dead":     func(s *channel.Session) { s.Close("") },
		"silent":   func(s *channel.Session) { s.Vanish(false) },
		"crawling": func(s *channel.Session) { s.Impair(channel.Impairment{Loss: 0.97}, channel.Impairment{Loss: 0.6}) },
	} {
		t.Run(name, func(t *testing.T) {
			bothWays(t, sandbox.Options{}, func(t *testing.T, w way) {
				data := w.put("big", rig.Noise(2<<20))
				copying := w.cp("--sessions=1", "big", "").Start()
				w.awaitMoved(300 << 10)
				spoil(w.Sessions()[0])
				copying.OK()
				rig.Same(t, w.got("big"), data)
				rig.Same(t, w.names(), "big")
				if len(w.Sessions()) < 2 {
					t.Error("the session was kept")
				}
			})
		})
	}
}

func TestASourceThatChangesInMidCopyIsAnError(t *testing.T) {
	bothWays(t, sandbox.Options{}, func(t *testing.T, w way) {
		w.put("big", rig.Noise(2<<20))
		copying := w.cp("--sessions=1", "big", "").Start()
		w.awaitMoved(100 << 10)
		must(t, os.Chtimes(w.from+"/big", time.Unix(1e9, 0), time.Unix(1e9, 0)))
		copying.Fails("changed during the copy")
		rig.Same(t, w.names(), "")
	})
}

func TestAFullDiskOrDeniedPathHarmsNothing(t *testing.T) {
	t.Parallel()
	check := func(w way, copying *rig.Command, wants ...string) {
		w.put("big", rig.Noise(1<<20))
		rig.WriteFile(w.T, w.to+"/big", "old")
		copying.Fails(wants...)
		rig.Same(w.T, w.names()+" "+w.got("big"), "big old")
	}
	// A limit on a file's size stands in for the disk.
	const full = `trap "" XFSZ; ulimit -f 256; exec `
	withServer := func(t *testing.T, command string) way {
		spec := sandbox.InstanceSpec{SSHDConfig: []string{"ForceCommand " + command}}
		return newWay(parallel(t, sandbox.Options{Instances: []sandbox.InstanceSpec{spec}}), true)
	}
	t.Run("full here", func(t *testing.T) {
		w := newWay(parallel(t, sandbox.Options{}), false)
		check(w, w.Command("dash", append([]string{"-c", full + `"$@"`, "sh"}, w.cp("big", "").Args...)...),
			"cannot write", "Free some space")
	})
	t.Run("full there", func(t *testing.T) {
		tools.Need(t, "sftp-server")
		w := withServer(t, full+"sftp-server")
		check(w, w.cp("big", ""), "disk is full")
	})
	t.Run("denied", func(t *testing.T) {
		w := withServer(t, "internal-sftp -R")
		check(w, w.cp("big", ""), "permission denied")
	})
}

func TestCopyShowsProgressOnATerminal(t *testing.T) {
	w := newWay(parallel(t, sandbox.Options{}), false)
	w.put("big", rig.Noise(1500<<10))
	var screen rig.Output
	copying := w.cp("--sessions=1", "big", "")
	copying.Stderr = nil
	copying.StartOnTerminal(&screen)
	copying.OK()
	screen.Await(t, "Copied 1 file")
	if !regexp.MustCompile(`\d+%.*B/s.*\[\d+s:\d+s\]`).MatchString(screen.String()) {
		t.Errorf("no rate or time left in %q", screen.String())
	}
}
