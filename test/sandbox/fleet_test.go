package sandbox_test

import (
	"crypto/ed25519"
	"encoding/base64"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
	ssmtypes "github.com/aws/aws-sdk-go-v2/service/ssm/types"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/tools"
)

const hybridID = "mi-0123456789abcdef0"

// names returns the Name tags of the instances that match, through every page.
func names(t *testing.T, cfg aws.Config, filter, value string) string {
	t.Helper()
	var found []string
	in := &ec2.DescribeInstancesInput{Filters: []ec2types.Filter{{Name: &filter, Values: []string{value}}}}
	for pages := ec2.NewDescribeInstancesPaginator(ec2.NewFromConfig(cfg), in); pages.HasMorePages(); {
		page, err := pages.NextPage(t.Context())
		must(t, err)
		for _, reservation := range page.Reservations {
			found = append(found, *reservation.Instances[0].Tags[0].Value)
		}
	}
	return strings.Join(found, " ")
}

func TestFilters(t *testing.T) {
	box := sandbox.NewWithoutSSHD(t, sandbox.Options{PageSize: 1, Instances: []sandbox.InstanceSpec{
		{Name: "Web", PrivateIP: "10.1.1.1", SecondaryIPs: []string{"10.1.1.2"}, Tags: map[string]string{"env": "prod"}},
		{Name: "web", PrivateIP: "10.1.1.1", State: sandbox.Terminated},
		{Name: "w*b"},
		{Name: "wob", Region: "eu-west-1"},
		{Name: "wub", ID: hybridID},
	}})
	for _, c := range []struct{ filter, value, want string }{
		{"tag:Name", "web", "web"},
		{"tag:Name", "?eb", "Web web"},
		{"tag:Name", "w*b", "web w*b"},
		{"tag:Name", `w\*b`, "w*b"},
		{"tag-key", "env", "Web"},
		{"instance-state-name", "running", "Web w*b"},
		{"private-ip-address", "10.1.1.1", "Web"},
		{"private-ip-address", "10.1.1.2", ""},
		{"network-interface.addresses.private-ip-address", "10.1.1.2", "Web"},
		{"private-dns-name", "ip-10-1-1-1.ec2.internal", "Web"},
	} {
		if got := names(t, box.AWSConfig(), c.filter, c.value); got != c.want {
			t.Errorf("%s=%s found %q, want %q", c.filter, c.value, got, c.want)
		}
	}
	if calls := box.Calls(); calls[0].Filters[0].Values[0] != "web" || calls[1].Filters[0].Values[0] != "web" {
		t.Errorf("the first listing did not take an empty page and a full one: %+v", calls[:2])
	}
}

func TestAccountsAreApart(t *testing.T) {
	const other = "210987654321"
	box := sandbox.NewWithoutSSHD(t, sandbox.Options{Instances: []sandbox.InstanceSpec{{Name: "ours"}}})
	theirs, err := box.AddInstance(sandbox.InstanceSpec{Name: "theirs", Account: other})
	must(t, err)
	cfg := box.AWSConfig()
	role := "arn:aws:iam::" + other + ":role/any"
	cfg.Credentials = stscreds.NewAssumeRoleProvider(sts.NewFromConfig(cfg), role, func(o *stscreds.AssumeRoleOptions) {
		o.RoleSessionName, o.SourceIdentity, o.ExternalID = "gateway", aws.String("alice"), aws.String("shared")
	})
	if got := names(t, cfg, "tag:Name", "*"); got != "theirs" {
		t.Errorf("the other account sees %q", got)
	}
	call := box.Calls(sandbox.AssumeRole)[0]
	if call.RoleSessionName != "gateway" || call.SourceIdentity != "alice" || call.ExternalID != "shared" {
		t.Errorf("recorded %+v", call)
	}
	_, err = startSession(t.Context(), box.AWSConfig(), theirs.ID())
	wantCode(t, err, "TargetNotConnected")
	session, err := startSession(t.Context(), cfg, theirs.ID())
	must(t, err)
	_, err = ssm.NewFromConfig(box.AWSConfig()).ResumeSession(t.Context(),
		&ssm.ResumeSessionInput{SessionId: session.SessionId})
	wantCode(t, err, "DoesNotExistException")
}

func TestConsoleOutput(t *testing.T) {
	box := sandbox.NewWithoutSSHD(t, sandbox.Options{Instances: []sandbox.InstanceSpec{{Xen: true}}})
	instance, client := box.Instances()[0], ec2.NewFromConfig(box.AWSConfig())
	in := &ec2.GetConsoleOutputInput{InstanceId: aws.String(instance.ID())}
	out, err := client.GetConsoleOutput(t.Context(), in)
	must(t, err)
	text, err := base64.StdEncoding.DecodeString(*out.Output)
	must(t, err)
	for _, key := range instance.HostKeys() {
		if !strings.Contains(string(text), strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key)))) {
			t.Errorf("no %s key in:\n%s", key.Type(), text)
		}
	}
	in.Latest = aws.Bool(true)
	_, err = client.GetConsoleOutput(t.Context(), in)
	wantCode(t, err, "UnsupportedOperation")
}

