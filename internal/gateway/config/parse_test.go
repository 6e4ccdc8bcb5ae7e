package config

import (
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

const key = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f"

// sample is version 1 of the format, which every later release must read.
const sample = `listen: 0.0.0.0:2222
admin_listen: 127.0.0.1:9090        # /metrics, /healthz, /readyz
state_dir: /var/lib/ssm-gatewayd
audit_log: /var/log/ssm-gatewayd/audit.jsonl
users:
  ops1: {keys: ["` + key + `"], groups: [ops]}
  dev1: {keys: []}
rules:
  - name: ops-login
    groups: [ops]
    targets: {tags: {Name: "Web-*"}}
    login: {as: [ec2-user], record: true}
  - name: dev-tunnel
    users: [dev1]
    targets: {ids: [i-0123456789abcdef0]}
    tunnel: {ports: [22], push_key_for: [ec2-user]}
`

func parse(t *testing.T, content string) *Config {
	t.Helper()
	config, err := Parse([]byte(content))
	if err != nil {
		t.Fatal(err)
	}
	return config
}

func edited(from, to string) string { return strings.Replace(sample, from, to, 1) }

func inUTF16(t *testing.T, order unicode.Endianness, text string) string {
	t.Helper()
	encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

func TestFilesAsPeopleSaveThemLoadTheSame(t *testing.T) {
	for name, content := range map[string]string{
		"CRLF":             strings.ReplaceAll(sample, "\n", "\r\n"),
		"byte-order mark":  "\uFEFF" + sample,
		"UTF-16LE":         inUTF16(t, unicode.LittleEndian, sample),
		"UTF-16BE":         inUTF16(t, unicode.BigEndian, sample),
		"no final newline": strings.TrimSpace(sample),
		"document marks":   "---\n" + sample + "---\n",
		"key's comment":    edited(key, key+" me@my laptop"),
		"quoted port":      edited("[22]", `["22"]`),
		"padded port":      edited("[22]", "[022]"),
		"yes":              edited("true", "yes"),
		"version":          "version: 1\n" + sample,
	} {
		got, want := parse(t, content), parse(t, sample)
		if got.File = want.File; !reflect.DeepEqual(got, want) {
			t.Errorf("%s loads differently", name)
		}
	}
}

func TestFaultsNameTheirLine(t *testing.T) {
	for content, want := range map[string]string{
		edited("record:", "recrod:"):                      `line 12: unknown key "recrod"`,
		edited("true", `"maybe"`):                         "line 12: expected true or false",
		edited("record: true", "record: "):                "line 12: a value is missing",
		edited(`{tags: {Name: "Web-*"}}`, "{}"):           "line 11: rule ops-login has empty targets",
		edited(`"Web-*"}`, `"Web-*"}, ids: []`):           "line 11: ids is empty",
		edited("f0]}", "f0], tags: {}}"):                  "line 15: tags is empty",
		edited("f0]}", "f0], tags: }"):                    "line 15: a value is missing",
		edited("[22]", "[65536]"):                         "line 16",
		edited("[22]", "22"):                              "line 16: expected a list",
		edited("[i-0123456789abcdef0]", `["i-*"]`):        "line 15",
		edited("    users: [dev1]\n", ""):                 "line 13: rule dev-tunnel names no users",
		edited("dev-tunnel", "ops-login"):                 "line 13",
		edited(key, `from=\"10.0.0.1\" `+key):             "line 6: a key's options",
		edited(key, key+" "+key):                          "line 6: expected one key",
		edited("keys: []", `keys: ["`+key+`"]`):           "is also",
		edited("groups: [ops]\n", "groups: [“ops”]\n"):    "line 10",
		edited("  dev1:", "\tdev1:"):                      "line ",
		edited("dev1:", "d\xe9v1:"):                       "invalid trailing UTF-8 octet",
		sample + "rules: []\n":                            "line 17",
		sample + "---\nrevoked_keys: []\n":                "line 17: a second document",
		sample + "version: 2\n":                           "line 17",
		sample + "limits: {handshakes: 0}\n":              "line 17",
		sample + "trusted_proxies: [10.0.0.5/8]\n":        "line 17",
		sample + "user_cas: [BEGIN PRIVATE KEY secret]\n": "line 17: expected a public key",
		"": "line 1",
	} {
		_, err := Parse([]byte(content))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestRulesAddUp(t *testing.T) {
	config := parse(t, sample+`  - name: wider
    users: [dev1]
    groups: [ops]
    targets: {ids: [i-0123456789abcdef0], tags: {Name: "*", Env: dev}}
    login: {as: [ec2-user], agent_forwarding: true}
`)
	terms := func(user, id string, tags map[string]string, scope policy.Scope) (policy.Terms, int) {
		found := target.Target{ID: id, LookedUp: true, Facts: target.Facts{Tags: tags}}
		instance := policy.Target{Target: found, SeenFrom: []target.Scope{scope.AWSScope()}}
		rules := config.LoginRules(policy.Identity{User: user}, "ec2-user").For(instance)
		return rules.Terms(policy.Identity{}), len(rules)
	}
	const listed = "i-0123456789abcdef0"
	both := map[string]string{"Name": "Web-1", "Env": "dev"}
	if got, n := terms("ops1", listed, both, policy.Scope{}); n != 2 || !got.Record || !got.Agent || got.X11 {
		t.Errorf("ops1 got %+v from %d rules", got, n)
	}
	if got, n := terms("dev1", listed, both, policy.Scope{}); n != 1 || got.Record {
		t.Errorf("dev1 got %+v from %d rules", got, n)
	}
	for name, miss := range map[string]func() (policy.Terms, int){
		"another id": func() (policy.Terms, int) { return terms("dev1", "i-0000000000000000f", both, policy.Scope{}) },
		"a missing tag": func() (policy.Terms, int) {
			return terms("dev1", listed, map[string]string{"Env": "dev"}, policy.Scope{})
		},
		"another case": func() (policy.Terms, int) {
			return terms("ops1", listed, map[string]string{"Name": "web-1"}, policy.Scope{})
		},
		"another scope": func() (policy.Terms, int) { return terms("ops1", listed, both, policy.Scope{Region: "eu-west-1"}) },
	} {
		if _, n := miss(); n != 0 {
			t.Errorf("%s matched", name)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(sample))
	f.Add([]byte(edited("login: {", "login: &a {") + "  - {name: x, users: [a], targets: {tags: {a: b}}, login: *a}\n"))
	f.Fuzz(func(t *testing.T, content []byte) {
		config, err := Parse(content)
		if err != nil {
			return
		}
		config.Warnings()
		for _, rule := range config.Rules {
			rule.AWSAccount() // It must not panic on any role that was accepted.
			if rule.Targets.Cover(target.Target{}) {
				t.Fatalf("rule %q covers everything", rule.Name)
			}
		}
		if grants := config.Describe(policy.Identity{User: " nobody"}); len(grants) > 0 {
			t.Fatalf("a stranger may %q", grants)
		}
	})
}
