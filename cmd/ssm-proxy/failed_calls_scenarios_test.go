package main

import (
	"io"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

// A scenario is one command line, in which CONFIG stands for ssh's configuration.
type scenario struct {
	line string
	// works has the sorted ids that a clean run sends work to.
	works []string
	// everyCall also fails the calls that are not lookups. One scenario for each way to log in has it.
	everyCall bool
	// only, if set, is the one operation to fail, where any run that gets past it has to wait.
	only sandbox.Operation
	// prepare, if set, undoes what a run has done to the fleet.
	prepare func()
	// policies are those of deploy/iam that it needs, if not usualPolicies.
	policies string
	// doesWithout has the sorted actions that it tries although those policies lack them.
	doesWithout string
}

func (s scenario) command() string { return strings.Fields(s.line)[0] }

// Each machine that a scenario must not reach is the one that it would reach with a part of the answer.
const (
	webOffline = "i-0000000000000000a"
	webStandby = "i-0000000000000000b"
	webOnline  = "i-0000000000000000c"
	webEurope  = "i-0000000000000000d"
	dbTagged   = "i-0000000000000001a" // Its tag names another user than its system does.
	dbNode     = "mi-0000000000000001b"
	rackNode   = "mi-0000000000000002a"
	unmanaged  = "i-0000000000000003a"
	stopped    = "i-0000000000000004a"
	inStaging  = "i-0000000000000005a"
	shortID    = "i-0000006a"
	keyless    = "i-0000000000000008a" // Its tag forbids a key.
	lookalike  = "i-0000000000000007a" // Its image's name implies another user than its system does.
)

const (
	europe    = "eu-west-1"
	greetPort = "7"
)

func newCallsHarness(t *testing.T, kms sandbox.KMSMode) *harness {
	staging := sandbox.FleetAccounts[1].ID
	role := map[string]string{"Role": "app"}
	asUbuntu := map[string]string{"ssm-proxy:user": "ubuntu", "Role": "app"}
	h := newHarness(t, sandbox.New(t, sandbox.Options{
		PageSize: 3, EmptyPages: sandbox.AlwaysEmpty, KMS: kms,
		Instances: []sandbox.InstanceSpec{
			{ID: webOffline, Name: "web", Disconnected: true},
			{ID: webStandby, Name: "spare", Group: "Web", LifecycleState: "Standby"},
			{ID: webOnline, Name: "web", Group: "Web"},
			{ID: webEurope, Name: "shop", Region: europe, Tags: map[string]string{"Tier": "front"}},
			{ID: dbTagged, Name: "db", Tags: asUbuntu},
			{ID: dbNode, Name: "db"},
			{ID: rackNode, Name: "rack", Tags: asUbuntu},
			{ID: unmanaged, Name: "bare", Unmanaged: true, System: sandbox.Debian},
			{ID: stopped, Name: "asleep", State: sandbox.Stopped},
			{ID: inStaging, Name: "stage", Account: staging, Tags: role},
			{ID: shortID, Name: "old", Account: staging},
			{ID: keyless, Tags: map[string]string{"ssm-proxy:key-delivery": "none"}},
			{ID: lookalike, Name: "custom", Image: sandbox.Ubuntu.Image, Tags: map[string]string{"Tier": "front"}},
		},
	}))
	h.useProfiles()
	t.Setenv("AWS_MAX_ATTEMPTS", "1") // A failure is then the last attempt's, with no delay before it.
	h.succeed("setup", "--ssh-config", h.sshConfig)
	h.succeed("setup", "--ssh-config", h.sshConfig, "--suffix", "staging", "--profile", "staging")
	h.awaitsChildren = true
	for _, instance := range h.Instances() {
		instance.Serve(7, func(conn net.Conn) { _, _ = io.WriteString(conn, instance.ID()) })
	}
	return h
}

func scenarios(h *harness) []scenario {
	addTask := func(status string) sandbox.Task {
		return h.Instance(webOnline).AddTask(sandbox.TaskSpec{
			Cluster: "shop", Service: "api", Status: status, Containers: []sandbox.Container{{Name: "app"}},
		})
	}
	for range 3 {
		addTask("PENDING")
	}
	task := addTask("RUNNING")
	h.AddDatabase(sandbox.Database{Name: "orders"})
	h.AddCluster(sandbox.Cluster{Name: "shop", Endpoint: "https://shop.eks.test", CA: []byte("any")})
	h.AddEndpoint(sandbox.EndpointSpec{Subnet: "subnet-elsewhere"})
	h.AddEndpoint(sandbox.EndpointSpec{})
	on := func(ids ...string) []string { return slices.Sorted(slices.Values(ids)) }
	const bothRegions = "--regions " + sandbox.DefaultRegion + "," + europe

	return []scenario{
		{line: "list", everyCall: true},
		{line: "list --all -q", everyCall: true},
		{line: "list -q Role=app " + bothRegions},
		{line: "list -q asg:Web"},
		{line: "hosts --all"},
		{line: "inventory"},
		{line: "known-hosts forget db"},
		{line: "known-hosts forget rack"},
		{line: "__complete exec " + bothRegions + " s"},

		{line: "exec " + dbTagged + " -- whoami", works: on(dbTagged), everyCall: true},
		{line: "exec custom -- whoami", works: on(lookalike)},
		{line: "exec any.web -- pwd", works: on(webOnline)},
		{line: "exec --online web -- pwd", works: on(webOnline)},
		{line: "exec --dry-run --all Tier=front"},
		{line: "exec asg:Web -- pwd", works: on(webOnline)},
		{
			line: "exec --key-delivery auto Role=app -- whoami", works: on(dbTagged, rackNode),
			policies: usualPolicies + " user-run-command",
		},
		{
			line: "exec --key-delivery auto " + rackNode + " -- whoami", works: on(rackNode), only: sandbox.SendCommand,
			policies: usualPolicies + " user-run-command",
		},
		{
			line: "exec --key-delivery auto rack -- whoami", works: on(rackNode), only: sandbox.GetCommandInvocation,
			policies: usualPolicies + " user-run-command",
		},
		{line: "exec " + bothRegions + " ec2-user@Tier=front -- pwd", works: on(webEurope, lookalike)},
		{line: "exec ec2-user@" + inStaging + " -- pwd", works: on(inStaging)},
		{
			line: "exec --transport endpoint bare -- whoami", works: on(unmanaged),
			policies: ownPolicy, // Debian's user is not among those of user.json.
		},
		{line: "cp CONFIG db:copy", works: on(dbTagged), everyCall: true},

		{line: "ssh -F CONFIG -o ControlPath=none db whoami", works: on(dbTagged)},
		{line: "plain-ssh " + dbTagged + " whoami", works: on(dbTagged)},
		{line: "connect ubuntu@" + dbTagged + " " + greetPort, works: on(dbTagged), everyCall: true},
		{line: "connect --key-delivery auto ubuntu@" + keyless + " " + greetPort, works: on(keyless)},
		{line: "connect --any web " + greetPort, works: on(webOnline)},
		{line: "connect " + shortID + " " + greetPort, works: on(shortID)},
		{
			line: "connect --start " + stopped + " " + greetPort, works: on(stopped), only: sandbox.StartInstances,
			prepare:  func() { h.Instance(stopped).SetState(sandbox.Stopped) },
			policies: "user user-start",
		},
		{
			line:  "shell db --document AWS-StartNonInteractiveCommand --parameter command=pwd",
			works: on(dbTagged), everyCall: true, policies: ownPolicy,
		},
		{
			line: "shell ecs:shop/api --parameter command=pwd", works: on(task.ID), everyCall: true,
			policies: "user-containers user-kms", doesWithout: nameLookup,
		},
		{
			line: "forward db -L 0:rds:orders -- true", works: on(dbTagged), everyCall: true,
			policies: usualPolicies + " user-forward user-databases",
		},
		{
			line: "forward db --via ssh -L 0:eks:shop -- true", works: on(dbTagged), only: sandbox.DescribeCluster,
			policies: usualPolicies + " user-clusters",
		},
		{
			line: "forward ecs:shop/api -L 0:80 -- true", works: on(task.Target()),
			policies: "user-containers user-containers-forward user-forward", doesWithout: nameLookup,
		},

		{line: "doctor --for exec"},
		{line: "doctor --for exec ubuntu@" + dbTagged, works: on(dbTagged), everyCall: true},
		{
			line: "doctor --for forward --database orders asg:Web", works: on(webOnline),
			policies: usualPolicies + " user-forward user-databases",
		},
	}
}

// sameAnswer compares what two runs printed, in any order.
func (s scenario) sameAnswer(clean, got string) bool {
	switch s.command() {
	case "doctor":
		return slices.Equal(verdicts(clean), verdicts(got))
	case "__complete":
		// A completion has no way to fail but to offer nothing, which it does for each account by itself.
		for _, staging := range []bool{false, true} {
			if offers := offersIn(got, staging); len(offers) > 0 && !slices.Equal(offers, offersIn(clean, staging)) {
				return false
			}
		}
		return true
	}
	return slices.Equal(slices.Sorted(strings.Lines(clean)), slices.Sorted(strings.Lines(got)))
}

// verdicts returns doctor's first two columns. The third has times and session ids.
func verdicts(report string) (columns []string) {
	const width = len("skip  endpoint instance-connect")
	checks, _, _ := strings.Cut(report, "\n\n")
	for line := range strings.SplitSeq(strings.TrimSpace(checks), "\n") {
		columns = append(columns, line[:min(len(line), width)])
	}
	return columns
}

func offersIn(output string, staging bool) []string {
	return slices.DeleteFunc(slices.Collect(strings.Lines(output)), func(line string) bool {
		return strings.HasPrefix(line, ":") || strings.Contains(line, ".staging.ssm") != staging
	})
}
