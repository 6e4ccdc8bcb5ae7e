package resolve

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

// A lookups is a resolver and the sandbox that it asks.
type lookups struct {
	*sandbox.Sandbox
	t        *testing.T
	resolver Resolver
}

func newLookups(t *testing.T, instances ...sandbox.InstanceSpec) lookups {
	t.Parallel()
	box := sandbox.NewWithoutSSHD(t, sandbox.Options{Instances: instances, PageSize: 2})
	return lookups{box, t, New(awsapi.Fixed(box.AWSConfig()))}
}

func (l lookups) finds(name string, want ...string) {
	l.t.Helper()
	matches, err := l.resolver.FindAll(l.t.Context(), target.Query{Name: name, WithContainers: true})
	var got []string
	for _, match := range matches {
		got = append(got, match.ID)
	}
	slices.Sort(got)
	slices.Sort(want)
	if err != nil || !slices.Equal(got, want) {
		l.t.Errorf("%s: got %q, %v; want %q", name, got, err, want)
	}
}

func (l lookups) fails(name string, wants ...string) {
	l.t.Helper()
	_, err := l.resolver.Find(l.t.Context(), target.Query{Name: name, WithContainers: true})
	expectError(l.t, err, wants...)
}

func expectError(t *testing.T, err error, wants ...string) {
	t.Helper()
	if err == nil {
		t.Errorf("got no error, want %q", wants)
		return
	}
	explained := awsapi.Explain(err)
	for _, want := range wants {
		if !strings.Contains(explained.Problem+"\n"+explained.Hint, want) {
			t.Errorf("%q is not in:\n%s\n%s", want, explained.Problem, explained.Hint)
		}
	}
}

func (l lookups) id(index int) string { return l.Instances()[index].ID() }

func TestAGroupIsItsMembersInService(t *testing.T) {
	l := newLookups(t, []sandbox.InstanceSpec{
		{Group: "Web"},
		{Group: "Web"},
		{Group: "Web", LifecycleState: "Standby"},
		{Group: "web"},
		{Group: "a=b,c=d *"},
		{Group: "Web", LifecycleState: "Warmed:Stopped", State: sandbox.Stopped},
		{Group: "Web", State: sandbox.Terminated},
		{Group: "idle", LifecycleState: "Warmed:Running"},
		{Group: "idle", LifecycleState: "Terminating:Wait"},
		{Group: "gone", State: sandbox.Terminated},
		{Name: "Web"},
	}...)
	l.AddGroup("empty")
	l.finds("asg:Web", l.id(0), l.id(1))
	l.finds("ASG:web", l.id(3))
	l.finds("asg:a=b,c=d *", l.id(4))
	l.fails("asg:Web", "2 instances match")
	l.fails("asg:WEB", `there is no Auto Scaling group "WEB"`)
	l.fails("asg:empty", `"empty" is empty`)
	l.fails("asg:idle", "no instance in service (1 Terminating:Wait, 1 Warmed:Running)")
	l.fails("asg:gone", "terminated")
	l.fails("asg:", "Write asg:NAME")

	l.Deny("ec2:DescribeInstances")
	l.fails("asg:web", "access denied to ec2:DescribeInstances")
	l.Allow("ec2:DescribeInstances")
	l.Deny("autoscaling:DescribeAutoScalingGroups")
	l.fails("asg:web", "access denied to autoscaling:DescribeAutoScalingGroups")
}

// regional is one configuration, in whichever region a scope names.
type regional struct{ config aws.Config }

func (r regional) Config(_ context.Context, scope target.Scope) (aws.Config, error) {
	r.config.Region = cmp.Or(scope.Region, r.config.Region)
	return r.config, nil
}

func TestAWordWithTwoReadingsNeedsThemToAgree(t *testing.T) {
	l := newLookups(t,
		sandbox.InstanceSpec{Name: "asg:web"}, sandbox.InstanceSpec{Group: "web"},
		sandbox.InstanceSpec{Name: "asg:alone"}, sandbox.InstanceSpec{Name: "ecs: not a task"},
		sandbox.InstanceSpec{Name: "vpn"}, sandbox.InstanceSpec{Name: "vpn.east"},
		sandbox.InstanceSpec{ID: "mi-0123456789abcdef0", Name: "node.east"},
		sandbox.InstanceSpec{Name: "vpn", Region: "eu-west-1"})
	l.resolver = New(regional{l.AWSConfig()})
	l.fails("asg:web", "two meanings", l.id(0), l.id(1))
	l.finds("asg:alone", l.id(2))
	l.finds("ecs: not a task", l.id(3))

	find := func(query target.Query) (string, error) {
		found, err := l.resolver.Find(t.Context(), query)
		return found.ID, err
	}
	for _, test := range []struct {
		query         target.Query
		want, refusal string
	}{
		{query: target.Query{Name: "vpn", Others: []target.Query{{Name: "vpn.east"}}}, refusal: "two meanings"},
		{query: target.Query{Name: "vpn", Others: []target.Query{{Name: "vpn.west"}}}, want: l.id(4)},
		{
			query:   target.Query{Name: "vpn", Others: []target.Query{{Name: "vpn", Regions: []string{"eu-west-1"}}}},
			refusal: "--region",
		},
		{query: target.Query{Name: "node", Others: []target.Query{{Name: "node.east"}}}, want: l.id(6)},
		{query: target.Query{Name: l.id(4), Namesakes: []target.Query{{Name: "vpn"}}}, want: l.id(4)},
		{query: target.Query{Name: l.id(5), Namesakes: []target.Query{{Name: "vpn"}}}, refusal: "Name=vpn"},
		{query: target.Query{Name: "gone", Namesakes: []target.Query{{Name: "vpn"}}}, refusal: `matches "gone"`},
		{query: target.Query{Name: "vpn", Account: sandbox.Account}, want: l.id(4)},
		{query: target.Query{Name: "vpn", Account: "999999999999"}, refusal: "not in the account"},
	} {
		if got, err := find(test.query); test.refusal != "" {
			expectError(t, err, test.refusal)
		} else if got != test.want {
			t.Errorf("%+v: got %s, %v", test.query, got, err)
		}
	}
}

