//go:build linux

package transfer

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pkg/sftp"
	"go.uber.org/zap"

	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/tools"
)

// These tests give the real scp and the copier the same arguments, the same tree and the
// real sftp-server, and compare what they leave. In a command, the sources are under s
// and the destination under d.

// A comparison is a script that builds a tree, and a command to run in it.
type comparison struct {
	tree, command string
	// only is "upload" or "download", if the command makes sense just one way.
	only string
	// differs is from the row of docs/copy.md that says why the outcomes are not the same.
	differs string
	// labelled is a file that gets an extended attribute.
	labelled string
	// until is the release from which scp does as we do, if there is one.
	until *tools.Version
}

const usualTree = `mkdir -p s/dir/sub s/empty d/there; echo 1 >s/f; echo 22 >s/g; echo 3 >s/dir/h; echo 4 >s/dir/sub/i
	echo 5 >s/dir/.hidden; echo old >d/old; `

// replacements are compared on every kind of host.
var replacements = []comparison{
	{tree: "setfacl -m u:4242:r,g::- d/old", command: "s/f d/old"},
	{tree: "setfacl -m u:4242:r d/old; head -c 3000000 /dev/zero >s/f", command: "s/f d/old"},
	{tree: "setfacl -d -m u:4242:rw d", command: "s/f d/old"},
	{tree: "setfacl -d -m u:4242:rw d", command: "s/f d"},
	{tree: "cp s/* d 2>/dev/null; setfacl -m g:4242:r d/g", command: "s/f s/g d"},
	{tree: "chown 4242:4243 d/old; chmod 666 d/old", command: "s/f d/old"},
	{tree: "chgrp 4243 d/old; chmod 660 d/old", command: "s/f d/old"},
	{command: "s/f d/old", labelled: "d/old"},
	{command: "-p s/g d/old", labelled: "d/old"},
	{tree: "ln d/old d/twin", command: "s/f d/old"},
	{tree: "chmod 6755 d/old", command: "s/f d/old"},
	{tree: "chmod 4755 d/old; chmod 755 s/f", command: "-p s/f d/old"},
	{tree: "ln d/old d/twin; : >s/f", command: "s/f d/old"},
	{tree: "ln d/old d/twin; : >s/f; : >d/old", command: "s/f d/old"},
	{tree: "seq 300000 >s/f; seq 7 20000 >d/old", command: "s/f d/old", labelled: "d/old"},
	{tree: "seq 200000 >s/f; seq 7 300000 >d/old", command: "s/f d/old", labelled: "d/old"},
	{tree: "seq 300000 >s/f; truncate -s 1500000 d/old", command: "-p s/f d/old", labelled: "d/old"},
	{tree: "seq 200000 >s/f; chmod 400 s/f; chmod 751 s/g", command: "s/f s/g d"},
	{command: "-rp s/dir d"},
}

