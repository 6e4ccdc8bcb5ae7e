package e2e

import (
	"encoding/json"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/history"
	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

const everyoneEverywhere = `
users:
  ann: {keys: [<ann>], groups: [all]}
  bob: {keys: [<bob>], groups: [all]}
rules:
  - {name: all, groups: [all], targets: {tags: {Name: "*"}}, login: {as: [ec2-user]}}
`

func summariesFrom(g *rig.Gateway, arguments ...string) (summaries []history.Summary) {
	if err := json.Unmarshal([]byte(g.Operate(append(arguments, "--json")...).Says()), &summaries); err != nil {
		g.Rig.T.Fatal(err)
	}
	return summaries
}

// holdOpen logs in through one replica, and waits until the command runs.
func holdOpen(g *rig.Gateway, user, route string) (ssh *rig.Command, stillWorks func()) {
	_, port, _ := strings.Cut(g.Address, ":")
	ssh = g.As(user, "ssh", "-p", port, route+"@gateway", "cat")
	stdin := ssh.StartPiped()
	echoes(g.Rig, ssh, stdin, "ready")
	return ssh, func() { echoes(g.Rig, ssh, stdin, "still here") }
}

func TestOperatorsSeeAndDisconnectOnEveryReplica(t *testing.T) {
	r := parallel(t, sandbox.Options{Instances: []sandbox.InstanceSpec{{Name: "Web"}, {Name: "db\nforged"}}})
	r.StartS3()
	r.Key("host_key")
	shared := everyoneEverywhere + rig.StoreSetting + "host_key: " + r.Path("host_key") + "\nstate_dir: "
	one := r.NewGateway("one", shared+r.Path("one"))
	one.Operate("connections").Fails("no replica is reporting")
	one.Serve()
	two := r.NewGateway("two", shared+r.Path("two")).Serve()
	annOnOne, _ := holdOpen(one, "ann", "ec2-user+web")
	annOnTwo, _ := holdOpen(two, "ann", "ec2-user+"+r.Instances()[1].ID())
	_, bobStillWorks := holdOpen(two, "bob", "ec2-user+web")

	rig.Await(t, "three connections with their instances", func() bool {
		return strings.Count(one.Operate("connections").Run().Stdout, "ec2-user@") == 3
	})
	rig.Contains(t, two.Operate("connections").OK(), "ann", "bob", "Web ("+r.Instance.ID()+")", `db\nforged`)

	rig.Same(t, strings.Count(two.Operate("status").OK(), "runs the file"), 2)
	rig.Contains(t, two.Operate("disconnect", "ann").OK(), "Ended 2 connections of ann on 2 replicas", "connect again")
	rig.Same(t, annOnOne.Wait().Code, 255)
	rig.Same(t, annOnTwo.Wait().Code, 255)
	bobStillWorks()
	one.Operate("disconnect", "Bob").Fails(`"Bob" has no connection`)

	r.Instance.SetState(sandbox.Terminated)
	rig.Await(t, "the end in the history", func() bool {
		found := summariesFrom(two, "history", "--user", "ann", "--instance", "web", "--since", "1h")
		return len(found) == 1 && found[0].Reason == "an operator disconnected the user"
	})
	rig.Same(t, one.Operate("history", "--json", "--user", "nobody").Says("is complete from"), "[]\n")
	rig.Contains(t, one.Operate("history", "--since", "yesterday").Run().Stderr, `"yesterday" is not a time`)
}

// Kubernetes changes a mounted file by swapping a link to its folder.
func TestAChangedFileIsPickedUpWithNoSignal(t *testing.T) {
	r := parallel(t, sandbox.Options{Instances: []sandbox.InstanceSpec{{Name: "web"}}})
	g := r.NewGateway("gateway", everyoneEverywhere)
	content := rig.ReadFile(t, g.ConfigFile)
	mount := func(version, content string) {
		rig.WriteFile(t, r.Path(version+"/gateway.yaml"), content)
		if err := errors.Join(os.Symlink(version, r.Path("next")), os.Rename(r.Path("next"), r.Path("data"))); err != nil {
			t.Fatal(err)
		}
	}
	mount("first", content)
	if err := errors.Join(os.Remove(g.ConfigFile), os.Symlink("data/gateway.yaml", g.ConfigFile)); err != nil {
		t.Fatal(err)
	}
	g.Serve()
	ann, _ := holdOpen(g, "ann", "ec2-user+web")
	_, bobStillWorks := holdOpen(g, "bob", "ec2-user+web")

	mount("broken", content+"rules: [")
	g.Err.Await(t, "keeping the old configuration")
	rig.Contains(t, g.Operate("status").Run().Stdout, "runs another configuration")
	g.Operate("connections").Says("no replica can load the configuration", "runs another configuration")
	mount("second", strings.Replace(content, "groups: [all]}", "groups: []}", 1))
	g.Operate("status", "--wait", "1m").OK()
	rig.Same(t, ann.Wait().Code, 255)
	bobStillWorks()
}