func TestANameSelectsTheMachinesThatSSHWouldChooseAmong(t *testing.T) {
	l := newLookups(t,
		sandbox.InstanceSpec{Name: "db", State: sandbox.Stopped}, sandbox.InstanceSpec{Name: "db"},
		sandbox.InstanceSpec{Name: "mixed"}, sandbox.InstanceSpec{ID: "mi-0123456789abcdef0", Name: "mixed"})
	byName, err := l.resolver.Select(t.Context(), target.Query{Name: "db"})
	if err != nil || len(byName.Machines) != 1 || byName.Machines[0][0].ID != l.id(1) || len(byName.Stopped) != 1 {
		t.Errorf("got %+v, %v", byName, err)
	}
	byTag, err := l.resolver.Select(t.Context(), target.Query{Name: "Name=db"})
	if err != nil || len(byTag.Machines) != 2 {
		t.Errorf("got %+v, %v", byTag, err)
	}
	_, err = l.resolver.Select(t.Context(), target.Query{Name: "mixed"})
	expectError(t, err, "outside EC2")
}

func (l lookups) addTask(service string, spec sandbox.TaskSpec, containers ...string) sandbox.Task {
	spec.Cluster = "my_shop"
	spec.Service = service
	for _, name := range containers {
		spec.Containers = append(spec.Containers, sandbox.Container{Name: name})
	}
	return l.Instances()[0].AddTask(spec)
}

func TestAServiceIsItsReachableTasks(t *testing.T) {
	l := newLookups(t)
	first := l.addTask("api", sandbox.TaskSpec{}, "app")
	l.addTask("api", sandbox.TaskSpec{ExecDisabled: true}, "app")
	l.addTask("api", sandbox.TaskSpec{Status: "PENDING"}, "app")
	second := l.addTask("api", sandbox.TaskSpec{}, "app")
	alone := l.addTask("", sandbox.TaskSpec{}, "job")

	l.finds("ecs:my_shop/api", first.Target(), second.Target())
	l.fails("ecs:my_shop/api", "2 tasks match", "ecs:my_shop/"+first.ID+"/app")
	l.finds("ecs:my_shop/"+first.ID+"/app", first.Target())
	l.finds("ecs:my_shop/"+alone.ID, alone.Target())
	l.finds(second.Target(), second.Target())
	l.Deny("ecs:DescribeTasks")
	l.finds(second.Target(), second.Target())
	l.fails("ecs:my_shop/api", "access denied to ecs:DescribeTasks")
}

func TestChoosingAContainer(t *testing.T) {
	l := newLookups(t)
	meshed := l.addTask("meshed", sandbox.TaskSpec{}, "ecs-service-connect-x1", "app", "aws-guardduty-agent-y2")
	web := l.addTask("web", sandbox.TaskSpec{}, "envoy", "web")
	api := l.addTask("api", sandbox.TaskSpec{}, "logs", "app")
	l.addTask("down", sandbox.TaskSpec{Containers: []sandbox.Container{{Name: "app", Status: "STOPPED"}}}, "logs")

	l.finds("ecs:my_shop/meshed", meshed.TargetOf("app"))
	l.finds("ecs:my_shop/meshed/ecs-service-connect-x1", meshed.Target())
	l.finds("ecs:my_shop/web", web.TargetOf("web"))
	l.finds("ecs:my_shop/api/app", api.TargetOf("app"))
	l.finds(api.TargetOf("app"), api.TargetOf("app"))
	l.fails("ecs:my_shop/api", "has 2 containers", "ecs:my_shop/api/CONTAINER, with one of: app, logs")
	l.fails("ecs:my_shop/api/db", `no container "db"`, "app, logs")
	l.fails("ecs:my_shop/down", "has 2 containers")
	l.fails("ecs:my_shop/down/app", "STOPPED")
}