func argumentForms() []comparison {
	forms := []comparison{
		{tree: "chmod 751 s/f; chmod 400 s/g", command: "s/f s/g d"},
		{tree: "chmod 666 s/f; chmod 400 s/g", command: "-p s/f s/g d"},
		{tree: "chmod 640 d/old", command: "s/f d/old"},
		{tree: "chmod 640 d/old", command: "-p s/f d/old"},
		{tree: "chmod 444 d/old", command: "s/f d/old"},
		{tree: "chmod 000 s/f", command: "s/f s/g d"},
		{tree: "chmod 750 s/dir; chmod 500 s/dir/sub", command: "-r s/dir d"},
		{tree: "chmod 777 s/dir", command: "-r s/dir d"},
		{tree: "chmod 1755 s/dir; chmod 500 s/dir/sub", command: "-rp s/dir d"},
		{tree: "chmod 4755 s/f", command: "-p s/f d"},
		{tree: "head -c 3000000 /dev/zero | tr '\\0' x >s/f", command: "s/f d/old"},
		{tree: "echo x >'s/a b'; echo y >s/-dash; echo z >s/co:lon", command: "-r s d"},
		{tree: "ln -s f s/link", command: "s/link d"},
		{tree: "ln -s dir s/link", command: "-r s/link d"},
		{tree: "ln -s nothing s/link", command: "s/f s/link d"},
		{tree: "ln -s ../old d/there/f", command: "s/f d/there/"},
		{tree: "ln -s ../new d/there/f", command: "s/f d/there"},
		{tree: "ln -s there d/link", command: "s/f s/g d/link"},
		{tree: "ln -s there d/dir", command: "-r s/dir d"},
		{tree: "mkdir d/there/deep; ln -s there/deep d/link; echo mine >d/f", command: "s/f d/link/../f"},
		{tree: "ln -s dir/sub s/link", command: "s/link/../h d"},
		{tree: "mkdir d/f", command: "s/f s/g d"},
		{tree: "chgrp 4243 d; chmod g+s d", command: "s/f d"},
	}
	for command := range strings.SplitSeq("s/f d|s/f d/|s/f d/.|s/f d/new|s/f d/old|s/f d/new/|s/f d/old/|s/f d/no/new|"+
		"s/f d/there/..|s/f s/g d|s/f s/g d/old|s/f s/f d|s/absent d|s/f s/absent d|s/dir d|s/dir s/f d|-r s/f d/new|"+
		"-r s/dir d|-r s/dir/ d|-r s/dir/. d|-r s/dir d/new|-r s/dir/ d/new|-r s/dir d/old|"+
		"-r s/dir d/no/new|-r s/empty d|-r s/dir s/empty s/f d/there|-rp s/dir d/new|-p s/f d|./s//f ./d//|"+
		"$PWD/s/f $PWD/d|-r s/dir/sub/../sub d", "|") {
		forms = append(forms, comparison{command: command})
	}

	const names = `cd s; for n in a.log b.log .c.log s1 s2 sa ']' '-' '!' '^' 'st*r' 'q?' '[x]' 'b\s' 'a b' A; do
		echo "$n" >"./$n"; done; cd ..`
	for pattern := range strings.FieldsSeq(`*.log ?.log .*.log .c* s? s[12] s[!1] s[0-9] s[a-c1] [!a-s]  []] [!]] []-] ` +
		`[a-] [[?*] s[[:digit:]] [[:upper:]] [![:alpha:]] s[[:alpha:][:digit:]] st\*r q\? \[x\] b\\s \f [ s[1 ` +
		`*/h */*/i d*/.h* dir/* z* s1*** *g*g* {f,g} ./*.log dir/../?.log`) {
		forms = append(forms, comparison{tree: names, command: "-r s/" + pattern + " d", only: "download"})
	}
	return append(forms,
		comparison{tree: names, command: "s/*.log d/new", only: "download"},
		comparison{tree: names, command: "s/a.l* d/new", only: "download"},
		comparison{tree: names, command: "s/* d", only: "download"},
		comparison{tree: "echo x >'s/?'", command: "s/? d", only: "download"},
		comparison{tree: "echo x >'s/[z]'", command: "s/[z] d", only: "download"},
		comparison{tree: names, command: "-r s/*/ d", only: "download"},
		comparison{tree: names, command: "s/st*r s/[x] d", only: "upload"})
}

var deliberateDifferences = []comparison{
	{tree: "mkfifo s/dir/pipe", command: "-r s/dir d", differs: "A pipe, socket or device"},
	{command: "s/absent s/f d", only: "upload", differs: "A source that is missing"},
	{command: "-r s/dir d/new/", only: "upload", differs: "`-r dir new/`"},
	{command: "s/f s/g d/new", only: "upload", differs: "Several sources, and no such folder"},
	{tree: "echo other >s/dir/f", command: "s/f s/dir/f d", differs: "Two sources with one name"},
	{
		tree: "mkdir -m 700 d/dir", command: "-r s/dir d", only: "upload", differs: "A folder that exists",
		until: &tools.Version{Major: 10, Minor: 3},
	},
	{tree: "chmod g+s d", command: "-r s/dir d", only: "upload", differs: "setgid"},
	{tree: "chmod 777 s/dir", command: "-rp s/dir d", only: "download", differs: "`-p` and folders"},
	{tree: "mkdir d/dir; ln -s ../../s/g d/dir/h", command: "-r s/dir d", only: "download", differs: "leads out"},
	{tree: "echo x >'s/[f]'", command: "s/[f] d", only: "download", differs: "that very name"},
	{command: "s/[^f] d", only: "download", differs: "`[^a]`"},
}

