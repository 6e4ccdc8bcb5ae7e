package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

// inHome returns a path in the home of the user that webServer names.
func inHome(r *rig.Rig, n int, name string) string {
	return filepath.Join(r.Instances()[n].Home("ubuntu"), name)
}

func webServers(names ...string) (options sandbox.Options) {
	for _, name := range names {
		options.Instances = append(options.Instances, webServer(name))
	}
	return options
}

func TestExecPreviewsAndLeavesOutWhatIsDown(t *testing.T) {
	options := webServers("up", "old", "lost")
	options.Instances[1].State, options.Instances[2].Disconnected = sandbox.Stopped, true
	r := quick(t, options)
	table := r.Proxy("exec", "--dry-run", "Role=web", "--", "true").Says("3 matched, and nothing was run")
	rig.Contains(t, strings.Join(strings.Fields(table), " "),
		r.Instance.ID()+" up "+sandbox.Account+" us-east-1 ubuntu running online",
		"ubuntu stopped", "ubuntu running offline")
	rig.Same(t, len(r.Calls(sandbox.StartSession, sandbox.SendSSHPublicKey)), 0)

	rig.Same(t, r.Proxy("exec", "--online", "Role=web", "--", "echo hi").Says("1 of 1 succeeded",
		"left out 1 stopped: "+r.Instances()[1].ID(), "left out 1 offline: "+r.Instances()[2].ID()), "up: hi\n")
	r.Proxy("exec", "--online", "old", "lost", "--", "true").Fails("no match is online")
	r.Proxy("exec", "--online", "--start", "old", "--", "true").Fails("--online leaves out")
}

func TestExecCoversEveryAccountOrNone(t *testing.T) {
	r := company(t)
	var machines []struct{ ID, Account, Label string }
	listed := r.Proxy("exec", "--all", "--dry-run", "--json", "bastion").Says("profile tools in us-east-1,")
	if err := json.Unmarshal([]byte(listed), &machines); err != nil || len(machines) != 2 {
		t.Fatalf("%v: %s", err, listed)
	}
	rig.Same(t, machines[1].Account, rig.AccountOf("staging"))
	for _, word := range []string{"bastion.prod.ssm", "bastion.eu-west-1", "any.bastion"} {
		r.Proxy("exec", "--all", word, "--", "true").Fails("--all")
	}
	r.Proxy("exec", "--all", "bast", "--", "true").Fails("matches no machine")

	// The first profile of staging's account may only read.
	addToAWSConfig(r, strings.ReplaceAll(profileSection(r, "staging"), "staging", "staging-admin"))
	setUpAgain(r, "--suffix=admin", "--profile=staging-admin", "--reason=due")
	r.Enforce(func(call sandbox.Call) bool {
		return call.Operation != sandbox.StartSession || call.Account == sandbox.Account || call.Reason == "due"
	})
	rig.Same(t, sortedLines(r.Proxy("exec", "--all", "bastion", "--", "pwd").Says("2 of 2 succeeded")), sortedLines(
		fmt.Sprintf("bastion(%s): %sbastion(%s): %s",
			prodBastion, homeOn(r, prodBastion), stagingBastion, homeOn(r, stagingBastion))))

	r.Enforce(func(call sandbox.Call) bool {
		return call.Operation != sandbox.DescribeInstances || call.Account != rig.AccountOf("dev")
	})
	calls := r.Recording()
	result := r.Proxy("exec", "--all", "bastion", "--", "true").Run()
	wantStatus(t, result, 1)
	rig.Contains(t, result.Stderr, "profile dev", "nothing was run")
	rig.Lacks(t, fmt.Sprint(calls()), "StartSession")
}

func profileSection(r *rig.Rig, name string) string {
	_, rest, _ := strings.Cut(rig.ReadFile(r.T, r.ConfigFile()), "[profile "+name+"]")
	section, _, _ := strings.Cut(rest, "\n[")
	return "\n[profile " + name + "]" + section + "\n"
}

func TestExecRollsUntilAFailureAndKeepsEachResult(t *testing.T) {
	r := parallel(t, webServers("a", "b/../x", "c"))
	rig.WriteFile(t, inHome(r, 0, "healthy"), "")
	roll := []string{"exec", "Role=web", "--parallel=1", "--fail-fast", "--out", r.Path("out"), "--",
		`printf 'out\377'; echo err >&2; test -e healthy || exit 3`}
	result := r.Proxy(roll...).Run()
	wantStatus(t, result, 1)
	rig.Contains(t, result.Stderr, "--fail-fast started no more", "1 of 3 succeeded; 1 failed: b/../x; 1 not run: c")
	rig.Same(t, len(r.Sessions()), 2)
	for name, want := range map[string]string{
		"a/stdout": "out\xff", "a/stderr": "err\n", "a/status": "0\n", "c/stdout": "", "c/status": "not-run\n",
		"b_.._x(" + r.Instances()[1].ID() + ")/status": "3\n",
	} {
		rig.Same(t, rig.ReadFile(t, r.Path("out/"+name)), want)
	}
	r.Proxy(roll...).Fails("is not empty")
}

