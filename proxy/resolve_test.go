package proxy_test

import (
	"errors"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/resolve"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/proxy"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/process"
)

func TestMain(m *testing.M) {
	process.Supervise()
	goleak.VerifyTestMain(m)
}

func TestResolve(t *testing.T) {
	box := sandbox.NewWithoutSSHD(t, sandbox.Options{PageSize: 1, Instances: []sandbox.InstanceSpec{
		0: {
			Name:         "Web-01",
			Tags:         map[string]string{"Role": "Db=Main"},
			PrivateIP:    "10.0.0.5",
			SecondaryIPs: []string{"10.0.9.9"},
		},
		1: {Name: "Api-01"},
		2: {Name: "Web-01", State: sandbox.Terminated},
		3: {Name: `a*?\b`},
		4: {Name: "twin"},
		5: {Name: "Twin", State: sandbox.Stopped},
		6: {Name: "Rack-7", ID: "mi-0123456789abcdef0", Tags: map[string]string{"site": "lab"}},
		7: {Name: "Büro 1"},
	}})
	directory := proxy.Directory{Config: box.AWSConfig()}
	for name, want := range map[string]int{
		"web-01": 0, "WEB-01": 0, "role=db=main": 0, "name=web-01": 0, "10.0.0.5": 0, "10.0.9.9": 0,
		"ip-10-0-0-5": 0, "ip-10-0-0-5.ec2.internal": 0, `a*?\b`: 3, "Twin": 5, "rack-7": 6, "site=lab": 6, "büro 1": 7,
	} {
		if got, err := directory.Resolve(t.Context(), name); err != nil || got.ID != box.Instances()[want].ID() {
			t.Errorf("%s: got %s, %v", name, got.ID, err)
		}
	}
	for _, name := range []string{"web-*", "web-0?", "*", "role=*", "*=db=main", "10.0.0.*", "ip-10-0-0-*", "site=*"} {
		if got, err := directory.Resolve(t.Context(), name); !errors.Is(err, proxy.ErrNotFound) {
			t.Errorf("%s: got %s, %v", name, got.ID, err)
		}
	}
	_, err := directory.Resolve(t.Context(), "twin")
	if !errors.Is(err, proxy.ErrAmbiguous) ||
		!strings.Contains(err.Error(), box.Instances()[4].ID()) ||
		!strings.Contains(err.Error(), box.Instances()[5].ID()) {
		t.Errorf("twin: %v", err)
	}

	box.Deny("ssm:DescribeInstanceInformation")
	if _, err := directory.Resolve(t.Context(), "web-01"); err != nil {
		t.Errorf("an instance needs only EC2: %v", err)
	}
	if all, err := allMatches(t, box, "web-01"); !errors.Is(err, proxy.ErrDenied) {
		t.Errorf("a node might match too: got %v, %v", all, err)
	}
	if _, err := directory.Resolve(t.Context(), "rack-7"); !errors.Is(err, proxy.ErrDenied) {
		t.Errorf("a node that cannot be looked for: %v", err)
	}
	box.Allow("ssm:DescribeInstanceInformation")
	box.Deny("ec2:DescribeInstances")
	if got, err := directory.Resolve(t.Context(), "rack-7"); !errors.Is(err, proxy.ErrDenied) {
		t.Errorf("an instance of that name would come first: got %s, %v", got.ID, err)
	}
}

// A program's own configuration has none of the commands' middleware.
func TestADirectoryRefusesABrokenListing(t *testing.T) {
	box := sandbox.NewWithoutSSHD(t, sandbox.Options{Instances: make([]sandbox.InstanceSpec, 3), PageSize: 1})
	directory := proxy.Directory{Config: box.AWSConfig()}
	for _, op := range []sandbox.Operation{sandbox.DescribeInstances, sandbox.DescribeInstanceInformation} {
		for failure, want := range map[sandbox.Failure]string{
			sandbox.EmptyReply: "is empty", sandbox.RepeatedPage: "repeats a page",
		} {
			box.Inject(op, sandbox.Fault{Failure: failure})
			if _, err := directory.List(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s, %s: got %v", op, failure, err)
			}
		}
		box.Clear(op)
	}
}

func TestSeveralMatches(t *testing.T) {
	prodWeb := map[string]string{"Env": "prod", "Role": "web"}
	box := sandbox.NewWithoutSSHD(t, sandbox.Options{Instances: []sandbox.InstanceSpec{
		0: {Name: "db", State: sandbox.Stopped},
		1: {Name: "db"},
		2: {Tags: prodWeb},
		3: {Tags: map[string]string{"Env": "web", "Role": "prod"}},
		4: {ID: "mi-0123456789abcdef0", Tags: prodWeb},
		5: {Tags: map[string]string{"List": "a,Role=web"}},
		6: {Tags: map[string]string{"List": "a", "Role": "web"}},
		7: {Tags: map[string]string{"Team": "x,y", "Empty": ""}},
	}})
	directory := proxy.Directory{Config: box.AWSConfig()}
	check := func(name string, want int) {
		t.Helper()
		if got, err := directory.Resolve(t.Context(), name); err != nil || got.ID != box.Instances()[want].ID() {
			t.Errorf("%s: got %s, %v", name, got.ID, err)
		}
	}
	for name, want := range map[string]int{
		"db": 1, "Env=prod,Role=web": 2, "role=WEB+env=prod": 2, "List=a,Role=web": 5, "Team=x,y,Empty=": 7,
	} {
		check(name, want)
	}
	if all, err := allMatches(t, box, "Env=prod,Role=web"); err != nil || len(all) != 2 {
		t.Errorf("with the node: got %v, %v", all, err)
	}
	if _, err := directory.Resolve(t.Context(), strings.Repeat("a=b,", 10)+"a=b"); !errors.Is(err, proxy.ErrNotFound) {
		t.Errorf("too many tags: %v", err)
	}

	// EC2 may refuse a filter that it no longer documents, or one that is repeated.
	box.Inject(sandbox.DescribeInstances, sandbox.Fault{Code: "InvalidParameterValue", Times: 1})
	check("team=x,y", 7)
}

// allMatches searches the nodes too, as exec does.
func allMatches(t *testing.T, box *sandbox.Sandbox, name string) ([]target.Target, error) {
	instances := resolve.Instances{Configs: awsapi.Fixed(box.AWSConfig())}
	return instances.Matches(t.Context(), target.Query{Name: name, Nodes: target.NodesAlways})
}
