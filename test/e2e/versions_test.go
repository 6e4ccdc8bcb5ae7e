package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/tools"
)

// askedFor returns the release that the environment asks for. It goes by the installer's own
// link, so that it does not share a mistake with the code that makes the choice.
func askedFor(r *rig.Rig, side tools.Side) tools.Version {
	return r.Version(strings.TrimSuffix(side.Program+"-"+side.Release(), "-"))
}

// overhear relays a port to the instance's sshd, and notes "CLIENT to SERVER" for each connection.
func overhear(t *testing.T, instance *sandbox.Instance, port int) *rig.Output {
	address, err := instance.SSHAddr()
	if err != nil {
		t.Fatal(err)
	}
	var heard rig.Output
	instance.Serve(port, func(client net.Conn) {
		server, err := net.Dial("tcp", address)
		if err != nil {
			t.Error(err)
			return
		}
		defer func() { _ = server.Close() }()
		fromClient := bufio.NewReader(client)
		fromServer := bufio.NewReader(server)
		// A greeting that is cut short fails the comparison.
		serverGreeting, _ := fromServer.ReadString('\n')
		_, _ = io.WriteString(client, serverGreeting)
		clientGreeting, _ := fromClient.ReadString('\n')
		_, _ = fmt.Fprintln(&heard, tools.VersionIn(clientGreeting), "to", tools.VersionIn(serverGreeting))
		_, _ = io.WriteString(server, clientGreeting)
		go func() { _, _ = io.Copy(client, fromServer) }()
		_, _ = io.Copy(server, fromClient)
	})
	return &heard
}

func TestTheChosenOpenSSHIsOnTheWire(t *testing.T) {
	t.Parallel()
	for name, command := range map[string]func(r *rig.Rig) *rig.Command{
		"ssh":  func(r *rig.Rig) *rig.Command { return r.SSH(r.Login, "true") },
		"scp":  func(r *rig.Rig) *rig.Command { return r.OpenSSH("scp", r.SSHConfig, r.Login+":") },
		"sftp": func(r *rig.Rig) *rig.Command { return r.OpenSSH("sftp", "-b", "-", r.Login).Input("pwd\n") },
		"rsync": func(r *rig.Rig) *rig.Command {
			return r.Command("rsync", "-e", "ssh -F "+r.SSHConfig, r.SSHConfig, r.Login+":")
		},
		"git": func(r *rig.Rig) *rig.Command {
			r.Command("git", "init", "-q", "--bare", r.RemotePath("project")).OK()
			return r.Command("git", "ls-remote", r.Login+":project").With("GIT_SSH_COMMAND=ssh -F " + r.SSHConfig)
		},
		"ansible": func(r *rig.Rig) *rig.Command {
			return r.Command("ansible", "all", "-i", r.Instance.ID()+",", "-u", sandbox.DefaultUser, "-m", "raw", "-a", "true").
				With("ANSIBLE_SSH_ARGS=-F "+r.SSHConfig, "LC_ALL=C.UTF-8")
		},
		"ssm-proxy": func(r *rig.Rig) *rig.Command { return r.Proxy("ssh", "-F", r.SSHConfig, r.Login, "true") },
	} {
		t.Run(name, func(t *testing.T) {
			r := quick(t, sandbox.Options{})
			r.Write("config", "Port 2222\nHostKeyAlias "+r.Instance.ID()+"\n"+rig.ReadFile(t, r.SSHConfig))
			heard := overhear(t, r.Instance, 2222)
			command(r).OK()
			rig.Same(t, heard.String(), fmt.Sprintln(askedFor(r, tools.Client), "to", askedFor(r, tools.Server)))
		})
	}
}

const weakExchange = "not using a post-quantum key exchange"

// The warning is about the user's own server, so nothing of ours may hide it.
func TestSSHWarnsOfAnOldServerButNotOfTheGateway(t *testing.T) {
	r, g := gateway(t, team)
	setUpWith(r, "")
	direct := r.OpenSSH("ssh-recent", r.Login, "true")
	direct.OK()
	rig.Same(t, strings.Contains(direct.Err.String(), weakExchange), !r.Version("sshd").AtLeast(9, 0))

	login := g.As("ops1", "ssh-recent", "-F", r.Path("gateway_config"), webLogin, "true")
	succeeds(t, login)
	rig.Lacks(t, login.Err.String(), weakExchange)
}

func TestDoctorQuotesTheCauseAndNotTheWarningOfAnOldServer(t *testing.T) {
	r := quick(t, sandbox.Options{Instances: []sandbox.InstanceSpec{
		{SSHDConfig: []string{"KexAlgorithms curve25519-sha256"}},
	}})
	// The fault is hidden from `ssh -G`, so that doctor tries the login.
	r.Script("bin/ssh", `[ "$1" != -v ] || set -- -o PubkeyAuthentication=no "$@"`+"\n"+
		"exec "+safetext.QuoteShell(tools.Need(t, "ssh-recent"))+` "$@"`)
	r.Setenv("PATH", r.Path("bin")+":"+r.Getenv("PATH"))
	rig.Contains(t, doctor(r, r.Login).Run().Stdout, "ssh says: "+r.Login+": Permission denied")
}

func TestSetupInAFolderWhoseNameSSHWouldExpand(t *testing.T) {
	r := quick(t, sandbox.Options{})
	config := r.Write("100%d ${HOME}/config", r.Isolation())
	r.Proxy("setup", "--ssh-config", config).OK()
	for _, ssh := range []string{"ssh", "ssh-recent"} {
		settings := r.Command(ssh, "-F", config, "-TG", r.Instance.ID()).OK()
		rig.Contains(t, settings, "\nproxycommand ")
		rig.Same(t, userIn(settings), sandbox.DefaultUser)
	}

	// An earlier setup wrote the path as it is.
	written := rig.ReadFile(t, config)
	rig.WriteFile(t, config, strings.NewReplacer("[%%]", "%", "[$]", "$").Replace(written))
	r.Proxy("setup", "--ssh-config", config, "--refresh").OK()
	rig.Same(t, rig.ReadFile(t, config), written)

	r.Proxy("setup", "--ssh-config", config, "--undo").OK()
	rig.Same(t, rig.ReadFile(t, config), r.Isolation())
}
