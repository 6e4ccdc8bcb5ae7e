package rig

import (
	"path/filepath"
	"regexp"
	"syscall"
	"time"

	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

// BondPort is where a client looks for ssm-bondd.
const BondPort = 922

// InstallBond runs the real ssm-bondd for an instance.
func (r *Rig) InstallBond(instance *sandbox.Instance, flags ...string) *Command {
	r.T.Helper()
	return r.InstallBondFrom(BinDir(r.T), instance, flags...)
}

// InstallBondFrom is InstallBond with the programs of another folder.
func (r *Rig) InstallBondFrom(bin string, instance *sandbox.Instance, flags ...string) *Command {
	r.T.Helper()
	sshd, err := instance.SSHAddr()
	if err != nil {
		r.T.Fatal(err)
	}
	flags = append([]string{"--listen", "127.0.0.1:0", "--to", sshd}, flags...)
	daemon := r.Command(filepath.Join(bin, "ssm-bondd"), flags...)
	daemon.Timeout = time.Hour
	daemon.Start().Err.Await(r.T, " to=")
	r.T.Cleanup(func() {
		daemon.Signal(syscall.SIGTERM)
		<-daemon.Exited()
	})
	address := regexp.MustCompile(`address=(\S+)`).FindStringSubmatch(daemon.Err.String())[1]
	if err := instance.Relay(BondPort, address); err != nil {
		r.T.Fatal(err)
	}
	return daemon
}
