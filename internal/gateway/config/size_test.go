package config

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

const bareSettings = "listen: :22\nstate_dir: s\naudit_log: a\n"

func TestAFileThatWouldFillMemoryIsRefusedUnexpanded(t *testing.T) {
	nested := "l0: &l0 [a, a]\n"
	for n := 1; n < 64; n++ {
		nested += fmt.Sprintf("l%d: &l%d [*l%d, *l%[3]d]\n", n, n, n-1)
	}
	longText := "a: &a " + strings.Repeat("x", 1<<16) + "\nb: [" + strings.Repeat("*a, ", 1<<10) + "]"
	const tooMany, expands = "over the limit of 1250000 keys, list items", "aliases expand the file over the limit"
	for name, test := range map[string]struct{ content, want string }{
		"items":           {"revoked_serials: [" + strings.Repeat("1,", 4_000_000) + "]", "line 4: the file is " + tooMany},
		"empty items":     {"rules:\n" + strings.Repeat("-\n", maxEntries), tooMany},
		"comments":        {strings.Repeat("#\n\n", maxEntries), tooMany},
		"nested aliases":  {nested, expands},
		"a repeated text": {longText, "line 5: " + expands},
		"a cycle":         {"rules: &a [*a]", `line 4: the anchor "a" contains itself`},
	} {
		content := []byte(bareSettings + test.content)
		var err error
		used := allocated(func() { _, err = Parse(content) })
		if err == nil || !strings.Contains(err.Error(), test.want) || used > 4<<20 {
			t.Errorf("%s: got %v, with %d MiB allocated", name, err, used>>20)
		}
	}
}

func manyUsers() string {
	var users strings.Builder
	for n := range 3 * keysPerPart {
		fmt.Fprintf(&users, "  user%d: {groups: [g%[1]d]}\n", n)
	}
	return users.String()
}

func TestALargeMappingMeansWhatItDoesToTheLibrary(t *testing.T) {
	const merged = "{user7: {groups: [lost]}, gone: {groups: [lost]}, more: {groups: [kept]}}"
	for _, first := range []string{
		"  ann: &ann {groups: [a]}\n  bob: *ann\n  cy: {<<: *ann}\n  007: {}\n  true: {}\n",
		"  <<: " + merged + "\n",
		"  <<: [" + merged + ", {more: {groups: [lost]}, last: {}}]\n",
	} {
		content := bareSettings + "users:\n" + first + manyUsers() + "  gone:\n"
		var want Config
		if err := yaml.Unmarshal([]byte(content), &want); err != nil {
			t.Fatal(err)
		}
		if got := parse(t, content).Users; !reflect.DeepEqual(got, want.Users) {
			t.Errorf("after %q, got %v", first, got)
		}
	}
}

func TestASlipInALargeMappingIsRefusedWithItsLine(t *testing.T) {
	for last, want := range map[string]string{
		"ann: {group: [a]}":            `line 197: unknown key "group"`,
		"ann: {groups: [a b]}":         `line 197: "a b" is not a group's name`,
		"user0: {}":                    `line 197: mapping key "user0" already defined at line 5`,
		"a: {groups: [&a a]}\n  *a : ": `line 198: mapping key "a" already defined at line 197`,
		`"<<": {}`:                     `line 197: mapping key "<<"`,
	} {
		_, err := Parse([]byte(bareSettings + "users:\n" + manyUsers() + "  " + last + "\n"))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