func TestExecTimesOutAndCountsOnATerminal(t *testing.T) {
	r := parallel(t, webServers("a", "b"))
	var screen rig.Output
	command := r.Proxy("exec", "Role=web", "--parallel=1", "--", "until [ -e go ]; do sleep 0.05; done; cat go")
	command.Stdin, command.Stdout, command.Stderr = strings.NewReader(""), nil, nil
	command.StartOnTerminal(&screen)
	screen.Await(t, "0 done, 1 running, 1 waiting, 0 failed")
	rig.WriteFile(t, inHome(r, 0, "go"), "")
	screen.Await(t, "1 done, 1 running, 0 waiting, 0 failed")
	rig.WriteFile(t, inHome(r, 1, "go"), "")
	wantStatus(t, command.Wait(), 0)

	// Whether the login or the command is under way by then depends on the load.
	result := r.Proxy("exec", "a", "--timeout=2s", "--", "trap 'exit 0' TERM; sleep 100 & wait").Run()
	wantStatus(t, result, 1)
	rig.Contains(t, result.Stderr, "timed out after 2s")
}

func TestExecGivesEveryMachineAllOfItsInput(t *testing.T) {
	r := parallel(t, webServers("a", "b"))
	data := rig.Noise(3 << 20)
	wantStatus(t, r.Proxy("exec", "--stdin", "Role=web", "--", "cat >got").Input(data).Run(), 0)
	for n := range 2 {
		rig.Same(t, rig.ReadFile(t, inHome(r, n, "got")), data)
	}
	wantStatus(t, r.Proxy("exec", "--stdin", "a", "--", "true").Input(data).Run(), 0)
	r.Proxy("exec", "--stdin", "a", "--", "cat >got").Input("x").With("TMPDIR=/nowhere").Fails("nothing was run")
}

func TestExecRunsAScriptAndRemovesIt(t *testing.T) {
	options := webServers("a")
	options.Instances[0].SSHDConfig = []string{"MaxSessions 1"}
	r := parallel(t, options)
	isLeft := func() bool {
		left, _ := filepath.Glob(inHome(r, 0, ".ssm-proxy-*"))
		return len(left) > 0
	}
	script := r.Write("it's.sh",
		"\ufeff#!/bin/sh -e\nls -ld \"${0%/*}\" | cut -c1-10\nprintf '<%s>' \"$@\"; cat; false; echo on\n")
	result := r.Proxy("exec", "a", "--stdin", "--script", script, "--", "x  y", "$HOME", `'\`, "").Input("in").Run()
	wantStatus(t, result, 1)
	rig.Same(t, result.Stdout, "a: drwx------\na: <x  y><$HOME><'\\><>in\n")
	rig.Contains(t, result.Stderr, "exit status 1")
	rig.Same(t, r.Proxy("exec", "a", "--script", r.Write("plain", "echo $#")).Says("1 of 1"), "a: 0\n")
	rig.Same(t, isLeft(), false)

	waiting := r.Proxy("exec", "a", "--script",
		r.Write("wait.sh", "echo started; until [ -e go ]; do sleep 0.05; done")).Start()
	waiting.Out.Await(t, "started")
	waiting.Signal(os.Interrupt)
	wantStatus(t, waiting.Wait(), 1)
	rig.WriteFile(t, inHome(r, 0, "go"), "") // Not every sshd passes a signal on.
	rig.Await(t, "the script's removal", func() bool { return !isLeft() })
}

func TestCopyEachCarriesOnAndNeverMixesMachines(t *testing.T) {
	r := parallel(t, webServers("web", "twin", "twin", "../up"))
	r.Write("site/index", "hello")
	r.Instances()[1].SetConnected(false)
	push := []string{"cp", "--each", "-r", "site", "Role=web:new"}
	result := r.Proxy(push...).Run()
	wantStatus(t, result, 1)
	rig.Contains(t, result.Stderr, "Copied 3 files", "3 of 4 succeeded; 1 not run: twin("+r.Instances()[1].ID())
	r.Instances()[1].SetConnected(true)
	r.Proxy(push...).Says("4 of 4 succeeded")
	for n := range 4 {
		rig.Same(t, rig.ReadFile(t, inHome(r, n, "new/index")), "hello")
		rig.Same(t, rig.Exists(inHome(r, n, "new/site")), false)
		rig.WriteFile(t, inHome(r, n, "id"), r.Instances()[n].ID())
	}

	rig.Contains(t, r.Proxy("cp", "--each", "--dry-run", "web:id", "logs").Says("Would copy 1 file"),
		"web: copy id -> "+r.Path("logs/web/id"))
	rig.Same(t, rig.Exists(r.Path("logs")), false)
	r.Proxy("cp", "--each", "Role=web:id", "logs").Says("4 of 4 succeeded")
	// By itself, a twin has no namesake, and a new machine has the name of one whose files are there.
	successor, err := r.AddInstance(webServer("web"))
	if err != nil {
		t.Fatal(err)
	}
	rig.WriteFile(t, inHome(r, 4, "id"), successor.ID())
	for _, instance := range []*sandbox.Instance{r.Instances()[1], successor} {
		r.Proxy("cp", "--each", instance.ID()+":id", "logs").Says("1 of 1 succeeded")
	}
	for n, label := range []string{"web", "twin(%s)", "twin(%s)", "_._up(%s)", "web(%s)"} {
		id := r.Instances()[n].ID()
		rig.Same(t, rig.ReadFile(t, r.Path("logs/"+strings.ReplaceAll(label, "%s", id)+"/id")), id)
	}
	folders, _ := os.ReadDir(r.Path("logs"))
	rig.Same(t, len(folders), 5)
	r.Proxy("cp", "--online", "web:id", "logs").Fails("--online needs --each")
	r.Proxy("cp", "--each", "web:id", "-").Fails("needs a folder")
}