// generated returns a random tree and command, clear of the differences that docs/copy.md lists.
func generated(seed uint64) comparison {
	random := rand.New(rand.NewPCG(seed, 0))
	pick := func(choices string) string {
		words := strings.Fields(choices)
		return words[random.IntN(len(words))]
	}
	var script strings.Builder
	var fill func(folder string, depth int, isSource bool)
	fill = func(folder string, depth int, isSource bool) {
		for _, name := range []string{"a", "b.log", ".c", "x", "y"} {
			path := folder + "/" + name
			isFolder := name == "x" || name == "y"
			switch {
			case random.IntN(4) == 0, isFolder && depth == 2:
			case isFolder:
				// scp resets the mode of a folder that exists, so both sides have the same.
				fmt.Fprintf(&script, "mkdir -m %s %s\n", map[string]string{"x": "755", "y": "750"}[name], path)
				fill(path, depth+1, isSource)
			case !isSource && random.IntN(5) == 0:
				fmt.Fprintf(&script, "echo linked >%s.real; ln -s %s.real %[1]s\n", path, name)
			default:
				fmt.Fprintf(&script, "yes %d | head -c %s >%s\n", random.Int(), pick("0 1 900 32768 70000 1100000"), path)
				fmt.Fprintf(&script, "chmod %s %s\n", pick("644 644 600 755 664 640 666"), path)
				if !isSource {
					fmt.Fprintf(&script, "%s %s\n", strings.ReplaceAll(
						pick(": : chgrp_4243 setfacl_-m_u:4242:r setfacl_-m_g:4242:rw,g::-"), "_", " "), path)
				}
			}
		}
	}
	script.WriteString("rm -r s d; mkdir s d\n")
	fill("s", 0, true)
	fill("d", 0, false)
	sources := pick("s/a s/x s/x/ s/x/. s/. s/y s/a_s/x s/b.log_s/.c_s/y s/x/y s/x/a")
	destination := pick("d d/ d/.")
	if !strings.Contains(sources, "_") {
		destination = pick("d d/ d/new d/a")
	}
	command := pick("-r -r -rp -p -") + " " + strings.ReplaceAll(sources, "_", " ") + " " + destination
	return comparison{tree: script.String(), command: strings.TrimPrefix(command, "- ")}
}

func TestBesideScp(t *testing.T) {
	comparisons := slices.Concat(argumentForms(), replacements, deliberateDifferences)
	for seed := range uint64(24) {
		comparisons = append(comparisons, generated(seed))
	}
	users := map[string]*syscall.Credential{"as ourselves": nil}
	if os.Getuid() == 0 {
		users["without root"] = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	for name, user := range users {
		for _, way := range []string{"upload", "download"} {
			t.Run(way+" "+name, func(t *testing.T) {
				t.Parallel()
				b := newBench(t, user)
				for _, c := range comparisons {
					if c.only == "" || c.only == way {
						b.compare(t, c, way == "upload")
					}
				}
			})
		}
	}
}

// A host is how an instance falls short of a full Linux.
type host struct {
	noCommands bool
	path       string // the PATH of its commands, if it is not ours
	denied     string // SFTP requests
}

func hostNamed(name, dir string) host {
	return map[string]host{
		"only SFTP":                   {noCommands: true},
		"no Python, as under BusyBox": {path: dir + "/few"},
		"no rename":                   {denied: "rename,posix-rename"},
	}[name]
}

func TestBesideScpOnOtherHosts(t *testing.T) {
	for _, name := range []string{"only SFTP", "no Python, as under BusyBox", "no rename"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := newBench(t, nil)
			b.host = name
			b.shell(t, b.dir, `mkdir few; for p in sh uname dd head sha256sum; do ln -s "$(command -v $p)" few; done`)
			for _, c := range replacements {
				b.compare(t, c, true)
			}
		})
	}
}

func TestEachDeliberateDifferenceIsInTheManual(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/copy.md")
	must(t, err)
	for _, c := range deliberateDifferences {
		if !strings.Contains(string(manual), c.differs) {
			t.Errorf("nothing on %q", c.differs)
		}
	}
}

// nobody has a name on every system, which scp insists on.
const nobody = 65534

// bench has the programs, in a folder that anyone may use.
type bench struct {
	dir, bin    string
	scp, server string
	version     tools.Version // scp's
	host        string        // for hostNamed
	// as is whom to run the copies as. The trees are built with all of the test's own rights.
	as           *syscall.Credential
	capabilities []uintptr
}

