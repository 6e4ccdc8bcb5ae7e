package config

import (
	"fmt"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

const prodRole = "arn:aws:iam::444455556666:role/gateway"

const withAccounts = sample + `  - name: wide
    users: [dev1]
    accounts: [dev, prod]
    targets: {tags: {Name: api}}
    login: {as: [app], agent_forwarding: true, local_forwarding: true}
accounts:
  dev: {}
  prod: {role: "` + prodRole + `", regions: [eu-west-1, us-east-1]}
`

func TestAnAccountGivesARuleItsRoleAndRegions(t *testing.T) {
	inEurope := target.Scope{Role: prodRole, Region: "eu-west-1"}
	inAmerica := target.Scope{Role: prodRole, Region: "us-east-1"}
	narrowed := strings.Replace(withAccounts, "[dev, prod]", "[prod]\n    region: us-east-1", 1)
	for content, want := range map[string][]target.Scope{
		withAccounts:                         {{}, inEurope, inAmerica},
		withAccounts + "region: sa-east-1\n": {{Region: "sa-east-1"}, inEurope, inAmerica},
		narrowed:                             {inAmerica},
	} {
		if got := parse(t, content).Rules[2].Scopes(); !reflect.DeepEqual(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
	const want = "log in as app to instances tagged Name=api: ssh app+INSTANCE@GATEWAY" +
		"  # with agent and local forwarding; in account dev or prod"
	if got := parse(t, withAccounts).Describe(policy.Identity{User: "dev1"})[1]; got != want {
		t.Errorf("got %q", got)
	}
}

func TestSlipsAreRefusedWithTheirLine(t *testing.T) {
	change := func(from, to string) string { return strings.Replace(withAccounts, from, to, 1) }
	for content, want := range map[string]string{
		change("[dev, prod]", "[dve]"):                         `line 19: "dve" is not in accounts`,
		change("[dev, prod]", "[]"):                            "line 19: accounts is empty",
		change("[dev, prod]", "[prod]\n    region: sa-east-1"): "line 20: \"sa-east-1\" is not among",
		change("[dev, prod]", "[prod]\n    role: "+prodRole):   "line 20: rule wide has both",
		change("dev: {}", "Dev: {}"):                           "line 23",
		change("dev: {}", "eu-west-1: {}"):                     "line 23: eu-west-1 cannot name an account",
		change("us-east-1]", "virginia]"):                      `line 24: "virginia" is not a region`,
		change("{Name: api}", "{Env: !prod }"):                 `line 20: YAML takes "!prod" for a tag`,
		change("/var/lib/ssm-gatewayd", "~/s"):                 "line 3: ~ is not expanded",
		change("127.0.0.1:9090", "0.0.0.0:2222"):               "line 2: admin_listen needs another",
		withAccounts + "user_cas: &none\nhost_cas: *none\n":    "line 26: a value is missing",
		change("  dev: {}", "\tdev: {}"):                       "line 23: found character that cannot start any token",
		change("listen: ", "listen:\u00a0"):                    "line 2: mapping values are not allowed",
		"```yaml\n" + withAccounts:                             "found character that cannot start any token",
		withAccounts + "host_cas:\n":                           "line 25: a value is missing",
		withAccounts + "public_address: ssh://gateway:22\n":    "line 25",
	} {
		if _, err := Parse([]byte(content)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestCommentingTheLastEntryOutTakesAccessAway(t *testing.T) {
	listed := parse(t, sample).Users["ops1"].Keys[0].PublicKey
	entry := `{keys: ["` + key + `"], groups: [ops]}`
	for name, content := range map[string]string{
		"a key":        edited(entry, "\n    groups: [ops]\n    keys:\n      # - "+key),
		"a key's text": edited(entry, "\n    groups: [ops]\n    keys:\n      - # "+key),
		"a whole user": edited(entry, "\n    # keys: []"),
		"a group":      edited(entry, "\n    keys: ["+key+"]\n    groups:\n      # - ops"),
		"a rule's":     edited("    groups: [ops]\n", "    groups:\n      # - ops\n"),
	} {
		config := parse(t, content)
		if id, err := config.Identify(listed, time.Now()); err == nil && len(config.Describe(id)) > 0 {
			t.Errorf("with %s commented out, ops1 may still %q", name, config.Describe(id))
		}
	}
}

func TestAKeyMayBeInTheFormOfRFC4716(t *testing.T) {
	encoded := strings.Fields(key)[1]
	lines := []string{
		"---- BEGIN SSH2 PUBLIC KEY ----", `Comment: "eddsa-key, \`, `from PuTTY"`,
		encoded[:40], encoded[40:], "---- END SSH2 PUBLIC KEY ----",
	}
	withKey := func(style string, lines ...string) string {
		const indent = "\n        "
		return edited(`{keys: ["`+key+`"], groups: [ops]}`,
			"\n    groups: [ops]\n    keys:\n      - "+style+indent+strings.Join(lines, indent))
	}
	for _, style := range []string{"|", ">"} {
		if !reflect.DeepEqual(parse(t, withKey(style, lines...)).Users, parse(t, sample).Users) {
			t.Errorf("after %s, the key loads differently", style)
		}
	}
	if _, err := Parse([]byte(withKey("|", append(lines, lines...)...))); err == nil {
		t.Error("two keys in one item were accepted")
	}
}

func allocated(work func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestALargeFileTakesMemoryInProportion(t *testing.T) {
	const head = "listen: :22\nstate_dir: s\naudit_log: a\nusers:\n"
	var company strings.Builder
	company.WriteString(head)
	for n := range 5000 {
		fmt.Fprintf(&company, "  user%d: {groups: [staff]}\n", n)
	}
	company.WriteString("rules:\n")
	for n := range 200 {
		grant := "login: {as: [app]}"
		if n >= 180 {
			grant = "tunnel: {ports: [22]}"
		}
		fmt.Fprintf(&company, "  - {name: r%d, groups: [staff], targets: {tags: {Name: a}}, %s}\n", n, grant)
	}
	var warnings, summary []string
	var err error
	used := allocated(func() {
		config := parse(t, company.String())
		warnings = config.Warnings()
		summary = config.Summary()
		_, err = Parse([]byte(head + strings.Repeat("  ann: {}\n", 5000)))
		parse(t, head+"  ann:\n    keys:\n"+strings.Repeat("      - "+key+"\n", 5000))
	})
	if len(summary) != 2*200 {
		t.Errorf("the summary has %d lines", len(summary))
	}
	if used > 160<<20 { // It takes about 75, and 120 under the race detector.
		t.Errorf("allocated %d MiB", used>>20)
	}
	if len(warnings) != maxWarnings+1 || !strings.Contains(warnings[0], "rule r180 lets user0 and others tunnel") {
		t.Errorf("got %d warnings, starting with %q", len(warnings), warnings[:1])
	}
	if err == nil || !strings.Contains(err.Error(), `line 6: mapping key "ann" already defined at line 5`) {
		t.Errorf("got %v", err)
	}
}

func TestTheSummaryCoversPeopleWhoAreNotListed(t *testing.T) {
	config := parse(t, edited("dev1: {keys: []}", "dev1: {expires: 2001-01-01}")+`  - name: on-call
    groups: [On call]
    expires: 2999-01-01
    targets: {tags: {Env: prod}}
    login: {as: [app]}
sso: {issuer: "https://login.example.com", client_id: gateway}
`)
	summary := strings.Join(config.Summary(), "\n")
	for _, want := range []string{
		"people sign in at https://login.example.com for 12h",
		"dev1 has access until 2001-01-01",
		"anyone in rule on-call may log in as app to instances tagged Env=prod",
		"# until 2999-01-01",
		"rule on-call is for the group On call",
	} {
		if !strings.Contains(summary, want) {
			t.Errorf("%q is not in\n%s", want, summary)
		}
	}
	if strings.Contains(summary, "dev1 may") {
		t.Errorf("a user who has expired has grants in\n%s", summary)
	}
}
