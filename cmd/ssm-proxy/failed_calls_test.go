package main

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

// allowedDenials are the only failures after which a command may exit with 0 and print something else.
// Even then, the same machines must get work.
//
// A command may also get past a failure and give the same result. A denied search for a machine whose Name tag
// is ecs:… is one of those, as long as no machine has such a name.
var allowedDenials = []struct {
	command   string
	operation sandbox.Operation
	reason    string
}{
	{"doctor", sandbox.GetConnectionStatus, "only doctor makes this call, so it skips that check and says so"},
	{"doctor", sandbox.DescribeInstances, "a login by id and user needs no lookup, and user.json allows none"},
}

// TestNoFailedCallBecomesASmallerAnswer finds each command's calls from a clean run, and then fails each
// call in each way. The command must give the clean run's result, or else fail without sending work to a machine
// that the clean run left alone.
func TestNoFailedCallBecomesASmallerAnswer(t *testing.T) {
	h := newCallsHarness(t, sandbox.NoKMS)
	setupState := h.stateEntries()
	for _, s := range scenarios(h) {
		t.Run(s.line, func(t *testing.T) {
			c := callCheck{harness: *h, scenario: s, setupState: setupState}
			c.t = t
			c.failEachCall()
		})
	}
}

// A callCheck is the check of one scenario.
type callCheck struct {
	harness
	scenario
	// setupState names the entries of the state folder that are no cache.
	setupState []string
}

func (c callCheck) failEachCall() {
	clean := c.cleanRun()
	calls := map[string]sandbox.Call{}
	for _, call := range clean.calls {
		if call.Operation == c.only || c.only == "" && (c.everyCall || isLookup(call)) {
			calls[identify(call)] = call
		}
	}
	if clean.status != 0 || len(calls) == 0 || !slices.Equal(clean.worked, c.works) {
		c.t.Fatalf("want work sent to %v, but a clean run made %d calls and gave %v", c.works, len(calls), clean)
	}

	runs := 0
	for _, id := range slices.Sorted(maps.Keys(calls)) {
		operation := calls[id].Operation
		for _, failure := range c.failuresOf(calls[id]) {
			var reached atomic.Bool
			c.Inject(operation, sandbox.Fault{Failure: failure, When: func(call sandbox.Call) bool {
				chosen := identify(call) == id
				reached.CompareAndSwap(false, chosen)
				return chosen
			}})
			got := c.runAfresh()
			c.Clear(operation)
			if fault := c.judge(clean, got, operation, failure); fault != "" {
				c.t.Errorf("with %s %s, the command %s\n%v\nA clean run gives %v", id, failure, fault, got, clean)
			}
			if reached.Load() {
				runs++
			}
		}
	}
	if runs == 0 {
		c.t.Error("no failure was injected")
	}
	c.t.Logf("%d calls, %d runs with a failure", len(calls), runs)
}

// isLookup leaves out the calls for credentials and for a login, which do not depend on how a machine is named.
func isLookup(call sandbox.Call) bool {
	return strings.HasPrefix(string(call.Operation), "Describe") || strings.HasPrefix(string(call.Operation), "List")
}

// identify gives a call the same name in every run. All the pages after the first count as one call.
func identify(call sandbox.Call) string {
	id := fmt.Sprintf("%s(%s %v) in %s %s", call.Operation, call.Target, call.Filters, call.Account, call.Region)
	if call.PageToken != "" {
		id = "the second page of " + id
	}
	return id
}

func (c callCheck) failuresOf(call sandbox.Call) []sandbox.Failure {
	// The other failures of the websocket are retried after a real delay, by code that all the commands share.
	if call.Operation == sandbox.OpenDataChannel && c.command() != "connect" {
		return []sandbox.Failure{sandbox.Denied, sandbox.EmptyReply}
	}
	if call.PageToken != "" {
		return []sandbox.Failure{sandbox.ServerError, sandbox.RepeatedPage}
	}
	return []sandbox.Failure{sandbox.Denied, sandbox.ServerError, sandbox.Throttled, sandbox.CutReply, sandbox.EmptyReply}
}

