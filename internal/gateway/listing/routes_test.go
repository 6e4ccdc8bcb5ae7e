package listing

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/internal/inventory"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

var client = Client{Host: "gateway.example.test", Port: 22, Suffix: "gateway"}

func instance(n int, name, account string, osUsers ...string) Instance {
	var made Instance
	made.ID, made.Name, made.AccountName = fmt.Sprintf("i-%08d", n), name, account
	for _, osUser := range osUsers {
		made.Logins = append(made.Logins, Login{OSUser: osUser})
	}
	return made
}

func TestNoInstanceCanTakeAnothersName(t *testing.T) {
	partial := instance(11, "api", "test", "app")
	partial.PartialListing = true
	var names []string
	for _, h := range client.hosts([]Instance{
		instance(1, "api", "prod", "app"),
		instance(2, "api", "dev", "app"),
		instance(3, "api.prod", "", "app"),
		instance(4, "Web", "", "app"),
		instance(5, "web", "", "app"),
		instance(6, "i-00000007", "", "app"),
		instance(7, "", "", "app"),
		instance(8, "all", "", "app"),
		instance(9, "_jump", "", "app"),
		instance(10, "out of ssh's reach", ""),
		partial,
	}) {
		names = append(names, h.name)
	}
	want := []string{
		"api.prod", "api.dev", "api-prod.i-00000003", "web.i-00000004", "web.i-00000005", "i-00000006", "i-00000007",
		"all.i-00000008", "jump.i-00000009", "api.i-00000011.test",
	}
	if !slices.Equal(names, want) {
		t.Errorf("got %q", names)
	}
}

func TestTheOSUserIsTheStatedOneOrTheUsualOne(t *testing.T) {
	ubuntu := instance(1, "a", "", "app", "root", "ubuntu")
	ubuntu.LookedUp, ubuntu.Facts = true, target.Facts{System: "Ubuntu 24.04"}
	jumped := instance(3, "c", "")
	jumped.Jumps = []Jump{{Port: 22, OSUser: "app"}}
	instances := []Instance{ubuntu, instance(2, "b", "", "root", "web"), jumped}
	for stated, want := range map[string]string{"": "a=ubuntu b=web c=app", "root": "a=root b=root"} {
		chooser := client
		chooser.OSUser = stated
		var got []string
		for _, h := range chooser.hosts(instances) {
			got = append(got, h.name+"="+h.osUser)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("with %q: got %q", stated, got)
		}
	}
}

func TestDifferentTagsNeverShareAGroup(t *testing.T) {
	var instances []Instance
	for n, team := range []string{"a-b", "a.b"} {
		tagged := instance(n, fmt.Sprint("host", n), "", "app")
		tagged.LookedUp, tagged.Facts = true, target.Facts{Platform: "linux", Tags: map[string]string{"Team": team}}
		instances = append(instances, tagged)
	}
	groups := client.Inventory(instances).File()
	maps.DeleteFunc(groups, func(name string, group inventory.Section) bool {
		return !strings.HasPrefix(name, "tag_Team_a_b_") || len(group.Hosts) != 1
	})
	if len(groups) != 2 {
		t.Errorf("got %v", groups)
	}
}
