package e2e

import (
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/test/iam"
	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

// The role is the one that gateway-roles.json names.
const (
	rolesAccount = "444455556666"
	policyRules  = teamUsers + `
rules:
  - name: own-account
    groups: [ops]
    targets: {tags: {Name: "Web-*"}}
    login: {as: [ec2-user], record: true}
    unrecorded: true
    tunnel: {ports: [22, 7], push_key_for: [ec2-user], remote_hosts: ["db.internal:7"]}
  - name: other-account
    users: [dev1]
    role: arn:aws:iam::` + rolesAccount + `:role/ssm-gateway
    targets: {tags: {Name: far}}
    login: {as: [ec2-user]}
`
)

func testTheGatewayKeepsToItsPolicies(b bucketRig) {
	for _, spec := range []sandbox.InstanceSpec{{Name: "Web-3", Group: "Web"}, {Name: "far", Account: rolesAccount}} {
		if _, err := b.AddInstance(spec); err != nil {
			b.T.Fatal(err)
		}
	}
	b.AddEndpoint(sandbox.EndpointSpec{})
	greet := func(conn net.Conn) { _, _ = io.WriteString(conn, "hello") }
	for _, instance := range b.Instances() {
		instance.Serve(7, greet)
		instance.ServeHost("db.internal", 7, greet)
	}
	trial, people := iam.NewTrial(b.T), iam.NewTrial(b.T)
	b.Enforce(trial.AllowsCall)
	b.s3.Filter(func(w http.ResponseWriter, r *http.Request, moto http.Handler) {
		caller := trial
		if strings.Contains(r.Header.Get("Authorization"), personsKey) {
			caller = people
		}
		if caller.Allows(b.requestOf(r)) {
			moto.ServeHTTP(w, r)
		} else {
			w.WriteHeader(http.StatusForbidden)
		}
	})
	least := []string{"gateway", "gateway-roles", "gateway-store"}
	trial.Attach(least...)
	config := policyRules + "store: " + b.store + "\n"
	g := b.NewGateway("gateway", config).Serve()
	succeed := func(command *rig.Command) {
		if result := command.Run(); result.Code != 0 {
			b.T.Errorf("%q gave %+v", command.Args, result)
		}
	}
	ssh := func(arguments ...string) { succeed(g.As("ops1", "ssh", arguments...)) }

	resumed := g.As("ops1", "ssh", webLogin, "echo ready; cat")
	input := resumed.StartPiped()
	resumed.Out.Await(b.T, "ready")
	b.OpenSessions()[0].Bye()
	_ = input.Close()
	succeed(resumed)
	ssh("ec2-user+asg:Web@gateway", "true")
	ssh("-J", "ec2-user@gateway", b.Login, "true")
	ssh("-W", "web-1:7", "gateway")
	ssh("-W", "db.internal:7", "gateway")
	for _, command := range []string{"list", "ssh-config", "inventory"} {
		ssh("gateway", command)
	}
	g.As("dev1", "ssh", "ec2-user+far@gateway", "true").OK()
	b.awaitUploads(g)
	succeed(g.Operate("check"))
	testPeopleKeepToTheirPolicies(b, g, people)

	for policy, changed := range map[string]string{
		"user-run-command": config + "key_delivery: run-command",
		"user-endpoint":    strings.Replace(config, "    targets:", "    transport: endpoint\n    targets:", 1),
	} {
		trial.Attach(append(slices.Clone(least), policy)...)
		g.Reload(changed)
		ssh(webLogin, "true")
	}
	b.AwaitNoSessions(time.Minute)
	g.Signal(syscall.SIGTERM) // It deletes its report as it stops.
	g.Wait()
	if denied := trial.TakeDenied(); denied != nil {
		b.T.Errorf("the gateway calls %v, which its policies lack", denied)
	}
	trial.ExpectAllUsed("gateway", "gateway-operator", "gateway-auditor")
}

const personsKey = "AKIAOPERATORORAUDITOR"

// testPeopleKeepToTheirPolicies works from a machine that has only the gateway's file and its public key.
func testPeopleKeepToTheirPolicies(b bucketRig, g *rig.Gateway, trial *iam.Trial) {
	laptop := b.NewGateway("laptop", policyRules+"store: "+b.store+"\nstate_dir: "+b.Path("nowhere"))
	publicKey := b.Write("gateway.pub", rig.KeyLine(b.Key("gateway/host_key").PublicKey()))
	run := func(command string) *rig.Command {
		return laptop.Operate(append(strings.Fields(command), "--public-key", publicKey)...).
			With("AWS_ACCESS_KEY_ID=" + personsKey)
	}
	rig.Contains(b.T, laptop.Operate("history").Run().Stderr, "--public-key")
	for _, policy := range []string{"gateway-auditor", "gateway-operator"} {
		trial.Attach(policy)
		for _, command := range []string{
			"connections", "history", "sign-ins", "changes", "search ready", "recording " + g.Event(audit.Channel, 0).Connection,
		} {
			run(command).Says()
		}
		rig.Contains(b.T, run("verify --store-only").OK(), "Checked")
		for _, command := range []string{"disconnect dev1", "forget " + b.Instance.ID()} {
			rig.Same(b.T, run(command).Run().Code == 0, policy == "gateway-operator")
		}
		rig.Same(b.T, trial.TakeDenied() == nil, policy == "gateway-operator")
		trial.ExpectAllUsed(policy)
	}
	rig.Same(b.T, g.Event(audit.Forget, 0).Instance, b.Instance.ID())
	for _, key := range []string{"signins/keys/a.json", "pins/a.json", "history/a.json", "seals/a.json", "origin.json"} {
		object := []iam.Resource{{ARN: "arn:aws:s3:::example-bucket/ssm-gateway/" + key}}
		rig.Same(b.T, trial.Allows(iam.Request{Action: "s3:PutObject", Resources: object}), false)
	}
}

// requestOf says what IAM would be asked about a request to S3, if the store were the one in gateway-store.json.
func (b bucketRig) requestOf(r *http.Request) iam.Request {
	const bucket = "arn:aws:s3:::example-bucket"
	if r.URL.Query().Has("list-type") {
		return iam.Request{Action: "s3:ListBucket", Resources: []iam.Resource{{ARN: bucket}}}
	}
	// The SDK names the operation here, and IAM's name for one on an object is the same.
	action := "s3:" + r.URL.Query().Get("x-id")
	object := strings.Replace("s3:/"+r.URL.Path, b.store+"/", bucket+"/ssm-gateway/", 1)
	return iam.Request{Action: action, Resources: []iam.Resource{{ARN: object}}}
}
