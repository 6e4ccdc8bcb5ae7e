package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

const (
	prodBastion    = "i-0aaaaaaaaaaaaaaa1"
	stagingBastion = "i-0aaaaaaaaaaaaaaa2"
	stagingIreland = "i-0aaaaaaaaaaaaaaa3"
	prodOffline    = "i-0aaaaaaaaaaaaaaa4"
)

// company has six profiles with prod as the current one, each set up in three regions.
func company(t *testing.T) *rig.Rig {
	t.Parallel()
	staging := rig.AccountOf("staging")
	r := rig.NewFleet(t, sandbox.Options{Instances: []sandbox.InstanceSpec{
		{ID: prodBastion, Name: "bastion"},
		{ID: stagingBastion, Name: "bastion", Account: staging},
		{ID: stagingIreland, Name: "reports", Account: staging, Region: "eu-west-1"},
		{ID: prodOffline, Name: "asleep", Disconnected: true},
		{Name: "twice", Account: staging},
		{Name: "twice", Account: staging, Region: "ap-southeast-2"},
	}})
	isolateSSH(r.UseQuickClient())
	setUp(r, "", "--all-profiles", "--regions", "eu-west-1,ap-southeast-2")
	return r
}

func homeOn(r *rig.Rig, id string) string { return r.Sandbox.Instance(id).Home("ec2-user") + "\n" }

const ownKeys = "aws_access_key_id = " + sandbox.AccessKeyID + "\naws_secret_access_key = " + sandbox.SecretAccessKey

func TestEachProfileHasASuffixThatAWSsVariablesDoNotMove(t *testing.T) {
	r := company(t)
	r.Setenv("AWS_REGION", "ap-southeast-2")
	for host, id := range map[string]string{
		"bastion.prod.ssm":    prodBastion,
		"bastion.staging.ssm": stagingBastion,
		"reports.staging.ssm": stagingIreland,
	} {
		arrives(r, "dev", host, r.Sandbox.Instance(id))
		rig.Same(t, r.Proxy("ssh", "ec2-user@"+host, "pwd").OK(), homeOn(r, id))
	}
	r.Proxy("cp", r.Write("note", "hello"), "ec2-user@reports.staging.ssm:").OK()
	rig.Same(t, rig.ReadFile(t, strings.TrimSpace(homeOn(r, stagingIreland))+"/note"), "hello")
}

func TestANameStaysInItsAccount(t *testing.T) {
	r := company(t)
	r.Proxy("connect", "reports.ssm").Fails(`no instance matches "reports"`)
	r.Proxy("connect", "reports.prod.ssm").Fails(`no instance matches "reports"`, "ap-southeast-2")
	r.Proxy("connect", stagingBastion+".prod.ssm").Fails("not connected")
	for _, call := range r.Calls(sandbox.DescribeInstances, sandbox.StartSession) {
		rig.Same(t, call.Account, rig.AccountOf("prod"))
	}

	r.Proxy("connect", "twice.staging.ssm").Fails("2 instances match", "us-east-1", "ap-southeast-2")
	arrives(r, "prod", "twice.ap-southeast-2.staging.ssm", r.Instances()[5])
	r.Proxy("ssh", "--region=us-east-1", "ec2-user@twice.staging.ssm", "true").OK()
	r.Proxy("ssh", "--region=sa-east-1", "twice.staging.ssm").Fails("--region=sa-east-1 contradicts")
	r.Proxy("doctor", "--profile=prod", "twice.staging.ssm").Fails("--profile=prod contradicts")

	// The region that does not answer might have held a second match.
	r.Inject(sandbox.DescribeInstances, sandbox.Fault{Code: "UnauthorizedOperation", Region: "ap-southeast-2"})
	r.Proxy("connect", "twice.staging.ssm").Fails("in ap-southeast-2: access denied")
}

func TestAnIDIsFoundInAnotherAccount(t *testing.T) {
	r := company(t)
	plainSSH(r, "ec2-user@"+prodBastion, "true").OK()
	rig.Same(t, len(r.Calls(sandbox.DescribeInstances, sandbox.DescribeInstanceInformation)), 0)

	// An account that hangs holds nothing up for long.
	r.Inject(sandbox.DescribeInstances, sandbox.Fault{Hang: true, Account: rig.AccountOf("data")})
	login := "ec2-user@" + stagingIreland
	for name, command := range map[string]*rig.Command{
		"ssh":                plainSSH(r, login, "pwd"),
		"ssm-proxy ssh":      r.Proxy("ssh", login, "pwd"),
		"waiting":            r.Proxy("ssh", "--wait=5m", login, "pwd"),
		"no default profile": r.Proxy("ssh", login, "pwd").With("AWS_PROFILE="),
	} {
		want := rig.Result{
			Stdout: homeOn(r, stagingIreland),
			Stderr: "ssm-proxy: found " + stagingIreland + " in profile staging, region eu-west-1\n",
		}
		if got := command.Run(); got != want {
			t.Errorf("%s: %+v", name, got)
		}
	}
	copied := r.Proxy("cp", r.Write("note", "hello"), login+":").Run()
	rig.Same(t, copied.Code, 0)
	rig.Same(t, rig.ReadFile(t, strings.TrimSpace(homeOn(r, stagingIreland))+"/note"), "hello")
	report := r.Proxy("doctor", "--ssh-config", r.SSHConfig, login).Run()
	rig.Same(t, report.Code, 0)
	rig.Contains(t, report.Stdout, stagingIreland+" is in profile staging, region eu-west-1")
}