// yardstick returns the scp to compare with. Before 9.0, scp's SFTP was an experiment that gave up at
// the first bad file, so the system's scp stands in for such a release.
func yardstick(t *testing.T) (string, tools.Version) {
	versionIn := func(folder string) tools.Version {
		said, err := exec.Command(filepath.Join(folder, "ssh"), "-V").CombinedOutput()
		must(t, err)
		return tools.VersionIn(string(said))
	}
	folder := filepath.Dir(tools.Need(t, "scp"))
	if !versionIn(folder).AtLeast(9, 0) {
		folder = tools.Dir()
	}
	return filepath.Join(folder, "scp"), versionIn(folder)
}

func newBench(t *testing.T, as *syscall.Credential) bench {
	b := bench{bin: tools.Dir(), server: tools.Need(t, "sftp-server"), as: as}
	b.scp, b.version = yardstick(t)
	tools.Need(t, "setfacl")
	var err error
	b.dir, err = os.MkdirTemp("", "scp")
	must(t, err, os.Chmod(b.dir, 0o755))
	t.Cleanup(func() { b.shell(t, b.dir, `chmod -R u+rwx . && rm -rf "$PWD"`) })
	self, err := os.Executable()
	must(t, err)
	b.shell(t, b.dir, "install -m 755 "+safetext.QuoteShell(self)+" copier")

	probe := exec.Command(filepath.Join(b.bin, "setfacl"), "--version")
	probe.SysProcAttr = &syscall.SysProcAttr{Credential: as}
	if as != nil && probe.Run() != nil {
		// The checkout is private. Both copiers may then read anything, but still write only their own.
		const capDACReadSearch = 2
		b.capabilities = []uintptr{capDACReadSearch}
	}
	return b
}

