package config

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestAnOperatorFindsTheStoreDespiteAMistake(t *testing.T) {
	const sound = "listen: ':22'\nstate_dir: s\naudit_log: '-'\n" +
		"rules:\n  - {name: a, users: [a], targets: {tags: {a: b}}, login: {as: [a], record: true}}\n" +
		"store: s3://bucket/x\nhost_key:\n- one\n- two\n"
	for mistake, opens := range map[[2]string]bool{
		{"record", "recrod"}: true, {"true}}", "true}"}: true, {"  - {", "\t- {"}: true, {"{a: b}", ""}: true,
		{"s3://", "s4://"}: false, {"state_dir", "state_dri"}: false,
	} {
		path := filepath.Join(t.TempDir(), "gateway.yaml")
		if err := os.WriteFile(path, []byte(strings.Replace(sound, mistake[0], mistake[1], 1)), 0o600); err != nil {
			t.Fatal(err)
		}
		cfg, found, err := LoadForOperator(path)
		if (err == nil) != opens || opens && (found == nil || cfg.Store.Bucket != "bucket" || len(cfg.HostKey) != 2) {
			t.Errorf("%q: got %+v, %v, %v", mistake, cfg, found, err)
		}
	}
}

func TestWhatIsKeptHasNoSecretAndTheSameFacts(t *testing.T) {
	cfg := parse(t, `
listen: ':22' # the password is hunter1
state_dir: s
audit_log: '-'
accounts:
  a: &a {role: "arn:aws:iam::444455556666:role/a", external_id: hunter2}
  b: {<<: *a, regions: [eu-west-1]}
users: {ann: {}}
rules: [{name: web, users: [ann], targets: {tags: {a: b}}, login: {as: [root, app]}}]
`)
	text, err := cfg.File.WithoutSecrets()
	if err != nil || strings.Contains(text, "hunter") {
		t.Fatalf("got %q, %v", text, err)
	}
	parse(t, text)
	facts, err := Facts(text)
	for _, want := range []string{
		"accounts.b.external_id: redacted", "accounts.b.regions: eu-west-1", "users.ann: (empty)", "rules.web.login.as: app",
	} {
		if !slices.Contains(facts, want) {
			t.Errorf("%q lacks %q: %v", facts, want, err)
		}
	}
}

func TestReplicasShareAConfigurationUnlessItsMeaningDiffers(t *testing.T) {
	const file = "listen: ':22'\nstate_dir: s\naudit_log: '-'\nusers: {ann: {groups: [a, b]}}\n"
	for edit, same := range map[[2]string]bool{
		{"\n", " # x\r\n"}: true, {":22", ":23"}: true, {"[a,", "['a',"}: true, {"a, b", "a"}: false, {"ann", "bob"}: false,
	} {
		one, other := parse(t, file).File, parse(t, strings.ReplaceAll(file, edit[0], edit[1])).File
		if (one.Shared() == other.Shared()) != same || one.Digest == other.Digest {
			t.Errorf("%q: want the same: %t", edit, same)
		}
	}
}
