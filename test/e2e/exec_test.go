package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

type execRecord struct {
	ID, Name, Account, Region, User string
	Status, Signal, Error           string
	ExitCode                        *int `json:"exit_code"`
	Stdout, Stderr                  string
	StdoutBase64                    []byte `json:"stdout_base64"`
	Truncated                       bool
}

func execRecords(t *testing.T, result rig.Result, want int) (records []execRecord) {
	t.Helper()
	if err := json.Unmarshal([]byte(result.Stdout), &records); err != nil || len(records) != want {
		t.Fatalf("%d records, %v: %.1000s\n%s", len(records), err, result.Stdout, result.Stderr)
	}
	return records
}

func sortedLines(text string) string {
	return strings.Join(slices.Sorted(strings.Lines(text)), "")
}

func webServer(name string) sandbox.InstanceSpec {
	return sandbox.InstanceSpec{Name: name, Tags: map[string]string{"Role": "web", "ssm-proxy:user": "ubuntu"}}
}

func TestExecRunsOnceOnEachMatchAndAccountsForAll(t *testing.T) {
	stopped := webServer("old")
	stopped.State = sandbox.Stopped
	offline := webServer("lost")
	offline.Disconnected = true
	r := parallel(t, sandbox.Options{Instances: []sandbox.InstanceSpec{
		webServer("web"), webServer("web"), {Name: "db"}, stopped, offline, {Name: "bystander"},
	}})
	first, second := r.Instances()[0].ID(), r.Instances()[1].ID()

	result := r.Proxy("exec", "Role=web", first, "ec2-user@db", "--",
		`printf '%s\nlast' $USER; echo oops >&2; test $USER = ubuntu || exit 3`).Run()
	wantStatus(t, result, 1)
	rig.Same(t, sortedLines(result.Stdout), fmt.Sprintf(
		"db: ec2-user\ndb: last\nweb(%[1]s): last\nweb(%[1]s): ubuntu\nweb(%[2]s): last\nweb(%[2]s): ubuntu\n",
		first, second))
	rig.Contains(t, result.Stderr, "db: oops\n", "ssm-proxy: db: exit status 3\n",
		"ssm-proxy: old: not run: it is stopped\n", "ssm-proxy: lost: not run: ", "--start",
		"ssm-proxy: 2 of 5 succeeded; 1 failed: db; 2 not run: lost, old\n")

	result = r.Proxy("exec", "web", "--", "cat").Run()
	wantStatus(t, result, 0)
	rig.Same(t, result.Stdout, "")
	rig.Contains(t, result.Stderr, "2 of 2 succeeded\n")
}

func TestExecRefusesInputThatItWouldNotPassOn(t *testing.T) {
	r := parallel(t, sandbox.Options{})
	file := r.RemotePath("app.conf")
	rig.WriteFile(t, file, "old")
	result := r.Command("sh", "-c", `{ ssm-proxy exec "$0" -- tee app.conf; echo $?; cat; } <"$1"`,
		r.Login, r.Write("input", "left")).Run()
	rig.Same(t, result.Stdout, "1\nleft")
	rig.Contains(t, result.Stderr, "nothing was run: there is input on stdin")
	rig.Same(t, rig.ReadFile(t, file), "old")

	// The input comes only once the command has started, and the command ends only once it has come.
	late := `{ until [ -e "$1.started" ]; do sleep 0.05; done; echo new; : >"$1.sent"; } |
		ssm-proxy exec "$0" -- ": >app.conf.started; until [ -e app.conf.sent ]; do sleep 0.05; done"`
	result = r.Command("sh", "-c", late, r.Login, file).Run()
	wantStatus(t, result, 1)
	rig.Contains(t, result.Stderr, "there is input on stdin")

	// A command that reads its input cannot end before a slow producer has spoken, and one that does not is not held up.
	slow := `{ until [ -e "$1.reading" ]; do sleep 0.05; done; sleep 1; echo new; } |
		ssm-proxy exec "$0" -- ": >app.conf.reading; cat"`
	wantStatus(t, r.Command("sh", "-c", slow, r.Login, file).Run(), 1)
	idle := r.Proxy("exec", r.Login, "--", "true")
	defer func(stdin io.Closer) { _ = stdin.Close() }(idle.StartPiped())
	wantStatus(t, idle.Wait(), 0)
}