func (b bench) shell(t *testing.T, dir, script string) {
	command := exec.Command("/bin/sh", "-c", "umask 022\n"+script)
	command.Dir = dir
	command.Env = append(os.Environ(), "PATH="+b.bin+":"+os.Getenv("PATH"))
	// Without root, a chown fails for both trees alike.
	if output, err := command.CombinedOutput(); err != nil && os.Getuid() == 0 {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
}

// runMark in the environment makes the test binary run the copier, with scp's arguments.
const runMark = "TRANSFER_TEST_SERVER"

// hostMark in the environment has the name of the copier's host.
const hostMark = "TRANSFER_TEST_HOST"

func TestMain(m *testing.M) {
	if server := os.Getenv(runMark); server != "" {
		if err := copyAsScpWould(server, os.Args[1:]); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	m.Run()
}

func copyAsScpWould(server string, arguments []string) error {
	request := Request{Sessions: 1}
	if flags, ok := strings.CutPrefix(arguments[0], "-"); ok {
		request.Recursive, request.Preserve = strings.Contains(flags, "r"), strings.Contains(flags, "p")
		arguments = arguments[1:]
	}
	if err := request.ParseOperands(arguments, "linux"); err != nil {
		return err
	}
	job := Copy{Request: request, State: statedir.Dir(""), Logger: zap.NewNop()}
	result := job.run(context.Background(), local{}, func(context.Context, bool) (*session, error) {
		return serve(server, hostNamed(os.Getenv(hostMark), filepath.Dir(os.Args[0])))
	})
	return errors.Join(append(result.Failures, result.Err)...)
}

// serve starts an sftp-server, as scp -D does.
func serve(program string, h host) (*session, error) {
	server := exec.Command(program)
	if h.denied != "" {
		server.Args = append(server.Args, "-P", h.denied)
	}
	requests, inErr := server.StdinPipe()
	replies, outErr := server.StdoutPipe()
	if err := errors.Join(inErr, outErr, server.Start()); err != nil {
		return nil, err
	}
	files, err := newRemote(replies, requests)
	files.execute = func(ctx context.Context, command string) (string, error) {
		if h.noCommands {
			return "This service allows sftp connections only.\n", nil
		}
		shell := exec.CommandContext(ctx, "/bin/sh", "-c", command)
		shell.Env = append(os.Environ(), "PATH="+cmp.Or(h.path, os.Getenv("PATH")))
		output, err := shell.Output()
		return string(output), err
	}
	return newSession(files, pipeStream{files.sftp}, time.Millisecond), err
}

type pipeStream struct{ client *sftp.Client }

func (pipeStream) Traffic() int64 { return 0 }
func (s pipeStream) Abort()       { _ = s.client.Close() }

func (b bench) compare(t *testing.T, c comparison, upload bool) {
	t.Helper()
	theirs, scpSaid := b.leaves(t, c, upload, b.scp, "-q", "-D", b.server)
	ours, weSaid := b.leaves(t, c, upload, filepath.Join(b.dir, "copier"))
	differs := c.differs != ""
	if c.until != nil && b.version.AtLeast(c.until.Major, c.until.Minor) {
		differs = false
	}
	if slices.Equal(ours, theirs) == differs {
		only := func(a, b []string) string {
			inBoth := func(line string) bool { return slices.Contains(b, line) }
			return strings.Join(slices.DeleteFunc(slices.Clone(a), inBoth), "\n")
		}
		t.Errorf("upload=%v: %s\nafter: %.300s\nscp left:\n%s\nand said: %s\nwe left:\n%s\nand said: %s",
			upload, c.command, c.tree, only(theirs, ours), scpSaid, only(ours, theirs), weSaid)
	}
}

// leaves builds the tree afresh, runs a program in it, and describes the outcome.
func (b bench) leaves(t *testing.T, c comparison, upload bool, program ...string) (outcome []string, said string) {
	dir := filepath.Join(b.dir, "tree")
	must(t, os.Mkdir(dir, 0o755))
	own := ":"
	if b.as != nil {
		own = fmt.Sprintf("find . -user 0 -exec chown -h %d {} +; find . -group 0 -exec chgrp -h %[1]d {} +", b.as.Uid)
	}
	b.shell(t, dir, usualTree+c.tree+"\n"+own+"\nfind . -exec touch -h -d @1000000000 {} +")
	defer b.shell(t, b.dir, "chmod -R u+rwx tree; rm -rf tree")
	if c.labelled != "" {
		must(t, syscall.Setxattr(filepath.Join(dir, c.labelled), "user.label", []byte("keep"), 0))
	}

	words := strings.Fields(strings.ReplaceAll(c.command, "$PWD", dir))
	for i, word := range words {
		if !strings.HasPrefix(word, "-") && (i == len(words)-1) == upload {
			words[i] = "u@host:" + word
		}
	}
	command := exec.Command("/bin/sh", slices.Concat([]string{"-c", `umask 022; exec "$@"`, "sh"}, program, words)...)
	command.Dir = dir
	command.Env = append(os.Environ(), runMark+"="+b.server, hostMark+"="+b.host, "GORACE=atexit_sleep_ms=0")
	command.SysProcAttr = &syscall.SysProcAttr{Credential: b.as, AmbientCaps: b.capabilities}
	output, err := command.CombinedOutput()
	return append(describeTree(t, dir), fmt.Sprint("succeeded: ", err == nil)), string(output)
}

func describeTree(t *testing.T, root string) (lines []string) {
	must(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, _ error) error {
		info, err := entry.Info()
		if err != nil {
			return err
		}
		described, _ := describe(info, nil)
		line := fmt.Sprintf("%s %v %d:%d", path[len(root):], info.Mode(), described.UID, described.GID)
		// Any other time is that of the run.
		line += fmt.Sprint(" old=", info.ModTime().Unix() == 1e9 && !info.IsDir())
		if info.Mode().IsRegular() {
			content, _ := os.ReadFile(path)
			line += fmt.Sprintf(" %d bytes %.4x", len(content), sha256.Sum256(content))
		}
		if target, err := os.Readlink(path); err == nil {
			line += " -> " + target
		} else {
			for _, key := range []string{"system.posix_acl_access", "user.label"} {
				value := make([]byte, 256)
				size, _ := syscall.Getxattr(path, key, value)
				line += fmt.Sprintf(" %s=%x", key, value[:max(size, 0)])
			}
		}
		lines = append(lines, line)
		return nil
	}))
	return lines
}

func TestAPrivateFileIsPrivateFromItsFirstMoment(t *testing.T) {
	s, err := serve(tools.Need(t, "sftp-server"), host{})
	must(t, err)
	defer s.stream.Abort()
	dir := t.TempDir()
	made, err := s.files.open(dir+"/file", os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	must(t, err)
	_, err = made.WriteAt(noise(100<<10, 1), 0)
	must(t, err, made.Close(), s.files.mkdir(dir+"/folder", 0o700))
	for name, want := range map[string]fs.FileMode{"/file": 0o600, "/folder": 0o700} {
		if info, err := s.files.Stat(dir + name); err != nil || info.Mode.Perm() != want {
			t.Errorf("%s is %v: %v", name, info.Mode, err)
		}
	}
}