func TestWhyAContainerCannotBeReached(t *testing.T) {
	l := newLookups(t)
	l.addTask("old", sandbox.TaskSpec{Status: "PENDING"}, "app")
	l.addTask("old", sandbox.TaskSpec{ExecDisabled: true}, "app")
	l.addTask("starting", sandbox.TaskSpec{Status: "PENDING"}, "app")
	stopped := l.addTask("idle", sandbox.TaskSpec{Status: "STOPPED"}, "app")
	noAgent := sandbox.Container{Name: "app", AgentStatus: "STOPPED", AgentReason: "read-only file system"}
	l.addTask("sealed", sandbox.TaskSpec{Containers: []sandbox.Container{noAgent}})

	l.fails("ecs:my_shop/old", "without ECS Exec", "--enable-execute-command")
	l.fails("ecs:my_shop/starting", "is PENDING")
	l.fails("ecs:my_shop/idle", "runs no task")
	l.fails(stopped.Target(), "is STOPPED")
	l.fails("ecs:my_shop/sealed", "agent", "STOPPED (read-only file system)")
	l.fails("ecs:my_shop/nothing", `has no service "nothing"`)
	l.fails("ecs:my_shop/"+strings.Repeat("a", 32), "has no task")
	l.fails("ecs:nothing/api", `no ECS cluster "nothing"`)
	for _, name := range []string{"ecs:", "ecs:my_shop", "ecs:a//c", "ecs:a/b/c/d", "ecs:a/b c", "ecs:a_b_c"} {
		l.fails(name, "does not name a container")
	}
	_, err := l.resolver.Find(t.Context(), target.Query{Name: "ecs:my_shop/old"})
	expectError(t, err, "no sshd")
}

func TestFindDatabase(t *testing.T) {
	l := newLookups(t)
	orders := l.AddDatabase(sandbox.Database{Name: "orders", Status: "backing-up"})
	users := l.AddDatabase(sandbox.Database{Name: "users", Cluster: true, Port: 3306})
	twin := l.AddDatabase(sandbox.Database{Name: "twin"})
	twinCluster := l.AddDatabase(sandbox.Database{Name: "twin", Cluster: true})
	l.AddDatabase(sandbox.Database{Name: "new", Status: "creating"})
	l.AddDatabase(sandbox.Database{Name: "asleep", Status: "stopped", Cluster: true})
	l.AddDatabase(sandbox.Database{Name: "far", Region: "eu-west-1"})
	find := func(name string) (Database, error) {
		return FindDatabase(t.Context(), awsapi.Fixed(l.AWSConfig()), target.Scope{}, name)
	}
	finds := func(name, host string, port int) {
		t.Helper()
		want := Database{Host: host, Port: port, Engine: "postgres", TakesTokens: true}
		if got, err := find(name); err != nil || got != want {
			t.Errorf("%s: got %v, %v; want %v", name, got, err, want)
		}
	}
	fails := func(name string, wants ...string) {
		t.Helper()
		_, err := find(name)
		expectError(t, err, wants...)
	}

	finds("Orders", orders.Host(), 5432)
	finds("users", users.Host(), 3306)
	finds("users/reader", users.ReaderHost(), 3306)
	fails("twin", twin.Host(), twinCluster.Host())
	fails("new", "no endpoint", "creating")
	fails("asleep", "is stopped")
	fails("far", `no RDS instance or cluster "far" in us-east-1`)
	fails("orders/reader", `no RDS cluster "orders"`)
	l.fails("rds:orders", "forward TARGET -L")

	l.Deny("rds:DescribeDBClusters")
	fails("twin", "access denied to rds:DescribeDBClusters")
	l.Allow("rds:DescribeDBClusters")
	l.Deny("rds:DescribeDBInstances")
	fails("twin", "access denied to rds:DescribeDBInstances")
	finds("users/reader", users.ReaderHost(), 3306)
}

func TestAnEmptyGroupTellsMoreThanAMissingOne(t *testing.T) {
	empty := &MissingError{Exists: true}
	if got := bestNotFound([]error{&MissingError{}, empty, target.ErrNotFound}); !errors.Is(got, empty) {
		t.Errorf("got %#v", got)
	}
}

func TestOnlineFirstKnowsOfEveryMatch(t *testing.T) {
	t.Parallel()
	specs := slices.Repeat([]sandbox.InstanceSpec{{Name: "web"}}, 2*maxIDsInFilter)
	specs[0].Disconnected = true
	box := sandbox.NewWithoutSSHD(t, sandbox.Options{Instances: specs})
	found, err := New(awsapi.Fixed(box.AWSConfig())).Candidates(t.Context(), target.Query{Name: "web", Any: true})
	offline := slices.IndexFunc(found, func(t target.Target) bool { return t.ID == box.Instances()[0].ID() })
	if err != nil || offline != len(specs)-1 {
		t.Errorf("the offline one is at %d of %d: %v", offline, len(found), err)
	}
}
