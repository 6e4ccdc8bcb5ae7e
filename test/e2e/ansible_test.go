package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

// useAnsible leaves the shipped configuration in charge of all but the paths.
func useAnsible(r *rig.Rig, persist string) {
	r.UseQuickClient().Setenv("ANSIBLE_CONFIG", rig.RepoPath("examples/ansible/ansible.cfg"))
	bare := r.Write("bare", r.Isolation()+"StrictHostKeyChecking yes\n")
	r.Setenv("ANSIBLE_SSH_ARGS", "-o ControlMaster=auto -o ControlPersist="+persist+" -F "+bare)
	r.Setenv("ANSIBLE_SSH_CONTROL_PATH", r.Path("ssm-%%C"))
	r.Setenv("ANSIBLE_SSH_CONTROL_PATH_DIR", r.Dir)
	r.Setenv("LC_ALL", "C.UTF-8")
	r.Write("known_hosts", "")
}

// useOwnPython names the Python that came with Ansible, which is on each instance's PATH. The system may have none.
const useOwnPython = "ansible_python_interpreter=ansible-python"

func succeeds(t *testing.T, command *rig.Command) string {
	t.Helper()
	result := command.Run()
	if result.Code != 0 {
		t.Fatalf("%q exited with %d\n%s\n%s", command.Args, result.Code, result.Stdout, result.Stderr)
	}
	return result.Stdout
}

func TestAnsibleOnAnAwkwardHost(t *testing.T) {
	t.Parallel()
	for _, pipelining := range []string{"true", "false"} {
		t.Run("pipelining "+pipelining, func(t *testing.T) {
			r := parallel(t, sandbox.Options{Instances: []sandbox.InstanceSpec{{
				Name:       "web",
				Tags:       map[string]string{"Note": "{{ lookup('pipe', 'touch pwned') }}"},
				SSHDConfig: []string{"PermitUserRC yes"},
			}}})
			useAnsible(r, "60s")
			r.Setenv("ANSIBLE_PIPELINING", pipelining)
			rig.WriteFile(t, r.RemotePath(".ssh/rc"),
				`noise() { printf '\033]0;title\007\033[1;31mWelcome\033[0m {not json\n'; }; noise >&2; [ ! -t 1 ] || noise`)
			// The real sudo needs /etc. This one keeps its dialogue, which is what a connection can break.
			sudo := r.Script("sudo", `while case $1 in -p) prompt=$2; shift;; -u) shift;; -*) ;; *) false;; esac; do shift; done
printf %s "$prompt" >&2; read -r password; [ "$password" = sesame ] && BECAME=yes exec "$@"`)
			data := rig.Noise(300 << 10)
			r.Write("sent", data)

			playbook, _ := filepath.Abs("testdata/awkward.yml")
			succeeds(t, r.Command("ansible-playbook", playbook, "-e", useOwnPython,
				"-e", fmt.Sprintf("work=%s ansible_become_exe=%s ansible_become_password=sesame", r.Dir, sudo)))
			rig.Same(t, rig.ReadFile(t, r.Path("fetched")), data)
			if rig.Exists(filepath.Join(filepath.Dir(playbook), "pwned")) || len(r.Sessions()) != 1 {
				t.Errorf("a tag was run, or the play took %d sessions", len(r.Sessions()))
			}
		})
	}
}

func TestAnsibleWithTwentyForksUnderThrottling(t *testing.T) {
	var fleet []sandbox.InstanceSpec
	for i := range 20 {
		fleet = append(fleet, sandbox.InstanceSpec{Name: fmt.Sprintf("web-%02d", i)})
	}
	r := rig.New(t, sandbox.Options{Instances: fleet})
	r.Limit(sandbox.StartSession, 3, 3)
	r.Limit(sandbox.SendSSHPublicKey, 5, 5)
	useAnsible(r, "60s")
	succeeds(t, r.Command("ansible-playbook", rig.RepoPath("examples/ansible/site.yml"), "-e", useOwnPython))
	targets := map[string]bool{}
	for _, session := range r.Sessions() {
		targets[session.Target()] = true
	}
	if len(r.Sessions()) != 20 || len(targets) != 20 {
		t.Errorf("%d sessions to %d hosts", len(r.Sessions()), len(targets))
	}
}

