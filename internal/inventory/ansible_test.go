package inventory

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

func tagged(n int, key, value string) Host {
	facts := target.Facts{Platform: "linux", Tags: map[string]string{key: value}}
	instance := target.Target{ID: fmt.Sprintf("i-%08d", n), LookedUp: true, Facts: facts}
	return Host{Name: fmt.Sprint("host", n), Instance: instance}
}

// Within an inventory a group has one tag. Between two, a group of two tags has two claims, and no other does.
func TestAGroupMeansOneTag(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	word := func() string { return []string{"", "a", "b", "a-b", "a_b", "a.b", "é", "_"}[random.IntN(8)] }
	for range 300 {
		tags, claims := map[string]map[string]bool{}, map[string]Vars{}
		for range 2 {
			var hosts []Host
			for n := range 6 {
				hosts = append(hosts, tagged(n, "a"+word(), word()))
			}
			inventory := NewAnsible(hosts)
			for name, group := range inventory.groups {
				if !strings.HasPrefix(name, tagPrefix) {
					continue
				}
				own := map[string]bool{}
				for _, host := range group.Hosts {
					own[fmt.Sprint(inventory.hosts[host]["ssm_tags"])] = true
				}
				if len(own) != 1 {
					t.Fatalf("%s holds %v", name, own)
				}
				if tags[name] == nil {
					tags[name], claims[name] = map[string]bool{}, Vars{}
				}
				maps.Copy(tags[name], own)
				maps.Copy(claims[name], group.Vars)
			}
		}
		for name := range tags {
			if (len(tags[name]) > 1) != (len(claims[name]) > 1) {
				t.Fatalf("%s holds %v, with the claims %v", name, tags[name], claims[name])
			}
		}
	}
}

func TestNoTagTakesTheGroupOfASplitOne(t *testing.T) {
	lookalike := "a_b_" + GroupKey{"tag_K", "a-b"}.digest()
	inventory := NewAnsible([]Host{tagged(1, "K", "a-b"), tagged(2, "K", "a.b"), tagged(3, "K", lookalike)})
	if hosts := inventory.groups["tag_K_"+lookalike].Hosts; !slices.Equal(hosts, []string{"host3"}) {
		t.Errorf("got %q", hosts)
	}
}

// A node reports its own address.
func TestAnAddressIsNeverATemplateOfItsOwn(t *testing.T) {
	host := tagged(1, "K", "v")
	host.Instance.PrivateIP = "{{ 1 }}"
	printed, err := json.Marshal(host.vars()["ssm_address"])
	if want := `{"__ansible_unsafe":"{{ 1 }}"}`; err != nil || string(printed) != want {
		t.Errorf("got %s, %v", printed, err)
	}
}
