package moto

import (
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/internal/client/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/client/report"
	"github.com/ssm-proxy/ssm-proxy/internal/client/settings"
	"github.com/ssm-proxy/ssm-proxy/internal/resolve"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/test/rig"
)

// TestLookups shares one moto, which is slow to start. Each part has names of its own.
func TestLookups(t *testing.T) {
	home := startMoto(t)
	for _, part := range []struct {
		name string
		run  func(user)
	}{
		{"list", testList}, // It comes first, while moto has no other instances.
		{"names", testNames},
		{"tags", testTags},
		{"addresses and ids", testAddressesAndIDs},
		{"states", testStates},
		{"accounts and regions", testAccountsAndRegions},
		{"groups", testGroups},
		{"databases", testDatabases},
		{"clusters", testClusters},
		{"containers", testContainers},
	} {
		t.Run(part.name, func(t *testing.T) {
			home.t = t
			part.run(newUser(home, settings.Defaults()))
		})
	}
}

// A user looks names up as the commands do.
type user struct {
	place
	env *cli.Env
}

func newUser(p place, options settings.Options) user {
	return user{p, cli.New(report.Output{Stdout: io.Discard, Stderr: io.Discard}, options)}
}

func (u user) query(name string) target.Query {
	host := target.ParseHost(name, "")
	options := u.env.Options
	options.Region = cmp.Or(host.Region, options.Region)
	return options.Query(host.Name)
}

func (u user) resolve(name string) (target.Target, error) {
	query := u.query(name)
	query.WithContainers = true
	return u.env.Resolve(u.t.Context(), query)
}

func (u user) finds(name, id string) {
	u.t.Helper()
	if found, err := u.resolve(name); err != nil || found.ID != id {
		u.t.Errorf("%s: got %s, %v; want %s", name, found.ID, err, id)
	}
}

func (u user) findsAll(name string, want ...string) {
	u.t.Helper()
	matches, err := u.env.Resolver.FindAll(u.t.Context(), u.query(name))
	var got []string
	for _, match := range matches {
		got = append(got, match.ID)
	}
	slices.Sort(got)
	if err != nil || !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		u.t.Errorf("%s: got %q, %v; want %q", name, got, err, want)
	}
}

func (u user) fails(name string, kind error, words string) {
	u.t.Helper()
	if found, err := u.resolve(name); !errors.Is(err, kind) || !strings.Contains(err.Error(), words) {
		u.t.Errorf("%s: got %s, %v; want %q", name, found.ID, err, words)
	}
}

func testList(u user) {
	first := u.launch("Name=listed", "Team=data")
	stopped := u.launch("Name=resting")
	u.call("ec2", "StopInstances", "InstanceId.1", stopped.id)
	u.call("ec2", "TerminateInstances", "InstanceId.1", u.launch("Name=gone").id)

	command := exec.Command(filepath.Join(rig.BinDir(u.t), "ssm-proxy"), "list", "--json")
	var stderr strings.Builder
	command.Stderr = &stderr
	output, err := command.Output()
	if err != nil {
		u.t.Fatalf("%v: %s", err, &stderr)
	}
	type row struct{ ID, Name, State string }
	var rows []row
	want := []row{{first.id, "listed", "running"}, {stopped.id, "resting", "stopped"}}
	if err := json.Unmarshal(output, &rows); err != nil || !slices.Equal(rows, want) {
		u.t.Errorf("got %s, %v; want %v", output, err, want)
	}
}

func testNames(u user) {
	web := u.launch("Name=Web-01")
	u.launch("Name=Web-011")
	upper := u.launch("Name=Twin")
	u.launch("Name=twin")
	spaced := u.launch("Name=Build Agent (é)")

	for _, name := range []string{"Web-01", "web-01", "WEB-01", "web-01.ssm"} {
		u.finds(name, web.id)
	}
	u.finds("build agent (é)", spaced.id)
	u.finds("Twin", upper.id)
	u.fails("twin", target.ErrAmbiguous, upper.id)
	for _, name := range []string{"web", "web-*", "web-0?"} {
		u.fails(name, target.ErrNotFound, "no instance matches")
	}
}

