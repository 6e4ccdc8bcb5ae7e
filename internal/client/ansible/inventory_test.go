package ansible

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/internal/client/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/client/fleet"
	"github.com/ssm-proxy/ssm-proxy/internal/client/report"
	"github.com/ssm-proxy/ssm-proxy/internal/client/settings"
	"github.com/ssm-proxy/ssm-proxy/internal/inventory"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

func inventoryOf(t *testing.T, instances ...sandbox.InstanceSpec) *inventory.Ansible {
	s := sandbox.NewWithoutSSHD(t, sandbox.Options{Instances: instances})
	for _, name := range []string{"AWS_PROFILE", "AWS_DEFAULT_PROFILE", "AWS_SESSION_TOKEN"} {
		t.Setenv(name, "") // This restores it afterwards.
		_ = os.Unsetenv(name)
	}
	for _, entry := range s.Env() {
		name, value, _ := strings.Cut(entry, "=")
		t.Setenv(name, value)
	}
	t.Setenv("SSM_PROXY_STATE_DIR", t.TempDir())
	env := cli.NewWith(cli.Credentials{}, report.Output{Stderr: t.Output()}, settings.Options{})
	listing, err := fleet.Search(t.Context(), env, target.Query{}, fleet.Extent{})
	if err != nil || len(listing.Failures) > 0 {
		t.Fatal(err, listing.Failures)
	}
	made, err := Make(t.Context(), env, Request{Instances: listing.Instances, Program: "/bin/ssm-proxy"})
	if err != nil {
		t.Fatal(err)
	}
	return made
}

func TestANodesTagGivesItsUser(t *testing.T) {
	node := sandbox.InstanceSpec{ID: "mi-0123456789abcdef0", Name: "rack", Tags: map[string]string{target.UserTag: "ops"}}
	vars := inventoryOf(t, node, sandbox.InstanceSpec{Name: "web"}).VarsOf("rack")
	if vars["ssm_user"] != "ops" || vars["ssm_account"] != sandbox.Account {
		t.Errorf("got %v", vars)
	}
}

func TestGroupsHoldTheHostsThatAreNotStopped(t *testing.T) {
	groups := inventoryOf(t,
		sandbox.InstanceSpec{Name: "win", Platform: sandbox.Windows, Tags: map[string]string{"Team name": "a-b"}},
		sandbox.InstanceSpec{Name: "linux"},
		sandbox.InstanceSpec{Name: "off", State: sandbox.Stopped},
	).File()
	for name, want := range map[string]string{"ssm": "linux win", "platform_windows": "win", "tag_Team_name_a_b": "win"} {
		if got := slices.Sorted(maps.Keys(groups[name].Hosts)); strings.Join(got, " ") != want {
			t.Errorf("%s holds %q", name, got)
		}
	}
	if all := fmt.Sprint(groups); strings.Count(all, "ansible_shell_type") != 1 || strings.Contains(all, "Name_off") ||
		groups["platform_windows"].Vars["ansible_shell_type"] != "powershell" {
		t.Errorf("got %s", all)
	}
}

func TestAHostsNameMeansOneMachine(t *testing.T) {
	const prod, dev = "111111111111", "222222222222"
	var instances []fleet.Instance
	var want []hostName
	for n, test := range []struct {
		name, account string
		want          hostName
	}{
		{"Web.example", prod, hostName{host: "Web.example"}},
		{"db", prod, hostName{host: "i-1"}},
		{"DB", prod, hostName{host: "i-2"}},
		{"api", prod, hostName{"api." + prod + ".us-east-1", "api"}},
		{"api", dev, hostName{"api." + dev + ".us-east-1", "api"}},
		{"api." + prod + ".us-east-1", dev, hostName{host: "i-5"}},
		{"i-1", prod, hostName{host: "i-6"}},
		{"localhost", prod, hostName{host: "i-7"}},
		{"agent_online", prod, hostName{host: "i-8"}},
		{"{{ x }}", prod, hostName{host: "i-9"}},
	} {
		var instance fleet.Instance
		instance.ID, instance.Name = fmt.Sprint("i-", n), test.name
		instance.Account, instance.Region = test.account, "us-east-1"
		instances, want = append(instances, instance), append(want, test.want)
	}
	if got := nameHosts(instances, false); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	if got := nameHosts(instances, true)[0]; got != (hostName{"Web.example." + prod + ".us-east-1", "Web.example"}) {
		t.Errorf("the long name is %q", got)
	}
}

func TestAnsibleIsRecognisedBehindPython(t *testing.T) {
	for command, want := range map[string]bool{
		"/usr/bin/python3 -sP /usr/bin/ansible-playbook site.yml": true,
		"ansible-inventory --list":                                true,
		"sh -c ansible":                                           false,
		"python3 deploy.py ansible":                               false,
		"":                                                        false,
	} {
		if got := isAnsible(strings.Fields(command)); got != want {
			t.Errorf("%q gave %v", command, got)
		}
	}
}