func TestExecSaysWhatItCoversAndWhoWaits(t *testing.T) {
	t.Parallel()
	r := rig.NewFleet(t, sandbox.Options{Instances: []sandbox.InstanceSpec{
		{Name: "db", State: sandbox.Stopped}, {Name: "db"}, {Name: "db"}, {Name: "db", Region: "eu-west-1"},
	}})
	setUp(r, "", "--all-profiles", "--regions=eu-west-1")
	setUpAgain(r, "--all-profiles")
	result := r.Proxy("exec", "--profile=prod", "--parallel=1", "--start", "db", "--", "true").Run()
	wantStatus(t, result, 0)
	rig.Same(t, result.Stderr, "ssm-proxy: working on 1 of 2 machines at a time, so 1 must wait for a command to end; "+
		"--parallel changes that\nssm-proxy: searched profile prod in us-east-1 (not in eu-west-1); left out 1 stopped: "+
		r.Instance.ID()+"\nssm-proxy: 2 of 2 succeeded\n")
	rig.Contains(t, r.Proxy("exec", "db.prod.ssm", "--", "true").Run().Stderr, "in us-east-1,eu-west-1;", "3 of 3")
}

func TestExecRunsNothingUnlessEveryTargetIsClear(t *testing.T) {
	r := parallel(t, sandbox.Options{Instances: []sandbox.InstanceSpec{webServer("web")}})
	for want, arguments := range map[string][]string{
		"cannot find absent":     {"web", "absent", "--", "true"},
		"cannot find i-00000000": {"web", "i-00000000", "--", "true"},
		"not commas":             {"web,db", "--", "true"},
		"two users":              {"a@web", "b@Role=web", "--", "true"},
		"then --":                {"web", "true"},
		"must come first":        {"--", "true"},
		"no command":             {"web", "--"},
		"command is empty":       {"web", "--", " ", ""},
		"is not a target":        {"@web", "--", "true"},
		"--parallel must":        {"web", "--parallel", "0", "--", "true"},
	} {
		rig.Same(t, r.Proxy(append([]string{"exec"}, arguments...)...).Fails(want).Stdout, "")
	}
	if calls := r.Calls(sandbox.StartSession); len(calls) > 0 {
		t.Errorf("%d sessions were started", len(calls))
	}
}

func TestExecTakesItsWordsAsSSHDoes(t *testing.T) {
	r := parallel(t, sandbox.Options{})
	for _, words := range [][]string{
		{"printf", `'<%s>'`, "a  b", `"c  d"`, "", "$HOME", "--json", "--", "é*", ";", "exit", "4"},
		{"echo one\necho two >&2 | cat; tty; cat"},
		{"no-such-program"},
	} {
		want := r.SSH(append([]string{"-n", "--", r.Login}, words...)...).Run()
		got := execRecords(t, r.Proxy(append([]string{"exec", "--json", r.Login, "--"}, words...)...).Run(), 1)[0]
		if got.Stdout != want.Stdout || got.Stderr != want.Stderr || *got.ExitCode != want.Code {
			t.Errorf("%q gave %+v, and with ssh %+v", words, got, want)
		}
	}
}

func TestExecJSONKeepsBytesAndSaysHowEachEnded(t *testing.T) {
	r := parallel(t, sandbox.Options{Instances: []sandbox.InstanceSpec{
		webServer("binary"), webServer("killed"), webServer("cut"), {Name: "nobody", Users: []string{"other"}},
	}})
	for i, script := range []string{`printf 'a\377\0'`, "kill -KILL $$", "kill -KILL $PPID"} {
		rig.WriteFile(t, filepath.Join(r.Instances()[i].Home("ubuntu"), "script"), script)
	}
	result := r.Proxy("exec", "--json", "Role=web", "ubuntu@nobody", "--", ". ./script").Run()
	wantStatus(t, result, 1)
	byName := map[string]execRecord{}
	for _, record := range execRecords(t, result, 4) {
		byName[record.Name] = record
	}
	for name, want := range map[string]string{"binary": "ok", "killed": "failed", "cut": "unknown", "nobody": "not-run"} {
		got := byName[name]
		if got.Status != want || (got.ExitCode != nil) != (want == "ok") || got.User != "ubuntu" {
			t.Errorf("%s: %+v", name, got)
		}
	}
	binary := byName["binary"]
	rig.Same(t, string(binary.StdoutBase64), "a\xff\x00")
	rig.Same(t, binary.ID+binary.Account+binary.Region, r.Instance.ID()+sandbox.Account+r.Region())
	rig.Same(t, byName["killed"].Signal, "KILL")
	rig.Contains(t, byName["cut"].Error, "may be incomplete")
}

// sshd reports the exit at once, though a child still holds the output open.
func TestExecDoesNotTrustAStatusThatCameBeforeALostConnection(t *testing.T) {
	r := parallel(t, sandbox.Options{})
	command := r.Proxy("exec", r.Login, "--",
		`(while kill -0 $$ 2>/dev/null; do sleep 0.05; done; while echo more; do sleep 0.05; done) &`).Start()
	command.Out.Await(t, "more\n"+r.Instance.ID()+": more\n")
	r.Sessions()[0].Close("")
	wantStatus(t, command.Wait(), 1)
	rig.Contains(t, command.Err.String(), "exit status 0: the connection was lost", "1 unknown")
}