func testTags(u user) {
	prodWeb := u.launch("Env=prod", "Role=web")
	prodDB := u.launch("Env=prod", "Role=db")
	testWeb := u.launch("Env=test", "Role=web")
	u.launch("Env=web", "Role=prod")

	u.finds("Role=db", prodDB.id)
	u.finds("role=DB", prodDB.id)
	u.findsAll("Role=web", prodWeb.id, testWeb.id)
	for _, name := range []string{"Env=prod,Role=web", "role=web,env=prod", "env=prod+role=web"} {
		u.finds(name, prodWeb.id)
	}
	u.fails("Env=test,Role=db", target.ErrNotFound, "no instance matches")
}

func testAddressesAndIDs(u user) {
	machine := u.launch("Name=addressed")
	u.finds(machine.ip, machine.id)
	u.finds(machine.dns, machine.id)
	found, err := u.env.Locate(u.t.Context(), target.ByID(machine.id, target.Scope{}))
	facts := found.Facts
	if err != nil || found.Name != "addressed" || facts.PrivateIP != machine.ip || facts.Account != homeAccount {
		u.t.Errorf("got %+v, %v", facts, err)
	}
	_, err = u.env.Locate(u.t.Context(), target.ByID("i-0123456789abcdef0", target.Scope{}))
	if !errors.Is(err, target.ErrNotFound) {
		u.t.Errorf("an unknown id: %v", err)
	}
}

func testStates(u user) {
	old := u.launch("Name=bastion")
	current := u.launch("Name=bastion")
	u.fails("bastion", target.ErrAmbiguous, "2 instances")
	u.finds("any.bastion", min(old.id, current.id))
	u.call("ec2", "StopInstances", "InstanceId.1", old.id)
	u.finds("bastion", current.id)
	u.call("ec2", "TerminateInstances", "InstanceId.1", current.id)
	u.finds("bastion", old.id)
}

func testAccountsAndRegions(u user) {
	here := u.launch("Name=api")
	abroad := u.in(homeAccount, otherRegion).launch("Name=api", "Site=abroad")
	theirs := u.in(otherAccount, homeRegion).launch("Name=api", "Site=theirs")

	u.finds("api", here.id)
	u.finds("api."+otherRegion, abroad.id)
	u.fails("Site=theirs", target.ErrNotFound, "no instance matches")

	options := settings.Defaults()
	options.Regions = []string{homeRegion, otherRegion}
	everywhere := newUser(u.place, options)
	everywhere.finds("Site=abroad", abroad.id)
	everywhere.findsAll("api", here.id, abroad.id)

	options = settings.Defaults()
	options.Profile = "other"
	newUser(u.place, options).finds("api", theirs.id)

	places := []target.Place{{Scope: target.Scope{Region: otherRegion}}, {Scope: target.Scope{Profile: "other"}}}
	sightings, unanswered := u.env.Resolver.Locate(u.t.Context(), theirs.id, places)
	if len(sightings) != 1 || sightings[0].Account != otherAccount {
		u.t.Errorf("got %+v, with no answer from %v", sightings, unanswered)
	}
}

func testGroups(u user) {
	u.call("autoscaling", "CreateLaunchConfiguration",
		"LaunchConfigurationName", "small", "ImageId", "ami-12345678", "InstanceType", "t3.micro")
	create := func(name string, size int) (members []string) {
		u.call("autoscaling", "CreateAutoScalingGroup", "AutoScalingGroupName", name, "LaunchConfigurationName", "small",
			"MinSize", "0", "MaxSize", "5", "DesiredCapacity", strconv.Itoa(size),
			"AvailabilityZones.member.1", homeRegion+"a")
		reply := u.call("autoscaling", "DescribeAutoScalingGroups", "AutoScalingGroupNames.member.1", name)
		return values(reply, "InstanceId")
	}
	members := create("Workers", 3)
	create("Spare", 0)

	u.findsAll("asg:Workers", members...)
	u.call("autoscaling", "EnterStandby", "AutoScalingGroupName", "Workers",
		"InstanceIds.member.1", members[0], "ShouldDecrementDesiredCapacity", "true")
	u.findsAll("asg:Workers", members[1:]...)
	u.findsAll("aws:autoscaling:groupName=Workers", members...)
	u.finds("any.asg:Workers", slices.Min(members[1:]))
	u.fails("asg:Workers", target.ErrAmbiguous, "2 instances")
	u.fails("asg:Spare", target.ErrNotFound, "is empty")
	u.fails("asg:Nothing", target.ErrNotFound, "there is no Auto Scaling group")
}