// judge returns what is wrong with a run, or "".
func (c callCheck) judge(clean, got outcome, operation sandbox.Operation, failure sandbox.Failure) string {
	cleanWork, work := workOf(clean), workOf(got)
	switch {
	case strings.Contains(got.stderr, "panic: "):
		return "crashed"
	case slices.ContainsFunc(work, func(item string) bool { return !slices.Contains(cleanWork, item) }):
		return fmt.Sprintf("sent other work: %q", work)
	case got.status != 0 && got.stdout+got.stderr == "":
		return "failed without a word"
	case got.status != 0:
		return ""
	case !slices.Equal(got.worked, clean.worked):
		return "left a machine out, and exited with 0"
	case c.sameAnswer(clean.stdout, got.stdout):
		return ""
	}
	for _, allowed := range allowedDenials {
		if failure == sandbox.Denied && operation == allowed.operation && strings.HasPrefix(c.line, allowed.command) {
			c.t.Logf("%s may be denied: %s", operation, allowed.reason)
			return ""
		}
	}
	return "gave another answer, and exited with 0"
}

// workOf also tells as whom a machine was logged in to, and where a forward led.
func workOf(run outcome) (work []string) {
	for _, call := range run.calls {
		if slices.Contains(workCalls, call.Operation) {
			work = append(work, fmt.Sprintln(call.Operation, call.Target, call.OSUser, call.Host, call.Port))
		}
	}
	return work
}

// cleanRun presses Tab again for a completion that ran out of time, as its user would.
func (c callCheck) cleanRun() outcome {
	clean := c.runAfresh()
	for presses := 1; c.command() == "__complete"; presses++ {
		if len(offersIn(clean.stdout, false)) > 0 && len(offersIn(clean.stdout, true)) > 0 {
			break
		}
		if presses == 5 {
			c.t.Fatalf("an account has no offers: %v", clean)
		}
		clean.stdout = c.run(strings.Fields(c.line)...).stdout
	}
	return clean
}

// runAfresh first deletes what earlier runs have cached: credentials, names, pins and pushes.
func (c callCheck) runAfresh() outcome {
	for _, name := range c.stateEntries() {
		if !slices.Contains(c.setupState, name) {
			c.must(os.RemoveAll(filepath.Join(c.stateDir, name)))
		}
	}
	if c.prepare != nil {
		c.prepare()
	}
	words := strings.Fields(c.line)
	if at := slices.Index(words, "CONFIG"); at >= 0 {
		words[at] = c.sshConfig
	}
	if c.command() == "plain-ssh" {
		return c.ssh(words[1:]...)
	}
	return c.run(words...)
}

func (h *harness) stateEntries() (names []string) {
	entries, err := os.ReadDir(h.stateDir)
	h.must(err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func TestAShortIDIsFollowedOnlyIfEveryOtherRegionAnswers(t *testing.T) {
	h := newHarness(t, sandbox.New(t, sandbox.Options{Instances: []sandbox.InstanceSpec{
		{ID: shortID, Region: europe}, {ID: webEurope, Region: europe},
	}}))
	h.useProfiles()
	t.Setenv("AWS_MAX_ATTEMPTS", "1")
	h.succeed("setup", "--ssh-config", h.sshConfig, "--suffix", "eu", "--profile", "prod", "--region", europe)
	h.succeed("setup", "--ssh-config", h.sshConfig, "--suffix", "ap", "--profile", "prod", "--region", "ap-southeast-2")
	h.succeed("exec", "ec2-user@"+shortID, "--", "true")

	for _, region := range []string{sandbox.DefaultRegion, "ap-southeast-2"} {
		h.Inject(sandbox.DescribeInstances, sandbox.Fault{Failure: sandbox.ServerError, Region: region})
		got := h.run("exec", "ec2-user@"+shortID, "--", "true")
		if got.status == 0 || got.worked != nil || !strings.Contains(got.stderr, region+" could not be searched") {
			t.Errorf("with %s down: %v", region, got)
		}
		h.succeed("exec", "ec2-user@"+webEurope, "--", "true")
	}
}
