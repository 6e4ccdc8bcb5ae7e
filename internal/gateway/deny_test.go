package gateway

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/operate"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

const nodeID = "mi-0000000000000000e"

func TestADenyHoldsOnEveryPath(t *testing.T) {
	const rules = `
  cy: {groups: [leads]}
auditors: [leads]
rules:
  - name: all
    users: [ann, bob]
    targets: {ids: [` + webID + ", " + dbID + ", " + nodeID + `]}
    login: {as: [ec2-user], local_forwarding: true}
    tunnel: {ports: [7], remote_hosts: ["10.0.0.2:5432", "ip-10-0-0-2:5432", "orders.internal:5432"]}
  - {name: behind-db, users: [ann], targets: {ids: [` + dbID + `]}, tunnel: {remote_hosts: ["cache.internal:1"]}}
`
	const deny = "deny: [{name: no-db, users: [ann], targets: {tags: {Name: db-*}}}]"
	run(t, rules, func(t *testing.T, f *fixture) {
		f.aws.instances[0].PrivateIP, f.aws.instances[1].PrivateIP = "10.0.0.1", "10.0.0.2"
		node := target.Target{Kind: target.Node, ID: nodeID, LookedUp: true, Facts: target.Facts{Account: ownAccount}}
		f.aws.instances = append(f.aws.instances, node)
		login, forwarding := f.connect("ec2-user+db-1", f.ann), f.connect(webRoute, f.ann)
		wantWorks(t, login)
		wantEcho(t, f.tunnel(forwarding, "10.0.0.2:5432"))
		f.reload(rules + deny)
		equal(t, "connected", isConnected(login) || isConnected(forwarding), false)

		for _, denied := range []string{"db-1", nodeID} {
			equal(t, "ann logs in", f.mayLogIn("ec2-user+"+denied, f.ann), false)
			equal(t, "bob logs in", f.mayLogIn("ec2-user+"+denied, f.bob), true)
			for _, listing := range []string{"list", "ssh-config", "inventory"} {
				equal(t, listing, strings.Contains(f.ok(f.ann, listing), denied), false)
			}
		}
		tunnels, inside := f.connect("root", f.ann), f.connect(webRoute, f.ann)
		for client, addresses := range map[*ssh.Client][]string{
			tunnels: {"db-1:7", "10.0.0.2:5432", "ip-10-0-0-2:5432"},
			inside:  {"10.0.0.2:80", "[::ffff:10.0.0.2]:80", "167772162:80", "alias.internal:80", "ip-10-0-0-1.evil.test:80"},
		} {
			for _, address := range addresses {
				_, err := client.Dial("tcp", address)
				wantRejection(t, err, ssh.Prohibited, "denied")
			}
		}
		hosts := regexp.MustCompile(`ann +go through it to (\S+)`).
			FindAllStringSubmatch(f.ok(f.certify("cy"), "who-can web-1"), -1)
		equal(t, "who-can's hosts", fmt.Sprint(len(hosts), hosts[0][1]), "1orders.internal:5432")
		_, err := tunnels.Dial("tcp", "cache.internal:1")
		wantRejection(t, err, ssh.ConnectionFailed, "cannot find an instance")
		for _, address := range []string{"localhost:80", "10.0.0.1:80", "orders.internal:5432"} {
			wantEcho(t, f.tunnel(inside, address))
		}
	})
}

func TestWhoCouldHasWhatBeganWithinTheDay(t *testing.T) {
	const rules = `
  cy: {groups: [leads]}
auditors: [leads]
rules:
  - {name: tunnel, users: [ann], targets: {ids: [` + webID + `]}, tunnel: {ports: [22]}}
  - {name: watched, users: [ann], targets: {ids: [` + webID + `]}, login: {as: [me], record: true},
     expires: 2000-01-01T01:00:00Z}
`
	run(t, rules, func(t *testing.T, f *fixture) {
		time.Sleep(2 * time.Hour)
		f.reload(strings.Replace(rules, "tunnel, users: [ann]", "tunnel, users: [bob]", 1))
		time.Sleep(time.Minute)
		for at, want := range map[string]string{
			"2000-01-01T00:30:00Z": "ann watched", "2000-01-01T01:30:00Z": "ann tunnel", "2000-01-01T02:00:00Z": "bob tunnel",
			"2000-01-01": "ann tunnel, ann watched, bob tunnel",
		} {
			var rows []operate.Grantee
			must(t, json.Unmarshal([]byte(f.ok(f.certify("cy"), "who-can web-1 --json --at "+at)), &rows))
			var got []string
			for _, row := range rows {
				got = append(got, row.Name+" "+row.Rule)
			}
			slices.Sort(got)
			equal(t, at, strings.Join(got, ", "), want)
		}
	})
}

