package e2e

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/tools"
)

func TestALockOutIsNamed(t *testing.T) {
	tools.Need(t, "sshd-recent")
	// The first failure then earns a lock-out that outlasts the test.
	r := quick(t, sandbox.Options{Instances: []sandbox.InstanceSpec{
		{RecentSSHD: true, SSHDConfig: []string{"PerSourcePenalties authfail:5m invaliduser:5m"}},
	}})
	r.SSH(r.Login, "true").OK()
	rig.Await(t, "the lock-out", func() bool {
		return strings.Contains(r.SSH("nobody@"+r.Instance.ID(), "true").Run().Stderr, "locked out")
	})
	rig.Contains(t, r.SSH(r.Login, "true").Run().Stderr, "locked out", "PerSourcePenaltyExemptList")
	r.Proxy("cp", r.SSHConfig, r.Login+":copy").Fails("locked out")
	rig.Contains(t, doctor(r, r.Login).Run().Stdout, "FAIL  tunnel", "PerSourcePenaltyExemptList")
}

func TestOurOwnLoginsEarnNoPenalty(t *testing.T) {
	tools.Need(t, "sshd-recent")
	r := quick(t, sandbox.Options{Instances: []sandbox.InstanceSpec{{RecentSSHD: true}}})
	for range 4 {
		doctor(r, r.Login).OK()
	}
	r.Proxy("cp", r.Write("sent", rig.Noise(4<<20)), r.Login+":copy").OK()
	r.SSH(r.Login, "true").OK()
}

func TestServersWithFewAlgorithms(t *testing.T) {
	t.Parallel()
	for name, settings := range map[string][]string{
		"CTR":            {"Ciphers aes256-ctr", "MACs hmac-sha2-256"},
		"Diffie-Hellman": {"KexAlgorithms diffie-hellman-group14-sha256"},
		"ChaCha":         {"Ciphers chacha20-poly1305@openssh.com", "KexAlgorithms diffie-hellman-group-exchange-sha256"},
	} {
		t.Run(name, func(t *testing.T) {
			r := quick(t, sandbox.Options{Instances: []sandbox.InstanceSpec{{SSHDConfig: settings}}})
			r.Proxy("cp", r.Write("sent", "data"), r.Login+":copy").OK()
			rig.Same(t, rig.ReadFile(t, r.RemotePath("copy")), "data")
		})
	}
}

func TestDoctorLogsInToDropbear(t *testing.T) {
	r := quick(t, sandbox.Options{})
	dropbear := tools.Need(t, "dropbear")
	if err := os.Symlink(tools.Need(t, "libnss_wrapper.so"), r.Path("nss.so")); err != nil {
		t.Fatal(err)
	}
	account := fmt.Sprintf("ec2-user:*:%d:%d::%s:/bin/sh\n", os.Getuid(), os.Getgid(), r.Instance.Home("ec2-user"))
	environment := []string{
		"LD_PRELOAD=" + r.Path("nss.so"),
		"NSS_WRAPPER_PASSWD=" + r.Write("passwd", account),
		"NSS_WRAPPER_GROUP=" + r.Write("group", fmt.Sprintf("users:x:%d:\n", os.Getgid())),
	}
	r.Command("dropbearkey", "-t", "ed25519", "-f", r.Path("host-key")).Run()
	address := listen(t, func(conn net.Conn) {
		socket, err := conn.(*net.TCPConn).File()
		if err != nil {
			t.Error(err)
			return
		}
		defer func() { _ = socket.Close() }()
		server := exec.Command(dropbear, "-i", "-s", "-r", r.Path("host-key"))
		server.Env, server.Stdin, server.Stdout = environment, socket, socket
		server.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		_ = server.Run() // It fails whenever a client just leaves.
	})
	if err := r.Instance.Relay(2222, address); err != nil {
		t.Fatal(err)
	}
	// This host has OpenSSH's client, but not its server.
	r.Script("host/sshd", "exit 127")
	r.Script("host/dropbear", "exit 1")
	r.Instance.AddCommandPath(r.Path("host"))
	r.Write("config", "Port 2222\n"+rig.ReadFile(t, r.SSHConfig))
	rig.Contains(t, doctor(r, r.Login, "--key-delivery", "run-command").OK(), "dropbear", "logged in as")
}
