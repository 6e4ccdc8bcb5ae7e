package gateway

import (
	"strings"
	"testing"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

const (
	prodAccount = "444455556666"
	prodRole    = "arn:aws:iam::" + prodAccount + ":role/gateway"

	devAPI  = "i-000000000000000d1"
	prodAPI = "i-000000000000000e1"
	usAPI   = "i-000000000000000e2"
)

// twoAccounts let ann log in to everything, and bob to what is in dev and to prod's web servers.
const twoAccounts = `
accounts:
  dev: {}
  prod: {role: "` + prodRole + `", regions: [eu-west-1, us-east-1]}
rules:
  - {name: all, users: [ann], accounts: [dev, prod], targets: {tags: {Name: "*"}}, login: {as: [app]}}
  - {name: dev, users: [bob], accounts: [dev], targets: {tags: {Name: "*"}}, login: {as: [app]}}
  - {name: web, users: [bob], accounts: [prod], targets: {tags: {Name: "web-*"}}, login: {as: [app]}}
`

func inProd(id, name, region string) target.Target {
	found := instance(id, name)
	found.Account = prodAccount
	found.Region = region
	return found
}

func (f *fixture) addAPIs() {
	f.aws.instances = append(f.aws.instances,
		instance(devAPI, "api"), inProd(prodAPI, "api", "eu-west-1"), inProd(usAPI, "api", "us-east-1"))
}

func (f *fixture) stopInstance(id string) {
	for i, found := range f.aws.instances {
		if found.ID == id {
			f.aws.instances[i].State = "stopped"
		}
	}
}

// reach returns the instance on which a command ran, or else what the user was told.
func (f *fixture) reach(user, route string) string {
	key := f.ann
	if user == "bob" {
		key = f.bob
	}
	ran := execute(f.connect(route, key), "echo hello", "")
	if ran.status != 0 {
		return ran.stderr
	}
	return f.last(audit.Channel).Instance
}

func TestARouteMayNameAnAccountAndARegion(t *testing.T) {
	run(t, twoAccounts, func(t *testing.T, f *fixture) {
		f.addAPIs()
		for route, want := range map[string]string{
			"app+api.dev":                devAPI,
			"app+api.DEV.ssm":            devAPI,
			"app+api.dev.SSM":            devAPI,
			"app+api.eu-west-1.prod":     prodAPI,
			"app+api.us-east-1":          usAPI,
			"app+any.api.us-east-1.prod": usAPI,
			"app+" + usAPI + ".prod":     usAPI,
		} {
			equal(t, route, f.reach("ann", route), want)
		}
		contains(t, f.reach("ann", "app+api.prod"), "2 instances match, such as "+prodAPI+" in eu-west-1 of account prod")
		contains(t, f.reach("ann", "app+web-1.prod"), "may not log in")
		contains(t, f.reach("ann", "app+"+devAPI+".prod"), "may not log in")
	})
}

func TestAWholeNameBeatsItsLabels(t *testing.T) {
	run(t, twoAccounts, func(t *testing.T, f *fixture) {
		f.addAPIs()
		const dotted, anyOne = "i-000000000000000f1", "i-000000000000000f2"
		f.aws.instances = append(f.aws.instances, inProd(dotted, "api.dev", ""), instance(anyOne, "any.api"))
		equal(t, "api.dev", f.reach("ann", "app+api.dev"), dotted)
		equal(t, "any.api", f.reach("ann", "app+any.api"), anyOne)
		equal(t, "api.dev, where the whole name is forbidden", f.reach("bob", "app+api.dev"), devAPI)
	})
}

func TestAForbiddenNamesakeNeitherBlocksNorShows(t *testing.T) {
	run(t, twoAccounts, func(t *testing.T, f *fixture) {
		missing := f.reach("bob", "app+api.prod")
		f.addAPIs()
		equal(t, "api", f.reach("bob", "app+api"), devAPI)
		equal(t, "the refusal", f.reach("bob", "app+api.prod"), missing)
	})
}

func TestARunningInstanceBeatsAStoppedOneOfItsAccount(t *testing.T) {
	run(t, twoAccounts, func(t *testing.T, f *fixture) {
		f.addAPIs()
		f.stopInstance(devAPI)
		f.stopInstance(prodAPI)
		equal(t, "api.prod", f.reach("ann", "app+api.prod"), usAPI)
		equal(t, "any.api", f.reach("ann", "app+any.api"), usAPI)
		contains(t, f.reach("ann", "app+api"), "3 instances match")
	})
}

func TestABrokenRoleBlocksOnlyWhatItCouldHide(t *testing.T) {
	run(t, twoAccounts, func(t *testing.T, f *fixture) {
		f.addAPIs()
		f.aws.broken = map[string]bool{prodRole: true}
		equal(t, "by id", f.reach("ann", "app+"+devAPI), devAPI)
		equal(t, "a name that prod's rule cannot cover", f.reach("bob", "app+api"), devAPI)

		sessions := len(f.aws.calls().streams)
		for _, route := range []string{"app+api", "api", "app+api.dev", "app+" + prodAPI} {
			contains(t, f.reach("ann", route), "cannot look the instance up in eu-west-1 of account prod")
			contains(t, f.last(audit.Failure).Reason, "cannot assume the role")
		}
		equal(t, "sessions", len(f.aws.calls().streams), sessions)

		f.aws.hung = f.aws.broken
		began := time.Now()
		equal(t, "by id, while prod hangs", f.reach("ann", "app+"+devAPI), devAPI)
		equal(t, "wait", time.Since(began).Truncate(time.Second), otherScopesGrace)
	})
}

func TestABrokenRoleCannotSwitchARecordingOff(t *testing.T) {
	const auditRole = prodRole + "-audited"
	const recorded = `  - {name: audited, users: [ann], role: "` + auditRole + `", region: eu-west-1,
     targets: {tags: {Name: api}}, login: {as: [app], record: true}}`
	run(t, twoAccounts+recorded, func(t *testing.T, f *fixture) {
		f.addAPIs()
		f.aws.broken = map[string]bool{auditRole: true}
		contains(t, f.reach("ann", "app+"+prodAPI), "cannot look the instance up")
		equal(t, "in another region", f.reach("ann", "app+"+usAPI), usAPI)
		equal(t, "in another account", f.reach("ann", "app+"+devAPI), devAPI)
	})
}

func TestAnyGoesOnWhenAnAgentIsNotConnected(t *testing.T) {
	const first, second = "i-0000000000000000c", "i-0000000000000000d"
	run(t, baseRules, func(t *testing.T, f *fixture) {
		equal(t, "login", f.reach("ann", "ec2-user+any.web-twin"), first)
		f.aws.offline = map[string]bool{first: true}
		equal(t, "login", f.reach("ann", "ec2-user+any.web-twin"), second)
		equal(t, "the failure", f.last(audit.Failure).Instance, first)

		wantEcho(t, f.tunnel(f.connect("bob", f.bob), "any.web-twin:7"))
		equal(t, "tunnel", f.last(audit.Channel).Instance, second)

		f.aws.offline[second] = true
		contains(t, f.reach("ann", "ec2-user+any.web-twin"), "not connected")
	})
}

func TestTheOSUserMayBeLeftOutWhereOnlyOneIsAllowed(t *testing.T) {
	const more = `  - {name: db, users: [ann], targets: {tags: {Name: db-1}}, login: {as: [postgres, root]}}`
	run(t, baseRules+more, func(t *testing.T, f *fixture) {
		for _, route := range []string{"+web-1", "web-1"} {
			equal(t, route, f.reach("ann", route), webID)
			equal(t, "OS user", f.last(audit.Channel).OSUser, "ec2-user")
			contains(t, f.reach("ann", strings.Replace(route, "web", "db", 1)), "it may be postgres or root")
		}
	})
}

func TestConnectionsToARemoteHostShareALookup(t *testing.T) {
	const rule = `rules: [{name: db, users: [bob], targets: {tags: {Name: web-1}}, tunnel: {remote_hosts: ["db:5432"]}}]`
	run(t, rule, func(t *testing.T, f *fixture) {
		client := f.connect("bob", f.bob)
		for round := range 2 {
			for range 5 {
				// The fake cannot forward, so the failure shows which instance was chosen.
				_, _ = client.Dial("tcp", "db:5432")
				equal(t, "instance", f.last(audit.Failure).Instance, webID)
			}
			equal(t, "lookups", f.aws.calls().lookups, round+1)
			time.Sleep(cacheTTL + time.Second)
		}
	})
}