// randomPolicy has up to five rules and two denies, over the users u0 to u2 and the groups g0 and g1.
func randomPolicy(random *rand.Rand) (text string, requestable []string) {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	whoAndWhere := func() string {
		return pick("users: [u0]", "users: [u1, u2]", "groups: [g0]", "groups: [g1]") + ", targets: " +
			pick("{tags: {Name: '*'}}", "{tags: {Name: web-*}}", "{tags: {Name: db-1}}", "{ids: ["+webID+"]}")
	}
	text = "  lead: {groups: [leads]}\n"
	for n := range 3 {
		text += fmt.Sprintf("  u%d: {groups: [%s]%s}\n", n, pick("", "g0", "g1", "g0, g1"),
			pick("", "", "", "", ", expires: 1999-01-01"))
	}
	text += "auditors: [leads]\nrules:\n"
	for n := range 1 + random.IntN(5) {
		terms := pick("", "", ", expires: 1999-01-01", ", approval: {by: [leads], max: 1h}",
			", approval: {by: [leads], max: 1h}")
		if strings.Contains(terms, "approval") {
			requestable = append(requestable, fmt.Sprint("r", n))
		}
		text += fmt.Sprintf("  - {name: r%d, %s, %s%s}\n", n, whoAndWhere(), pick(
			"login: {as: [ec2-user]}", "login: {as: [root, ec2-user], record: true}", "tunnel: {ports: [7]}",
			"tunnel: {ports: [22]}", "tunnel: {ports: [22, 7]}, unrecorded: true",
		), terms)
	}
	text += "deny: ["
	for n := range random.IntN(3) {
		text += fmt.Sprintf("{name: d%d, %s}, ", n, whoAndWhere())
	}
	return text + "]", requestable
}

// gets reports whether a real connection is given a way.
func (f *fixture) gets(way operate.Grantee, instance string) bool {
	key := f.certify(way.Name, "permit-port-forwarding")
	if way.OSUser != "" {
		return f.mayLogIn(way.OSUser+"+"+instance, key)
	}
	client, err := f.tryConnect("root", key)
	if err == nil {
		defer func() { _ = client.Close() }()
		_, err = client.Dial("tcp", fmt.Sprint(instance, ":", way.Port))
	}
	return err == nil
}

func TestWhoCanAndWhySayWhatAConnectionGets(t *testing.T) {
	outcomes := map[string]int{}
	for seed := range uint64(8) {
		random := rand.New(rand.NewPCG(seed, 4))
		text, requestable := randomPolicy(random)
		run(t, text, func(t *testing.T, f *fixture) {
			lead := f.certify("lead")
			for _, rule := range requestable {
				for _, user := range []string{"u0", "u1"} {
					var asked struct{ ID string }
					command := "request " + rule + " --json --for 1h --reason x" + []string{"", " --instance web-1"}[random.IntN(2)]
					if client, err := f.tryConnect("root", f.certify(user)); err == nil &&
						json.Unmarshal([]byte(execute(client, command, "").stdout), &asked) == nil {
						f.ok(lead, "approve "+asked.ID)
					}
				}
			}
			for _, instance := range []string{"web-1", "db-1"} {
				var rows []operate.Grantee
				must(t, json.Unmarshal([]byte(f.ok(lead, "who-can --json "+instance)), &rows))
				for n := range 12 {
					way := []operate.Grantee{{OSUser: "root"}, {OSUser: "ec2-user"}, {Port: 7}, {Port: 22}}[n%4]
					way.Name = fmt.Sprint("u", n/4)
					flag := "--as=" + way.OSUser
					if way.Port != 0 {
						flag = fmt.Sprint("--port=", way.Port)
					}
					time.Sleep(time.Second) // This keeps within the rate of commands.
					at := slices.IndexFunc(rows, func(row operate.Grantee) bool {
						return row.Name == way.Name && row.OSUser == way.OSUser && row.Port == way.Port && !row.NeedsApproval
					})
					decision, _, _ := strings.Cut(f.ok(lead, "why "+way.Name+" "+instance+" "+flag), ":")
					if gets := f.gets(way, instance); gets != (at >= 0) || gets != (decision == "allow") {
						t.Fatalf("%s %s at %s: gets it: %v; why: %s; who-can: %+v\n%s",
							way.Name, flag, instance, gets, decision, rows, text)
					}
					if outcomes[decision]++; at >= 0 && rows[at].Request != "" {
						outcomes["approved"]++
					}
				}
			}
		})
	}
	equal(t, fmt.Sprint("kinds of outcome in ", outcomes), len(outcomes), 4)
}
