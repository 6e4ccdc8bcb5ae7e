package e2e

import (
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

// A project is testdata/project, whose hosts ssm-proxy's inventory and a static one both have. Nothing is set up.
type project struct {
	*rig.Rig
	ours, static string
}

func newProject(t *testing.T) project {
	users := []string{"deploy", "from-play", "from-flag", "from-group", "from-ssh"}
	var specs []sandbox.InstanceSpec
	for _, name := range []string{"web", "db", "spare"} {
		specs = append(specs, sandbox.InstanceSpec{
			Name: name, Users: users, SSHDConfig: []string{"AcceptEnv FROM_*"},
			Tags: map[string]string{"Role": name, "ssm-proxy:user": "deploy"},
		})
	}
	r := quick(t, sandbox.Options{Instances: specs})
	r.Command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", r.Path("static-key")).OK()

	// The static inventory's hosts are aliases for each sshd's own address.
	var aliases, knownHosts strings.Builder
	for n, alias := range []string{"web.direct", "db.direct", "outsider"} {
		instance := r.Instances()[n]
		address, err := instance.SSHAddr()
		must(t, err)
		host, port, _ := net.SplitHostPort(address)
		fmt.Fprintf(&aliases, "Host %s\nHostName %s\nPort %s\nHostKeyAlias %[1]s\nUser deploy\nIdentityFile %[4]s\n",
			alias, host, port, r.Path("static-key"))
		knownHosts.WriteString(instance.KnownHosts(alias))
		for _, user := range users {
			rig.WriteFile(t, instance.Home(user)+"/.ssh/authorized_keys", rig.ReadFile(t, r.Path("static-key.pub")))
		}
	}
	r.Write("known_hosts", knownHosts.String())
	r.Write("plain", aliases.String()+r.Isolation())
	r.Write("stating", "User from-ssh\n"+aliases.String()+r.Isolation())
	r.Script("note", `place=controller
[ -z "$SSH_CONNECTION" ] || place=$(echo "$HOME" $(env | sed -n 's/^FROM_\(.*\)=1/\1/p' | sort))
echo "$1 $place" >>`+r.Path("notes"))
	for _, source := range []string{"cfg", "group", "host", "play", "flag", "extra", "program"} {
		r.Setenv("FROM_"+source, "1")
	}
	r.Setenv("SSH_CONNECTION", "")
	r.Setenv("LC_ALL", "C.UTF-8")
	r.Setenv("ANSIBLE_SSH_CONTROL_PATH_DIR", r.Dir)
	r.Write("outsider.ini", "outsider\n")
	p := project{
		Rig:    r,
		ours:   rig.RepoPath("examples/ansible/inventory.sh"),
		static: r.Write("static.ini", "web ansible_host=web.direct\n[tag_Role_db]\ndb ansible_host=db.direct\n"),
	}
	p.configure("")
	return p
}

// configure writes ansible.cfg, with more lines for its ssh_connection section.
func (p project) configure(more string) {
	p.Setenv("ANSIBLE_CONFIG", p.Write("ansible.cfg", "[defaults]\ntimeout = 60\n[ssh_connection]\npipelining = true\n"+
		"ssh_args = -F "+p.Path("plain")+"\nssh_common_args = -o SendEnv=FROM_cfg\n"+more))
}

// play returns the notes that a playbook's tasks left, in order of name, and Ansible's output.
func (p project) play(t *testing.T, program, inventory, playbook string, flags ...string) (notes, output string) {
	t.Helper()
	p.Write("notes", "")
	output = succeeds(t, p.Command(program, append(flags, "-i", inventory, "-i", p.Path("outsider.ini"),
		"-e", "note="+p.Path("note")+" work="+p.Dir, rig.RepoPath("test/e2e/testdata/project/"+playbook))...))
	notes = rig.ReadFile(t, p.Path("notes"))
	for _, instance := range p.Instances() {
		notes = strings.ReplaceAll(notes, strings.TrimSuffix(instance.Home("x"), "x"), instance.Spec().Name+" as ")
	}
	return strings.Join(slices.Sorted(strings.Lines(notes)), ""), output
}

func TestAProjectRunsAsUnderAStaticInventory(t *testing.T) {
	t.Parallel()
	t.Run("variables and keywords", func(t *testing.T) {
		p := newProject(t)
		for _, inventory := range []string{p.static, p.ours} {
			notes, _ := p.play(t, "ansible-playbook", inventory, "variables.yml")
			rig.Same(t, notes, `delegated db as from-group host play
delegated-to-controller controller
delegated-to-other-inventory spare as from-play play
files db as from-group group host
files web as deploy cfg
local-play controller
local-task controller
own-ssh-config web as from-ssh cfg
play web as from-play play
`)
			for _, method := range []string{"sftp", "scp"} {
				rig.Same(t, rig.ReadFile(t, p.Path("by-"+method)), method)
				must(t, os.Remove(p.Path("by-"+method)))
			}
		}
	})

	t.Run("flags, and the project's own ssh", func(t *testing.T) {
		p := newProject(t)
		p.configure("ssh_executable = " + p.Script("own-ssh", `exec ssh -o SendEnv=FROM_program "$@"`))
		for _, inventory := range []string{p.static, p.ours} {
			notes, _ := p.play(t, "ansible-playbook", inventory, "flags.yml", "-u", "from-flag",
				"--private-key", p.Path("static-key"),
				"--ssh-common-args", "-o SendEnv=FROM_flag", "--ssh-extra-args", "-o SendEnv=FROM_extra")
			rig.Same(t, notes, "flags db as from-group group host program\nflags web as from-flag extra flag program\n")
		}
	})

	t.Run("synchronize and Mitogen", func(t *testing.T) {
		p := newProject(t)
		static, _ := p.play(t, "ansible-playbook-debian", p.static, "debian.yml")
		ours, _ := p.play(t, "ansible-playbook-debian", p.ours, "debian.yml")
		rig.Same(t, ours, static)
		rig.Contains(t, ours, "mitogen db as from-group group host\n", "mitogen web as deploy cfg\n",
			"mitogen-delegated db as from-group", "synchronize web as deploy\n",
			"synchronize-with-arguments web as deploy cfg\n")
	})
}

func TestAProjectsSettingsLeadToNoOtherMachine(t *testing.T) {
	p := newProject(t)
	notes, output := p.play(t, "ansible-playbook", p.ours, "no_route.yml")
	rig.Same(t, notes, "own-jump web as deploy\n")
	rig.Contains(t, output, "ssh has no route to i-0fffffffffffffff0")
}
