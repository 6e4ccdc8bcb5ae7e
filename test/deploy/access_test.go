package deploy

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/test/iam"
)

// place makes the requests of one account in one partition.
type place struct{ partition, account string }

var example = place{"aws", "111122223333"}

const (
	sshDocument        = "AWS-StartSSHSession"
	forwardDocument    = "AWS-StartPortForwardingSession"
	remoteHostDocument = "AWS-StartPortForwardingSessionToRemoteHost"
)

func (p place) arn(service, name string) string {
	return "arn:" + p.partition + ":" + service + ":some-region-1:" + p.account + ":" + name
}

func (p place) instance(team string) iam.Resource {
	return ofTeam(p.arn("ec2", "instance/i-0123456789abcdef0"), team)
}

func (p place) node(team string) iam.Resource {
	return ofTeam(p.arn("ssm", "managed-instance/mi-0123456789abcdef0"), team)
}

func ofTeam(arn, team string) iam.Resource {
	return iam.Resource{ARN: arn, Keys: iam.Keys{"aws:resourcetag/team": team}}
}

// document is one of AWS's own, which have neither an account nor tags.
func (p place) document(name string) iam.Resource {
	return iam.Resource{ARN: place{partition: p.partition}.arn("ssm", "document/"+name)}
}

func (p place) session(target iam.Resource, document string) iam.Request {
	return iam.Request{Action: "ssm:StartSession", Resources: []iam.Resource{target, p.document(document)}}
}

func (p place) command(target iam.Resource, document string) iam.Request {
	return iam.Request{Action: "ssm:SendCommand", Resources: []iam.Resource{target, p.document(document)}}
}

func push(target iam.Resource, user string) iam.Request {
	return with(on("ec2-instance-connect:SendSSHPublicKey", target), "ec2:osuser", user)
}

func (p place) onSession(action, caller, owner string) iam.Request {
	session := iam.Resource{ARN: p.arn("ssm", "session/name-0abc")}
	session.Keys = iam.Keys{"ssm:resourcetag/aws:ssmmessages:session-id": owner}
	return with(on(action, session), "aws:userid", caller)
}

func on(action string, target iam.Resource) iam.Request {
	return iam.Request{Action: action, Resources: []iam.Resource{target}}
}

func with(r iam.Request, key, value string) iam.Request {
	r.Keys = iam.Keys{key: value}
	return r
}

// reaching is everything that the policies together allow on a team's machines.
func (p place) reaching(team string) []iam.Request {
	instance, node := p.instance(team), p.node(team)
	return []iam.Request{
		p.session(instance, sshDocument), p.session(node, sshDocument),
		p.session(instance, forwardDocument), p.session(node, remoteHostDocument),
		p.command(instance, "AWS-RunShellScript"), p.command(node, "AWS-RunPowerShellScript"),
		push(instance, "ec2-user"), on("ec2:GetConsoleOutput", instance),
	}
}

func policies(t *testing.T, edit *strings.Replacer, names ...string) (all []iam.Statement) {
	for _, name := range names {
		all = append(all, iam.Parse(t, edit.Replace(read(t, "deploy/iam/"+name+".json")))...)
	}
	return all
}

func expect(t *testing.T, statements []iam.Statement, want bool, requests ...iam.Request) {
	t.Helper()
	for _, r := range requests {
		if iam.Permits(t, statements, r) != want {
			t.Errorf("%+v: allowed should be %v", r, want)
		}
	}
}

var (
	unedited = strings.NewReplacer()
	fullSets = map[string][]string{
		"user":    {"user", "user-fleet", "user-forward", "user-kms", "user-run-command", "user-start"},
		"gateway": {"gateway", "gateway-roles", "user-run-command"},
	}
)

func TestTheLeastPolicyAllowsOnlySSH(t *testing.T) {
	user, web := policies(t, unedited, "user"), example.instance("web")
	expect(t, user, true, example.session(web, sshDocument), push(web, "ubuntu"),
		example.onSession("ssmmessages:OpenDataChannel", "AIDA1", "AIDA1"))
	expect(t, user, false, example.session(web, forwardDocument), example.session(web, remoteHostDocument),
		example.command(web, "AWS-RunShellScript"), on("ec2:StartInstances", web))
	expect(t, policies(t, unedited, "user-forward"), false, example.session(web, forwardDocument))
}

func TestTheEndpointsPolicyAllowsOnlySSH(t *testing.T) {
	tunnel := func(port string) iam.Request {
		endpoint := iam.Resource{ARN: example.arn("ec2", "instance-connect-endpoint/eice-0123456789abcdef0")}
		return with(on("ec2-instance-connect:OpenTunnel", endpoint), "ec2-instance-connect:remoteport", port)
	}
	expect(t, policies(t, unedited, "user-endpoint"), true, tunnel("22"))
	expect(t, policies(t, unedited, "user-endpoint"), false, tunnel("3389"))
}

