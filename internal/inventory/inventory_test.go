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
	return Host{Name: fmt.Sprint("host", n), Instance: target.Target{ID: fmt.Sprintf("i-%08d", n), LookedUp: true, Facts: facts}}
}

func digest(label Label) string { return fmt.Sprintf("%x", label.Kind+"="+label.Value) }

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
			inventory := New(hosts, digest)
			for name, group := range inventory.groups {
				if !strings.HasPrefix(name, TagPrefix) {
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
	lookalike := "a_b_" + digest(Label{"tag_K", "a-b"})
	inventory := New([]Host{tagged(1, "K", "a-b"), tagged(2, "K", "a.b"), tagged(3, "K", lookalike)}, digest)
	if hosts := inventory.groups["tag_K_"+lookalike].Hosts; !slices.Equal(hosts, []string{"host3"}) {
		t.Errorf("got %q", hosts)
	}
}

// A node reports its own address.
func TestAnAddressIsNeverATemplateOfItsOwn(t *testing.T) {
	host := tagged(1, "K", "v")
	host.Instance.Facts.PrivateIP = "{{ 1 }}"
	printed, err := json.Marshal(host.vars()["ssm_address"])
	if want := `{"__ansible_unsafe":"{{ 1 }}"}`; err != nil || string(printed) != want {
		t.Errorf("got %s, %v", printed, err)
	}
}