func TestPipeliningIsOnUnlessTheProjectSaysOtherwise(t *testing.T) {
	r := parallel(t, sandbox.Options{})
	useAnsible(r, "1s")
	pipelines := func(config string) bool {
		said := succeeds(t, r.Command("ansible", "-i", rig.RepoPath("examples/ansible/inventory.sh"), "--playbook-dir", r.Dir,
			"ssm", "-vvv", "-m", "ping", "-e", useOwnPython).With("ANSIBLE_CONFIG="+r.Write("ansible.cfg", config)))
		return strings.Contains(said, "Pipelining is enabled")
	}
	rig.Same(t, pipelines(""), true)
	rig.Same(t, pipelines("[connection]\npipelining = False\n"), false)
	r.Write("group_vars/all.yml", "ansible_pipelining: false\n")
	rig.Same(t, pipelines(""), false)
}

func TestNoSessionIsLeftOnceControlPersistEnds(t *testing.T) {
	r := parallel(t, sandbox.Options{})
	useAnsible(r, "1s")
	succeeds(t, r.Command("ansible", "ssm", "-m", "raw", "-a", "true"))
	r.AwaitNoSessions(time.Minute)
}

func TestTheInventoryGivesWindowsItsShell(t *testing.T) {
	r := parallel(t, sandbox.Options{Instances: []sandbox.InstanceSpec{
		{Name: "win", Platform: sandbox.Windows},
	}})
	useAnsible(r, "1s")
	rig.Contains(t, succeeds(t, r.Command("ansible-inventory", "--host", "win")),
		`"ansible_shell_type": "powershell"`, r.Instance.ID())
}

func TestTheInventorysFlagsApplyToItsConnections(t *testing.T) {
	r := parallel(t, sandbox.Options{})
	useAnsible(r, "1s")
	r.Setenv("SSM_PROXY_STATE_DIR", r.Path("it's a state"))
	inventory := r.Script("due.sh", `exec ssm-proxy inventory --reason "it's due" "$@"`)
	succeeds(t, r.Command("ansible", "-i", inventory, "ssm", "-m", "raw", "-a", "true"))
	rig.Same(t, r.Calls(sandbox.StartSession)[0].Reason, "it's due")
}

// stopsAnsible checks that a run fails for a reason, before any task.
func stopsAnsible(t *testing.T, command *rig.Command, why ...string) {
	t.Helper()
	result := command.Run()
	rig.Contains(t, strings.Join(strings.Fields(result.Stderr), " "), why...)
	rig.Lacks(t, result.Stdout, "TASK")
	rig.Same(t, result.Code, 1)
}

func TestTheExampleFailsOnAFailedScriptOrAMissingGroup(t *testing.T) {
	r := parallel(t, sandbox.Options{Instances: []sandbox.InstanceSpec{
		{Name: "one", Tags: map[string]string{"Team": "a-b"}},
		{Name: "two", Tags: map[string]string{"Team": "a.b"}},
	}})
	useAnsible(r, "1s")
	playbook := r.Write("split.yml", "- hosts: all:!tag_Team_a_b\n")
	stopsAnsible(t, r.Command("ansible-playbook", playbook), "host pattern, ignoring: tag_Team_a_b")
	stopsAnsible(t, r.Command("ansible-playbook", "-i", r.Script("broken.sh", "exit 1"), playbook),
		"Completely failed to parse inventory")
}

func TestAFailedInventoryFailsTheRunUnderDefaultSettings(t *testing.T) {
	r := parallel(t, sandbox.Options{})
	useAnsible(r, "1s")
	r.Setenv("ANSIBLE_CONFIG", r.Write("ansible.cfg", ""))
	r.Setenv("AWS_PROFILE", "mistyped")
	script := rig.RepoPath("examples/ansible/inventory.sh")
	playbook := r.Write("site.yml", "- {hosts: all, connection: local}\n")
	for _, program := range []string{"ansible-playbook", "ansible-playbook-debian"} {
		stopsAnsible(t, r.Command(program, "-i", script, "-i", "localhost,", playbook),
			"mistyped", "ssm_proxy_inventory_failed")
	}
	direct := r.Command(script, "--list").Run()
	rig.Same(t, fmt.Sprint(direct.Code, direct.Stdout), "1")
}