func TestWhatNoPolicyAllows(t *testing.T) {
	web := example.instance("web")
	shell := iam.Resource{ARN: example.arn("ssm", "document/SSM-SessionManagerRunShell")}
	for name, set := range fullSets {
		t.Run(name, func(t *testing.T) {
			all := policies(t, unedited, set...)
			expect(t, all, false, push(web, "root"), example.session(web, "AWS-StartInteractiveCommand"),
				iam.Request{Action: "ssm:StartSession", Resources: []iam.Resource{web, shell}})
			expect(t, all, false, place{"aws", "999999999999"}.reaching("web")...)
		})
	}
}

// narrow follows the manual: its condition goes into each statement that names instances.
func narrow(t *testing.T, statements []iam.Statement) []iam.Statement {
	var advice iam.Conditions
	must(t, json.Unmarshal([]byte(find(t, read(t, "docs/security.md"), `"Condition": (.*ResourceTag.*)`)), &advice))
	for i, s := range statements {
		if !slices.ContainsFunc(s.Resource, func(arn string) bool { return strings.HasSuffix(arn, "instance/*") }) {
			continue
		}
		statements[i].Condition = iam.Conditions{}
		for _, part := range []iam.Conditions{s.Condition, advice} {
			for operator, tests := range part {
				merged := map[string]iam.Values{}
				maps.Copy(merged, statements[i].Condition[operator])
				maps.Copy(merged, tests)
				statements[i].Condition[operator] = merged
			}
		}
	}
	return statements
}

func TestNarrowingByATag(t *testing.T) {
	for name, set := range fullSets {
		t.Run(name, func(t *testing.T) {
			expect(t, policies(t, unedited, set...), true, example.reaching("db")...)
			narrowed := narrow(t, policies(t, unedited, set...))
			expect(t, narrowed, true, example.reaching("web")...)
			expect(t, narrowed, true, on("ec2:DescribeInstances", iam.Resource{ARN: "*"}))
			expect(t, narrowed, false, example.reaching("db")...)
			expect(t, narrowed, false, push(example.instance("web"), "root"))
			expect(t, narrowed, false, on("ec2:StartInstances", example.instance("db")))
		})
	}
}

func TestForwardingReopensNothing(t *testing.T) {
	both := append(narrow(t, policies(t, unedited, "user")), policies(t, unedited, "user-forward")...)
	for _, document := range []string{sshDocument, forwardDocument, remoteHostDocument} {
		expect(t, both, true, example.session(example.instance("web"), document))
		expect(t, both, false, example.session(example.instance("db"), document))
	}
}

func ownSessionsOnly(t *testing.T, p place, statements []iam.Statement) {
	t.Helper()
	people := []string{
		"AIDA1", "AIDA12", "AROA1:a@example.com", "AROA1:a@example.com.au", "AROA2:a@example.com",
		"AROA1:ann", "AROA1:ann-marie",
	}
	for _, action := range []string{"ssm:ResumeSession", "ssm:TerminateSession"} {
		for _, caller := range people {
			for _, owner := range people {
				expect(t, statements, caller == owner, p.onSession(action, caller, owner))
			}
		}
	}
}

func TestOnlyItsOwnerMayResumeOrEndASession(t *testing.T) {
	for _, set := range fullSets {
		ownSessionsOnly(t, example, policies(t, unedited, set...))
	}
}

func TestOtherPartitions(t *testing.T) {
	for _, partition := range []string{"aws-us-gov", "aws-cn"} {
		there := place{partition, "777788889999"}
		edit := strings.NewReplacer("arn:aws:", "arn:"+partition+":", example.account, there.account)
		for _, set := range fullSets {
			expect(t, policies(t, unedited, set...), false, place{partition, example.account}.reaching("web")...)
			expect(t, policies(t, edit, set...), true, there.reaching("web")...)
		}
	}
}

func TestTheShellPolicyReopensNothing(t *testing.T) {
	shellOn := func(team string) iam.Request {
		document := iam.Resource{ARN: example.arn("ssm", "document/SSM-SessionManagerRunShell")}
		return iam.Request{Action: "ssm:StartSession", Resources: []iam.Resource{example.instance(team), document}}
	}
	shell := policies(t, unedited, "user-shell")
	expect(t, shell, false, shellOn("web"))
	both := append(narrow(t, policies(t, unedited, "user")), shell...)
	expect(t, both, true, shellOn("web"))
	expect(t, both, false, shellOn("db"), example.session(example.instance("web"), "AWS-StartInteractiveCommand"))
}
