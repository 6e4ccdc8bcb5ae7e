// Package inventory_test compares what the client and the gateway print for one fleet.
package inventory_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/internal/client/ansible"
	"github.com/ssm-proxy/ssm-proxy/internal/client/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/client/fleet"
	"github.com/ssm-proxy/ssm-proxy/internal/client/report"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/listing"
	"github.com/ssm-proxy/ssm-proxy/internal/inventory"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// oneFleet has namesakes, tags whose groups collide, a template, and a stopped machine.
func oneFleet() (client []fleet.Instance, gateway []listing.Instance) {
	for n, machine := range []struct{ name, team, state, platform string }{
		{"web", "a-b", "running", "linux"},
		{"web", "a.b", "running", "linux"},
		{"{{ db }}", "a-b", "running", "windows"},
		{"api", "c d", "running", "linux"},
		{"off", "c_d", "stopped", "linux"},
	} {
		instance := inventory.Instance{AccountName: "prod", Target: target.ByID(fmt.Sprintf("i-%017d", n), target.Scope{})}
		instance.Name = machine.name
		instance.Facts = target.Facts{
			State: machine.state, Platform: machine.platform, PrivateIP: fmt.Sprint("10.0.0.", n), Agent: "online",
			Account: "123456789012", Region: "us-east-1", Tags: map[string]string{"Name": machine.name, "Team": machine.team},
		}
		client = append(client, fleet.Instance{Instance: instance})
		gateway = append(gateway, listing.Instance{Instance: instance, Logins: []listing.Login{{OSUser: "app"}}})
	}
	return client, gateway
}

// shared returns the groups and variables that the manual gives both inventories, with an address for each host's name.
func shared(made *inventory.Ansible) map[string]any {
	address := func(host string) string {
		address, _, _ := strings.Cut(fmt.Sprint(made.VarsOf(host)["ssm_address"]), "{")
		return address
	}
	found := map[string]any{}
	for name, group := range made.File() {
		if name != "ssm" && !strings.HasPrefix(name, "tag_") && !strings.HasPrefix(name, "platform_") {
			continue
		}
		var members []string
		for host := range group.Hosts {
			members = append(members, address(host))
			for _, variable := range strings.Fields("ssm_id ssm_name ssm_platform ssm_account ssm_region ssm_tags") {
				found[address(host)+" "+variable] = made.VarsOf(host)[variable]
			}
		}
		slices.Sort(members)
		found[name], found[name+" vars"] = members, group.Vars
	}
	return found
}

func TestBothInventoriesHaveTheSameGroupsAndVariables(t *testing.T) {
	client, gateway := oneFleet()
	env := &cli.Env{State: statedir.Dir(t.TempDir()), Out: report.Output{Stderr: t.Output()}}
	made, err := ansible.Make(t.Context(), env, ansible.Request{Instances: client, Program: "/bin/ssm-proxy"})
	if err != nil {
		t.Fatal(err)
	}
	clients := shared(made)
	gateways := shared(listing.Client{Host: "gateway.example.test", Port: 22, Suffix: "gateway"}.Inventory(gateway))
	if !reflect.DeepEqual(clients, gateways) {
		t.Errorf("the client has\n%v\nand the gateway\n%v", clients, gateways)
	}
	// Playbooks name this group, so its digest must not change.
	if got := fmt.Sprint(clients["tag_Team_a_b_02f40f0a"]); got != "[10.0.0.0 10.0.0.2]" {
		t.Errorf("the group of Team=a-b holds %s, among %q", got, slices.Sorted(maps.Keys(clients)))
	}
}

func TestBothListsHaveTheSameJSONFields(t *testing.T) {
	decode := func(text string, err error) (records []map[string]any) {
		if err != nil || json.Unmarshal([]byte(text), &records) != nil {
			t.Fatalf("got %q, %v", text, err)
		}
		return records
	}
	client, gateway := oneFleet()
	clients, gateways := decode(fleet.JSON(client)), decode(listing.JSON(gateway))
	for n := range client {
		for _, field := range strings.Fields("id name state platform address agent account region tags") {
			if a, b := clients[n][field], gateways[n][field]; a == nil || !reflect.DeepEqual(a, b) {
				t.Errorf("%s is %v for the client, and %v for the gateway", field, a, b)
			}
		}
	}
}
