package ansible

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/internal/client/openssh"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
	testtools "github.com/ssm-proxy/ssm-proxy/test/sandbox/tools"
)

func TestOnlyOurHostsGetARoute(t *testing.T) {
	const id = "i-0123456789abcdef0"
	installed, err := install(statedir.Dir(t.TempDir()), "/bin/ssm-proxy", routes{
		Places: map[string][]openssh.Option{
			"here": {{Name: "ProxyCommand", Value: "ours"}, {Name: "Compression", Value: "yes"}},
		},
		Hosts: map[string]hostRoute{id: {Place: "here"}},
	})
	if err != nil {
		t.Fatal(err)
	}
	for given, want := range map[string]string{
		"-o Compression=no ann@" + id + " ls -l": "-o HostName=" + id +
			" -o CanonicalizeHostname=no -o ProxyCommand=ours -o Compression=no -o Compression=yes -- ann@" + id + " ls -l",
		"-C other.example ls": "-C other.example ls",
		id + ".gateway ls":    id + ".gateway ls",
		"-o ControlPersist":   "-o ControlPersist",
	} {
		got, err := withRoute(t.Context(), statedir.Dir(installed), strings.Fields(given))
		if err != nil || strings.Join(got, " ") != want {
			t.Errorf("%s became %q, %v", given, got, err)
		}
	}
	if got, err := withRoute(t.Context(), statedir.Dir(t.TempDir()), []string{id}); err == nil {
		t.Errorf("a route that is gone gave %q", got)
	}
}

func TestAHostWithNoUserNeedsAStatedOne(t *testing.T) {
	t.Setenv("PATH", filepath.Dir(testtools.Need(t, "ssh")))
	line := openssh.CommandLine{Before: []string{"-F", os.DevNull}, Destination: "i-0123456789abcdef0"}
	if got, err := userOption(t.Context(), line, ""); err == nil || !strings.Contains(err.Error(), "give a user") {
		t.Errorf("got %q, %v", got, err)
	}
	line.Before = append(line.Before, "-o", "User=ann")
	if got, err := userOption(t.Context(), line, ""); got != nil || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestRsyncKeepsARemoteShellThatIsNotSSH(t *testing.T) {
	got := withRemoteShell("/a b/link", []string{"--rsh=/usr/bin/ssh -S none", "--rsh=docker exec", "ssh"})
	if want := []string{"--rsh='/a b/link' -S none", "--rsh=docker exec", "ssh"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestTheProjectsExecutableIsFoundAsAnsibleFindsIt(t *testing.T) {
	expect := func(want string) {
		t.Helper()
		if got, err := executableFor("ssh"); err != nil || got != want {
			t.Errorf("got %q, %v, want %q", got, err, want)
		}
	}
	write := func(path, program string) {
		config := "[defaults]\nssh_executable = no\n[ssh_connection]\n#ssh_executable = no\nssh_executable: " + program
		if err := os.WriteFile(path, []byte(config+" ; why\n"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	home, stated := t.TempDir(), t.TempDir()
	t.Chdir(t.TempDir())
	t.Setenv("HOME", home)
	t.Setenv("ANSIBLE_CONFIG", "")
	t.Setenv("ANSIBLE_SSH_EXECUTABLE", "")
	write(home+"/.ansible.cfg", "from-home")
	write("ansible.cfg", "from-here")
	write(stated+"/ansible.cfg", "from-stated")
	expect("from-here")
	if err := os.Chmod(".", 0o777); err != nil {
		t.Fatal(err)
	}
	expect("from-home")
	t.Setenv("ANSIBLE_CONFIG", stated)
	expect("from-stated")
	t.Setenv("ANSIBLE_SSH_EXECUTABLE", "from-variable")
	expect("from-variable")
}