func TestConsoleOutputOfAHostWithOneKey(t *testing.T) {
	instance := sandbox.NewWithoutSSHD(t, sandbox.Options{}).Instances()[0]
	_, key, err := ed25519.GenerateKey(nil)
	must(t, err)
	must(t, instance.SetHostKeys(key))
	want := strings.TrimSpace(string(ssh.MarshalAuthorizedKey(instance.HostKeys()[0])))
	if text := instance.ConsoleOutput(); strings.Count(text, want) != 1 {
		t.Errorf("want %s once in:\n%s", want, text)
	}
}

func TestNodeInformation(t *testing.T) {
	box := sandbox.NewWithoutSSHD(t, sandbox.Options{Instances: append([]sandbox.InstanceSpec{
		{State: sandbox.Stopped},
		{ID: hybridID, Name: "rack-1", Disconnected: true, Tags: map[string]string{"site": "hq"}},
	}, make([]sandbox.InstanceSpec, 10)...)})
	list := func(filters ...ssmtypes.InstanceInformationStringFilter) (*ssm.DescribeInstanceInformationOutput, error) {
		return ssm.NewFromConfig(box.AWSConfig()).DescribeInstanceInformation(t.Context(),
			&ssm.DescribeInstanceInformationInput{Filters: filters})
	}
	out, err := list()
	must(t, err)
	nodes := out.InstanceInformationList
	if len(nodes) != 10 || out.NextToken == nil || *nodes[0].Name != "rack-1" || nodes[0].PingStatus != "ConnectionLost" {
		t.Errorf("the first page is %+v", out)
	}
	tag := ssmtypes.InstanceInformationStringFilter{Key: aws.String("tag:site"), Values: []string{"hq"}}
	out, err = list(tag)
	must(t, err)
	if len(out.InstanceInformationList) != 1 {
		t.Errorf("%d nodes have the tag", len(out.InstanceInformationList))
	}
	_, err = list(tag, ssmtypes.InstanceInformationStringFilter{Key: aws.String("PingStatus"), Values: []string{"Online"}})
	wantCode(t, err, "InvalidFilterKey")
}

func sendCommand(
	t *testing.T, box *sandbox.Sandbox, document string, commands ...string,
) (*ssm.SendCommandOutput, error) {
	return ssm.NewFromConfig(box.AWSConfig()).SendCommand(t.Context(), &ssm.SendCommandInput{
		DocumentName: &document,
		InstanceIds:  []string{box.Instances()[0].ID()},
		Parameters:   map[string][]string{"commands": commands},
	})
}

func runCommand(
	t *testing.T, box *sandbox.Sandbox, document string, commands ...string,
) *ssm.GetCommandInvocationOutput {
	t.Helper()
	sent, err := sendCommand(t, box, document, commands...)
	must(t, err)
	client := ssm.NewFromConfig(box.AWSConfig())
	in := &ssm.GetCommandInvocationInput{CommandId: sent.Command.CommandId, InstanceId: &sent.Command.InstanceIds[0]}
	_, err = client.GetCommandInvocation(t.Context(), in)
	wantCode(t, err, "InvocationDoesNotExist")
	for range 1500 {
		out, err := client.GetCommandInvocation(t.Context(), in)
		must(t, err)
		if !slices.Contains([]ssmtypes.CommandInvocationStatus{"Pending", "InProgress"}, out.Status) {
			return out
		}
		time.Sleep(20 * time.Millisecond)
	}
	t.Fatal("the command did not end")
	return nil
}

func TestRunShellScript(t *testing.T) {
	box := sandbox.New(t, sandbox.Options{})
	instance := box.Instances()[0]
	instance.AddCommandEnv("CODE=3")
	out := runCommand(t, box, sandbox.ShellScriptDocument,
		"getent passwd ubuntu | cut -d: -f6", "sshd -V", "sleep 600 >/dev/null 2>&1 &", "exit $CODE")
	if out.Status != "Failed" || out.ResponseCode != 3 || *out.StandardOutputContent != instance.Home("ubuntu")+"\n" ||
		!strings.Contains(*out.StandardErrorContent, "OpenSSH") {
		t.Errorf("%s with %d: %q, %q", out.Status, out.ResponseCode, *out.StandardOutputContent, *out.StandardErrorContent)
	}
	_, err := sendCommand(t, box, sandbox.PowerShellScriptDocument, "exit")
	wantCode(t, err, "UnsupportedPlatformType")
}

func TestWindowsTakesKeysOnlyByRunCommand(t *testing.T) {
	tools.Need(t, "pwsh")
	box := sandbox.New(t, sandbox.Options{Instances: []sandbox.InstanceSpec{{Platform: sandbox.Windows}}})
	instance, key := box.Instances()[0], newUserKey(t)
	must(t, push(t.Context(), box, instance.ID(), sandbox.Administrator, key.public))
	must(t, os.WriteFile(instance.Home(sandbox.Administrator)+"/.ssh/authorized_keys", []byte(key.public), 0o600))
	if _, err := login(t, instance, sandbox.Administrator, key); err == nil {
		t.Error("logged in before the key was delivered")
	}
	out := runCommand(t, box, sandbox.PowerShellScriptDocument,
		`Set-Content "$env:ProgramData\ssh\administrators_authorized_keys" '`+key.public+`'`)
	if out.Status != "Success" {
		t.Fatalf("%s: %s", out.Status, *out.StandardErrorContent)
	}
	_, err := login(t, instance, sandbox.Administrator, key)
	must(t, err)
}