func TestExecKeepsToItsParallelism(t *testing.T) {
	web := webServer("web")
	r := parallel(t, sandbox.Options{Instances: []sandbox.InstanceSpec{web, web, web, web}})
	// Each command takes one of two seats, and the first two wait for each other.
	script := `cd ` + r.Dir + `; if mkdir a 2>&-; then seat=a; else mkdir b || exit; seat=b; fi; touch met-$seat
		until test -e met-a -a -e met-b; do sleep 0.05; done; sleep 0.2; rmdir $seat`
	wantStatus(t, r.Proxy("exec", "--parallel", "2", "web", "--", script).Run(), 0)
}

func TestExecWithAnyRunsOnOneThatAnswers(t *testing.T) {
	web := webServer("web")
	r := parallel(t, sandbox.Options{Instances: []sandbox.InstanceSpec{web, web, web}})
	for _, target := range [][]string{{"--any", "web"}, {"any.web"}} {
		r.Inject(sandbox.StartSession, sandbox.Fault{Code: "TargetNotConnected", Times: 1})
		result := r.Proxy(slices.Concat([]string{"exec"}, target, []string{"--", "echo hello"})...).Run()
		wantStatus(t, result, 0)
		rig.Same(t, result.Stdout, "web("+r.Instances()[1].ID()+"): hello\n")
	}
}

func TestExecGivesEachTargetItsOwnSuffix(t *testing.T) {
	west := webServer("web")
	west.Region = "eu-west-1"
	south := webServer("web")
	south.Region = "ap-south-1"
	r := parallel(t, sandbox.Options{Instances: []sandbox.InstanceSpec{webServer("web"), west, south}})
	for suffix, region := range map[string]string{"west": west.Region, "south": south.Region} {
		wantStatus(t, r.Proxy("setup", "--ssh-config", r.Path("mine"), "--suffix", suffix, "--region", region).Run(), 0)
	}
	result := r.Proxy("exec", "--json", "--parallel", "1", "web.west.ssm", "web", "web.south.ssm", "--", "true").Run()
	wantStatus(t, result, 0)
	var regions []string
	for _, record := range execRecords(t, result, 3) {
		regions = append(regions, record.Region)
	}
	rig.Same(t, strings.Join(regions, " "), "eu-west-1 us-east-1 ap-south-1")
}

func TestCtrlCEndsEverySessionAndCommandOfExec(t *testing.T) {
	fleet := []sandbox.InstanceSpec{webServer("a"), webServer("b"), webServer("c")}
	// An older sshd that is not run by root refuses to signal, so b's command is only cut off.
	fleet[0].RecentSSHD = true
	r := parallel(t, sandbox.Options{Instances: fleet})
	command := r.Proxy("exec", "--parallel", "2", "Role=web", "--",
		`exec 2>&-; trap 'touch told; exit 0' TERM; echo ready; while :; do sleep 0.05; done`).Start()
	command.Out.Await(t, "a: ready")
	command.Out.Await(t, "b: ready")
	command.SignalGroup(syscall.SIGINT)
	wantStatus(t, command.Wait(), 1)
	rig.Contains(t, command.Err.String(), "c: not run: interrupted", "0 of 3 succeeded")
	told := filepath.Join(r.Instance.Home("ubuntu"), "told")
	rig.Await(t, "the command's signal", func() bool { return rig.Exists(told) })
	if len(r.Sessions()) != 2 {
		t.Errorf("%d sessions", len(r.Sessions()))
	}
}

func TestExecEndsThoughItsReaderLeavesOrStalls(t *testing.T) {
	r := parallel(t, sandbox.Options{})
	for _, leaves := range []bool{true, false} {
		reader, writer, err := os.Pipe()
		if err != nil {
			t.Fatal(err)
		}
		command := r.Proxy("exec", r.Login, "--", "yes")
		command.Stdout = writer
		command.Start()
		_ = writer.Close()
		line, _ := bufio.NewReader(reader).ReadString('\n')
		rig.Same(t, line, r.Instance.ID()+": y\n")
		if leaves {
			_ = reader.Close()
		} else {
			command.Signal(syscall.SIGINT)
		}
		wantStatus(t, command.Wait(), 1)
		rig.Contains(t, command.Err.String(), "0 of 1 succeeded")
		_, _ = io.Copy(io.Discard, reader)
		_ = reader.Close()
	}
}
