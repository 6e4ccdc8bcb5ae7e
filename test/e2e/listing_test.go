package e2e

import (
	"encoding/json"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

// listedFleet gives each of the profiles a suffix, with all the fleet's regions.
func listedFleet(t *testing.T, instances []sandbox.InstanceSpec, profiles ...string) *rig.Rig {
	t.Parallel()
	r := rig.NewFleet(t, sandbox.Options{Instances: instances}).UseQuickClient()
	r.Write("config", r.Isolation())
	for _, profile := range profiles {
		setUpSuffix(r, profile)
	}
	return r
}

func setUpSuffix(r *rig.Rig, profile string) {
	r.Proxy("setup", "--ssh-config", r.SSHConfig, "--suffix", profile, "--profile", profile,
		"--regions", strings.Join(sandbox.FleetRegions, ",")).OK()
}

func addToAWSConfig(r *rig.Rig, text string) {
	rig.WriteFile(r.T, r.ConfigFile(), rig.ReadFile(r.T, r.ConfigFile())+text)
}

type listedInstance struct {
	ID, Name, Account, Profile, Region, Zone, System, Type, Age, Host string
	Launched                                                          time.Time
}

func decodeList(t *testing.T, text string) (listed []listedInstance) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &listed); err != nil {
		t.Fatal(err)
	}
	return listed
}

func TestListAllShowsEachInstanceOnceAndNamesWhatFails(t *testing.T) {
	r := listedFleet(t, nil, "prod", "staging", "dev", "data", "security", "tools")
	addToAWSConfig(r, "[profile view]\nsso_session = corp\nsso_role_name = View\n"+
		"sso_account_id = "+rig.AccountOf("dev")+"\n")
	setUpSuffix(r, "view")

	listed := decodeList(t, r.Proxy("list", "--all", "--json").OK())
	seen := map[string]bool{}
	for _, got := range listed {
		seen[got.ID] = true
		spec := r.Sandbox.Instance(got.ID).Spec()
		want := listedInstance{
			ID: spec.ID, Name: spec.Name, Account: spec.Account, Profile: spec.Tags["Env"], Region: spec.Region,
			Zone: spec.Zone, System: spec.System.Name + " " + spec.System.Version, Type: spec.Type, Age: got.Age,
			Host: spec.ID + "." + spec.Region + "." + spec.Tags["Env"] + ".ssm", Launched: spec.Launched.UTC(),
		}
		if spec.Unmanaged || spec.State == sandbox.Stopped {
			want.System = spec.System.Details
		}
		if got != want || got.Age == "" {
			t.Fatalf("got %+v\nwant %+v", got, want)
		}
	}
	if len(listed) != sandbox.FleetSize || len(seen) != sandbox.FleetSize {
		t.Errorf("listed %d instances, %d of them distinct", len(listed), len(seen))
	}

	r.Inject(sandbox.DescribeInstances, sandbox.Fault{Account: rig.AccountOf("data"), Code: "AuthFailure"})
	r.Inject(sandbox.DescribeInstanceInformation, sandbox.Fault{Account: rig.AccountOf("data"), Code: "AccessDenied"})
	rest := r.Proxy("list", "--all", "bastion", "--tags", "env").
		Fails("cannot list instances (regions us-east-1,eu-west-1,ap-southeast-2, profile data)")
	rig.Contains(t, rest.Stdout, "ACCOUNT", "staging", "eu-west-1", "Amazon Linux 2023  tools\n")
	if rows := strings.Count(rest.Stdout, " bastion "); rows != 15 {
		t.Errorf("%d rows:\n%s", rows, rest.Stdout)
	}

	if err := os.Remove(r.FleetTokenFile()); err != nil {
		t.Fatal(err)
	}
	r.Proxy("list", "--json").Fails("SSO login", "profile prod")
}