func testClusters(u user) {
	config, err := u.env.AWS(u.t.Context(), target.Scope{})
	if err != nil {
		u.t.Fatal(err)
	}
	made, err := eks.NewFromConfig(config).CreateCluster(u.t.Context(), &eks.CreateClusterInput{
		Name: new("shop"), RoleArn: new("arn:aws:iam::123456789012:role/eks"), ResourcesVpcConfig: &types.VpcConfigRequest{},
	})
	if err != nil {
		u.t.Fatal(err)
	}
	got, err := resolve.FindCluster(u.t.Context(), u.env.Accounts, target.Scope{}, "shop")
	if err != nil || !strings.HasPrefix(*made.Cluster.Endpoint, "https://"+got.Host) ||
		got.Port != 443 || len(got.CA) == 0 {
		u.t.Errorf("got %+v, %v", got, err)
	}
	_, err = resolve.FindCluster(u.t.Context(), u.env.Accounts, target.Scope{Region: otherRegion}, "shop")
	if !errors.Is(err, target.ErrNotFound) {
		u.t.Errorf("in another region: %v", err)
	}
}

func testDatabases(u user) {
	common := []string{"MasterUsername", "tester", "MasterUserPassword", "not-a-secret"}
	orders := u.call("rds", "CreateDBInstance", append(common, "DBInstanceIdentifier", "orders", "Engine", "postgres",
		"DBInstanceClass", "db.t3.micro", "AllocatedStorage", "20", "Port", "5433",
		"EnableIAMDatabaseAuthentication", "true", "DBName", "shop")...)
	users := u.call("rds", "CreateDBCluster", append(common, "DBClusterIdentifier", "users", "Engine", "aurora-mysql")...)
	find := func(scope target.Scope, name string) (resolve.Database, error) {
		return resolve.FindDatabase(u.t.Context(), u.env.Accounts, scope, name)
	}

	instance := resolve.Database{
		Host: values(orders, "Address")[0], Port: 5433, Engine: "postgres", Name: "shop", TakesTokens: true,
	}
	for name, want := range map[string]resolve.Database{
		"orders":       instance,
		"Orders":       instance,
		"users":        {Host: values(users, "Endpoint")[0], Port: 3306, Engine: "aurora-mysql"},
		"users/reader": {Host: values(users, "ReaderEndpoint")[0], Port: 3306, Engine: "aurora-mysql"},
	} {
		if got, err := find(target.Scope{}, name); err != nil || got != want {
			u.t.Errorf("%s: got %v, %v; want %v", name, got, err, want)
		}
	}
	for _, scope := range []target.Scope{{Region: otherRegion}, {Profile: "other"}} {
		if got, err := find(scope, "orders"); !errors.Is(err, target.ErrNotFound) {
			u.t.Errorf("in %v: got %v, %v", scope, got, err)
		}
	}
	u.call("rds", "StopDBInstance", "DBInstanceIdentifier", "orders")
	if _, err := find(target.Scope{}, "orders"); err == nil || !strings.Contains(err.Error(), "is stopped") {
		u.t.Errorf("got %v", err)
	}
}

// testContainers stops short of a container, since moto starts none and has no ECS Exec.
func testContainers(u user) {
	u.fails("ecs:shop/api", target.ErrNotFound, "there is no ECS cluster")
	u.callECS("CreateCluster", `{"clusterName": "shop"}`)
	u.fails("ecs:shop/api", target.ErrNotFound, "runs no task")

	// Left to itself, moto moves a task on towards STOPPED each time that it is described.
	u.post("/moto-api/state-manager/set-transition", "ecs",
		`{"model_name": "ecs::task", "transition": {"progression": "manual", "times": 1000}}`,
		http.Header{"Content-Type": {"application/json"}})
	u.callECS("RegisterTaskDefinition",
		`{"family": "api", "containerDefinitions": [{"name": "app", "image": "app", "memory": 64}]}`)
	reply := u.callECS("RunTask", `{"cluster": "shop", "taskDefinition": "api", "launchType": "FARGATE"}`)
	task := regexp.MustCompile(`task/shop/([\w-]+)`).FindStringSubmatch(reply)[1]
	for _, name := range []string{"ecs:shop/api", "ecs:shop/" + task} {
		u.fails(name, target.ErrNotFound, fmt.Sprintf("the task %s was started without ECS Exec", task))
	}
}