func TestAnIDThatIsNowhereSaysWhereItCouldNotLook(t *testing.T) {
	r := company(t)
	const missing = "i-0fffffffffffffff0"
	r.Proxy("connect", missing).Fails("not connected", "in no other account")
	offline := r.Proxy("connect", prodOffline).Fails("not connected", "profile prod")
	if strings.Contains(offline.Stderr, "other account") {
		t.Error(offline.Stderr)
	}

	helper := r.Script("helper", "echo 'Password:' >/dev/tty; echo 'Password:' >&2; exit 1")
	addToAWSConfig(r, "\n[profile base]\n"+ownKeys+"\n[profile guarded]\nregion = us-east-1\n"+mfaProfile+
		"\n[profile vault]\nregion = us-east-1\ncredential_process = "+helper+"\n")
	setUpAgain(r, "--all-profiles")
	var screen rig.Output
	connect := r.Proxy("connect", missing).Input("")
	connect.Stderr = nil
	connect.StartOnTerminal(&screen)
	rig.Same(t, connect.Wait().Code, 1)
	screen.Await(t, "6 could not be searched, under these profiles: guarded, vault.")
	if strings.Contains(screen.String(), "Password") || strings.Contains(screen.String(), "MFA") {
		t.Errorf("the search asked a question:\n%s", screen.String())
	}
	rig.Contains(t, r.Proxy("doctor", "--ssh-config", r.SSHConfig).Run().Stdout,
		"ids cannot be looked for in profile guarded, region us-east-1; ", "; profile vault")
}

func TestAllProfilesNeverMovesASuffix(t *testing.T) {
	r := parallel(t, sandbox.Options{})
	config := "[default]\nregion = us-east-1\n[profile nowhere]\n" + ownKeys + "\n"
	for _, name := range []string{"prod", "Prod", "a_b", "a.b", `"Dev Team"`, "eu-west-1", "old", "mine", "taken"} {
		config += "[profile " + name + "]\nregion = us-east-1\n" + ownKeys + "\n"
	}
	rig.WriteFile(t, r.ConfigFile(), config)
	setUp(r, "", "--suffix=mine", "--profile=mine", "--region=eu-west-2")
	setUpAgain(r, "--suffix=taken", "--profile=prod")
	byHand := setUpAgain(r, "--print")

	rig.Contains(t, setUpAgain(r, "--all-profiles"),
		`*.prod.ssm is profile "prod", in us-east-1.`,
		`*.dev-team.ssm is profile "Dev Team"`,
		`"Prod": another profile would have the same suffix`,
		`"a_b": another`, `"a.b": another`,
		`"eu-west-1": its name cannot be a suffix`,
		`"default": it has no credentials`,
		`"nowhere": it has no region`,
		`"mine": *.mine.ssm was set up for it by hand`,
		`"taken": its suffix taken is in use`)
	arrives(r, "nowhere", r.Instance.ID()+".dev-team.ssm", r.Instance)
	rig.Contains(t, setUpAgain(r, "--all-profiles"), "nothing changed")

	rig.WriteFile(t, r.ConfigFile(), strings.Replace(config, "[profile old]", "[profile OLD]", 1))
	rig.Contains(t, setUpAgain(r, "--all-profiles"), `*.old.ssm is no longer set up for profile "old"`)
	setUpAgain(r, "--all-profiles", "--undo")
	rig.Same(t, setUpAgain(r, "--print"), byHand)

	r.Proxy("setup", "--all-profiles", "--profile=prod").Fails("does not go with --profile")
	r.Proxy("setup", "--all-profiles", "--regions=eu-west-1,europe").Fails(`"europe" is not a region's name`)
	if err := os.Remove(r.ConfigFile()); err != nil {
		t.Fatal(err)
	}
	r.Proxy("setup", "--ssh-config", r.SSHConfig, "--all-profiles").Fails("there is no AWS profile")
}