func TestListFilters(t *testing.T) {
	const short = "i-0000000f"
	staging := rig.AccountOf("staging")
	r := listedFleet(t, []sandbox.InstanceSpec{
		{Name: "Web-1", PrivateIP: "10.0.0.1", Tags: map[string]string{"Env": "prod", "Role": "front"}},
		{Name: "web-2", PrivateIP: "10.0.0.10", Tags: map[string]string{"Env": "production", "Role": "front"}},
		{Name: "db", PrivateIP: "10.9.0.1", Tags: map[string]string{"Env": "prod"}},
		{Name: "web-3", PrivateIP: "10.8.0.1", Account: staging, Region: "eu-west-1"},
		{Name: "old", PrivateIP: "10.8.0.2", Account: staging, ID: short},
	}, "staging")
	for arguments, want := range map[string][]int{
		"WEB": {0, 1}, "env=prod": {2, 0}, "Env=prod,Role=front": {0}, "web.staging.ssm": {3},
		"--all web": {0, 1, 3}, "--all web.staging.ssm": {3}, "--all web.eu-west-1": {3},
	} {
		var ids []string
		for _, n := range want {
			ids = append(ids, r.Instances()[n].ID())
		}
		got := strings.Fields(r.Proxy(strings.Fields("list -q " + arguments)...).OK())
		if !slices.Equal(got, ids) {
			t.Errorf("%s gave %q, not %q", arguments, got, ids)
		}
	}
	rig.Same(t, r.Proxy("list", "-q", "--all", "old").OK(), short+".us-east-1.staging.ssm\n")
	rig.Same(t, r.Proxy("list", "-q", "abc").Fails(`no instance matches "abc"`).Stdout, "")
	r.Proxy("list", "-q", "").Fails("the filter is empty")

	isolateSSH(r)
	id := strings.TrimSpace(r.Proxy("list", "-q", "--all", "web-3").OK())
	rig.Same(t, r.Proxy("ssh", "ubuntu@"+id, "pwd").Run().Stdout, r.Instances()[3].Home("ubuntu")+"\n")
}

func TestANameWithSeveralMatchesOpensThePicker(t *testing.T) {
	staging := rig.AccountOf("staging")
	r := listedFleet(t, []sandbox.InstanceSpec{
		{Name: "web"},
		{Name: "other", Account: staging},
		{Name: "web", Account: staging, Disconnected: true, Tags: map[string]string{"Team": "red\x1b[2J"}},
		{Name: "web", Account: staging, Region: "eu-west-1", System: sandbox.Debian, Tags: map[string]string{"Team": "blue"}},
	}, "staging")
	isolateSSH(r)
	r.Proxy("ssh", "admin@web.staging.ssm", "pwd").Fails("2 instances match")

	pick := func(keys string) rig.Result {
		var screen rig.Output
		picker := r.Proxy("ssh", "web.staging.ssm", "pwd")
		keyboard := picker.StartOnTerminal(&screen)
		screen.Await(t, "2 of 2")
		_, _ = io.WriteString(keyboard, keys)
		screen.Await(t, "\x1b[?2004l")
		rig.Lacks(t, screen.String(), "\x1b[2J")
		return picker.Wait()
	}
	if left := pick("\x1b"); left != (rig.Result{Code: 1}) || len(r.Sessions()) > 0 {
		t.Errorf("Esc gave %+v", left)
	}
	rig.Same(t, pick("\x1b[200~team=blue\n\x1b[201~\r").Stdout, r.Instances()[3].Home("admin")+"\n")
}

func TestListAllAsksOneQuestionAtATime(t *testing.T) {
	r := listedFleet(t, []sandbox.InstanceSpec{{Name: "web"}})
	for _, profile := range []string{"first", "second"} {
		addToAWSConfig(r, "[profile "+profile+"]\nsource_profile = prod\n"+
			"role_arn = "+sandbox.MFARoleARN+"\nmfa_serial = "+sandbox.MFASerial+"\n")
		setUpSuffix(r, profile)
	}
	var screen rig.Output
	list := r.Proxy("list", "--all", "-q")
	keyboard := list.StartOnTerminal(&screen)
	question := "MFA code for " + sandbox.MFASerial + ": "
	var want string
	for range 2 {
		screen.Await(t, want+question)
		_, _ = io.WriteString(keyboard, sandbox.MFACode+"\n")
		want += question + sandbox.MFACode + "\r\n"
	}
	rig.Same(t, list.OK(), r.Instance.ID()+"\n")
	screen.Await(t, want)
	rig.Same(t, screen.String(), want)
}
