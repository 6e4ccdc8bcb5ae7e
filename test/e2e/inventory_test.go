package e2e

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

const stagingsAccount = "210987654321"

// twoBastions has a machine called bastion under each of the profiles base and work.
func twoBastions(t *testing.T) *rig.Rig {
	r := quick(t, sandbox.Options{Instances: []sandbox.InstanceSpec{
		{Name: "bastion", Tags: map[string]string{"Env": "prod", "Team": "a-b"}},
		{
			Name: "bastion", Tags: map[string]string{"Env": "staging", "Team": "a.b"},
			Account: stagingsAccount, System: sandbox.Debian,
		},
		{Name: "web", Account: stagingsAccount},
	}})
	useProfile(r, "source_profile = base\nrole_arn = arn:aws:iam::"+stagingsAccount+":role/admin")
	r.Setenv("AWS_PROFILE", "base")
	useAnsible(r, "1s")
	return r
}

// runsOn returns the ids that an Ansible command logs in to, and what it says.
func runsOn(r *rig.Rig, arguments ...string) (ids string, said rig.Result) {
	before := len(r.Sessions())
	said = r.Command("ansible", append(arguments, "-m", "raw", "-a", "true")...).
		With("ANSIBLE_SSH_CONTROL_PATH=none").Run()
	var targets []string
	for _, session := range r.Sessions()[before:] {
		targets = append(targets, session.Target())
	}
	slices.Sort(targets)
	return strings.Join(targets, " "), said
}

// members returns the hosts of a group in an inventory script's output.
func members(t *testing.T, printed, group string) string {
	t.Helper()
	var groups map[string]struct{ Hosts []string }
	must(t, json.Unmarshal([]byte(printed), &groups))
	return strings.Join(groups[group].Hosts, " ")
}

// stubborn tries each way for a play to get to a machine. Its tasks all run, and leave a file if they succeed.
const stubborn = `
- hosts: tag_Env_prod
  gather_facts: false
  ignore_errors: true
  vars: {ansible_connection: ssh, ansible_ssh_common_args: ""}
  tasks:
    - raw: "true"
    - {raw: touch reached, vars: {ansible_connection: local}}
    - {raw: "echo {{ ssm_id | default('') }} >reached", delegate_to: localhost}
    - {raw: "echo {{ hostvars[inventory_hostname].ssm_address }} >reached", delegate_to: localhost}
    - {raw: touch reached, vars: {ansible_host: localhost, ansible_connection: local}}
- hosts: web
  gather_facts: false
  tasks:
    - {raw: "true", delegate_to: bastion, ignore_errors: true}
`

func TestMergedInventoriesKeepNamesakesApart(t *testing.T) {
	r := twoBastions(t)
	saved := func(profile string, flags ...string) string {
		name := profile + strings.Join(flags, "")
		printed := r.Proxy(append([]string{"inventory", "--profile", profile}, flags...)...).OK()
		// The clash of tags has a test of its own.
		printed = strings.ReplaceAll(printed, "tag_Team_a_b", "tag_Team_"+profile)
		return r.Script(name+".sh", "cat "+r.Write(name+".json", printed))
	}
	prod, staging := saved("base"), saved("work")
	longProd, longStaging := saved("base", "--long-names"), saved("work", "--long-names")

	playbook := r.Write("site.yml", stubborn)
	for program, strategy := range map[string]string{
		"ansible-playbook": "linear", "ansible-playbook-debian": "mitogen_linear",
	} {
		said := succeeds(t, r.Command(program, "-i", prod, "-i", staging, playbook).With("ANSIBLE_STRATEGY="+strategy))
		rig.Contains(t, said, "give this name to different machines", "ignored=5", "ignored=1")
		rig.Same(t, len(r.Sessions()) > 0 || rig.Exists(r.Path("reached")), false)
	}

	// Here bastion is a host in one inventory, and a group in the other.
	for _, order := range [][]string{{prod, longStaging}, {longStaging, prod}} {
		ids, said := runsOn(r, "-i", order[0], "-i", order[1], "bastion")
		rig.Same(t, fmt.Sprint(said.Code, ids), "2")
		rig.Contains(t, said.Stdout+said.Stderr, "--long-names")
	}

	ids, _ := runsOn(r, "-i", longProd, "-i", longStaging, "-i", longProd, "tag_Env_prod", "--limit", "bastion")
	rig.Same(t, ids, r.Instance.ID())

	// A project's own group may have a host's name, and members that begin with it.
	ids, _ = runsOn(r, "-i", prod, "-i", r.Write("own.ini", "[bastion]\nbastion.corp.invalid\n"), "tag_Env_prod")
	rig.Contains(t, ids, r.Instance.ID())
}

func TestMergedInventoriesRunNothingOnAGroupOfTwoTags(t *testing.T) {
	r := twoBastions(t)
	prod := r.Script("prod.sh", `exec ssm-proxy inventory --profile base --long-names "$@"`)
	staging := r.Script("staging.sh", `AWS_PROFILE=work exec ssm-proxy inventory --long-names "$@"`)
	ids, said := runsOn(r, "-i", prod, "-i", staging, "tag_Team_a_b:web")
	rig.Same(t, fmt.Sprint(said.Code, " ", ids), "2 "+r.Instances()[2].ID())
	rig.Contains(t, said.Stdout+said.Stderr, "give the name tag_Team_a_b to different tags")
}

func TestAnInventoryOfAllAccounts(t *testing.T) {
	r := twoBastions(t)
	for suffix, profile := range map[string]string{"prod": "base", "again": "base", "staging": "work"} {
		r.Proxy("setup", "--ssh-config", r.SSHConfig, "--suffix", suffix, "--profile", profile, "--region", "us-east-1").OK()
	}
	inProd := "bastion." + sandbox.Account + ".us-east-1"
	inStaging := "bastion." + stagingsAccount + ".us-east-1"

	all := r.Proxy("inventory", "--all").Run()
	rig.Same(t, fmt.Sprint(all.Code, " ", members(t, all.Stdout, "ssm")), "0 "+inProd+" "+inStaging+" web")
	rig.Same(t, members(t, all.Stdout, "tag_Team_a_b"), "")
	own := regexp.MustCompile(`(\w+) for "Team=a\.b"`).FindStringSubmatch(all.Stderr)[1]
	rig.Same(t, members(t, all.Stdout, own), inStaging)

	r.Setenv("ANSIBLE_CONFIG", r.Write("ansible.cfg", ""))
	ids, said := runsOn(r, "-i", r.Script("all.sh", `exec ssm-proxy inventory --all "$@"`), "bastion")
	rig.Same(t, fmt.Sprint(said.Code, " ", ids), "0 "+r.Instances()[0].ID()+" "+r.Instances()[1].ID())

	r.Inject(sandbox.DescribeInstances, sandbox.Fault{Code: "UnauthorizedOperation", Account: stagingsAccount})
	r.Inject(sandbox.DescribeInstanceInformation, sandbox.Fault{Code: "AccessDeniedException", Account: stagingsAccount})
	partial := r.Proxy("inventory", "--all").Run()
	rig.Same(t, fmt.Sprint(partial.Code, partial.Stdout), "1")
	rig.Contains(t, partial.Stderr, "profile work")
}
