package e2e

import (
	"testing"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

func TestAnAliasAndAnEntryWorkInEveryCommand(t *testing.T) {
	r := company(t)
	r.Write("config", "Host box bastion\nHostName reports.staging.ssm\nUser ubuntu\n"+rig.ReadFile(t, r.SSHConfig))
	home := r.Sandbox.Instance(stagingIreland).Home("ubuntu")
	r.Proxy("cp", r.Write("note", "hello"), "box:").OK()
	rig.Same(t, rig.ReadFile(t, home+"/note"), "hello")
	rig.Same(t, r.Proxy("ssh", "-F", r.SSHConfig, "box", "pwd").OK(), home+"\n")
	rig.Same(t, r.Proxy("list", "-q", "box").OK(), stagingIreland+"\n")
	rig.Same(t, r.Proxy("exec", "box", "ubuntu@reports.eu-west-1.staging.ssm-host", "--", "pwd").Run().Stdout,
		"reports: "+home+"\n")
	r.Proxy("exec", "bastion", "--", "true").Fails("two meanings", stagingIreland, prodBastion, "Name=bastion")
}

func TestAnIDStaysWithinWhatIsStated(t *testing.T) {
	r := company(t)
	r.Proxy("exec", "--profile=staging", prodBastion, "--", "true").Fails("the other accounts are searched too")
	r.Proxy("connect", stagingIreland+".us-east-1").Fails("the other accounts are searched too")
	r.Proxy("connect", stagingIreland).With("AWS_PROFILE=stagign").Fails(`there is no AWS profile "stagign"`)
	rig.Same(t, r.Proxy("ssh", "--profile=staging", "ec2-user@"+stagingIreland, "pwd").Run().Stdout,
		homeOn(r, stagingIreland))
}

func TestAConnectionThatAnotherProfileCouldReuseIsRefused(t *testing.T) {
	r := company(t)
	sharing := []string{"-F", r.SSHConfig, "-o", "ControlMaster=auto", "-o", "ControlPath=" + r.Path("cm-%C")}
	r.Command("ssh", append(sharing, "bastion.us-east-1.prod.ssm", "true")...).OK()
	rig.Contains(t, r.Command("ssh", append(sharing, "bastion.ssm", "true")...).Run().Stderr, "ControlPath would reuse")
	named := []string{"-F", r.SSHConfig, "-S", r.Path("prod-%C"), "bastion.ssm", "true"}
	auto := r.Command("ssh", append([]string{"-o", "ControlMaster=auto"}, named...)...).With("AWS_PROFILE=prod")
	rig.Contains(t, auto.Run().Stderr, "ControlPath would reuse")
	rig.Contains(t, r.Command("ssh", append([]string{"-M"}, named...)...).Run().Stderr, "ControlPath would reuse")
	r.Command("ssh", "-F", r.SSHConfig, "-M", "-S", r.Path("prod"), "bastion.ssm", "true").OK()

	r.Write("config", "Host box\nHostName bastion.ssm\nControlMaster auto\nControlPath "+r.Path("cm-%h")+"\n"+
		rig.ReadFile(t, r.SSHConfig))
	refused := r.Command("ssh", "-F", r.SSHConfig, "box", "true").Run()
	rig.Same(t, refused.Code, 255)
	rig.Contains(t, refused.Stderr, "setup --refresh")
}

func TestTheHostKeyIsCheckedUnderTheProfileOfAWrapper(t *testing.T) {
	r := company(t)
	wrapper := "ProxyCommand=env AWS_PROFILE=staging " + r.Proxy().Path + " connect %r@%h %p"
	ssh := r.Command("ssh", "-F", r.SSHConfig, "-o", wrapper, "ec2-user@"+stagingIreland+".eu-west-1.ssm", "pwd")
	rig.Same(t, ssh.With("AWS_PROFILE=prod").OK(), homeOn(r, stagingIreland))
}

func TestADamagedListOfSetUpsHidesNone(t *testing.T) {
	r := company(t)
	rig.WriteFile(t, r.StateDir+"/setups.json", "{")
	r.Proxy("exec", "bastion", "--", "true").Fails("setups.json is damaged", "setup --refresh")
	r.Proxy("setup", "--refresh", "--ssh-config", r.SSHConfig).OK()
	wantStatus(t, r.Proxy("exec", "bastion.us-east-1.prod.ssm", "--", "true").Run(), 0)
}

func TestDoctorExaminesTheAccountAndRegionsOfASuffix(t *testing.T) {
	r := company(t)
	host, err := r.AddInstance(sandbox.InstanceSpec{Account: rig.AccountOf("staging"), Region: "eu-west-1", Group: "Web"})
	if err != nil {
		t.Fatal(err)
	}
	addServiceTask(host, "app")
	const staging = "from the SSO login of profile staging"
	rig.Contains(t, r.Proxy("doctor", "ecs:my_shop/api.staging.ssm").OK(), staging, "a shell opens")
	rig.Contains(t, r.Proxy("doctor", "--ssh-config", r.SSHConfig, "--suffix=staging").Run().Stdout, staging)
	rig.Contains(t, r.Proxy("doctor", "--for=forward", "asg:Web.staging.ssm").OK(), "1 of 1 instances are in service")

	r.Proxy("shell", "ecs:my_shop/nothing.staging.ssm").
		Fails(`has no service "nothing"`, "(regions us-east-1,eu-west-1,ap-southeast-2, profile staging)")
	r.Proxy("connect", host.ID()+".prod.ssm").Fails("Without the suffix, the other accounts are searched too.")
}
