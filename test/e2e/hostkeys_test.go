package e2e

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

// pinning is a rig whose ssh knows no host key but from the pins.
func pinning(t *testing.T) (*rig.Rig, func(options ...string) *rig.Command) {
	r := quick(t, sandbox.Options{Instances: []sandbox.InstanceSpec{{Name: "web"}, {}}})
	r.Write("known_hosts", "")
	return r, func(options ...string) *rig.Command {
		return r.SSH(append(options, "-o", "StrictHostKeyChecking=yes", "ec2-user@web.ssm", "true")...)
	}
}

func refused(r *rig.Rig, login *rig.Command, wants ...string) {
	r.T.Helper()
	result := login.Run()
	if result.Code != 255 {
		r.T.Errorf("ssh exited with %d", result.Code)
	}
	rig.Contains(r.T, result.Stderr, append(wants, "ssm-proxy known-hosts forget "+r.Instance.ID())...)
}

func TestAChangedHostKeyIsRefusedUntilForgotten(t *testing.T) {
	r, login := pinning(t)
	login().OK()
	login("-o", "HostKeyAlgorithms=ecdsa-sha2-nistp256").OK() // the console vouched for every type
	rig.Contains(t, r.Proxy("known-hosts", "list").OK(), r.Instance.ID(),
		ssh.FingerprintSHA256(r.Instance.HostKeys()[0]), "console")
	if n := len(r.Calls(sandbox.GetConsoleOutput)); n != 1 {
		t.Errorf("the console was read %d times", n)
	}

	r.Instance.SetConsoleOutput(r.Instance.ConsoleOutput()) // it shows the first boot for good
	if err := r.Instance.ReplaceHostKeys(); err != nil {
		t.Fatal(err)
	}
	refused(r, login(), "does not match the one pinned")
	refused(r, login("-o", "StrictHostKeyChecking=no"))
	r.Proxy("known-hosts", "forget", "web.ssm").OK()
	login().OK()
	rig.Same(t, rig.ReadFile(t, r.Path("known_hosts")), "")
}

func TestAKeyThatTheConsoleContradictsIsRefused(t *testing.T) {
	r, login := pinning(t)
	r.Instance.SetConsoleOutput(r.Instances()[1].ConsoleOutput())
	refused(r, login(), "console output")
	rig.Lacks(t, r.Proxy("known-hosts", "list").OK(), r.Instance.ID())
}

func TestWithoutTheConsoleTheFirstKeyIsPinned(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func(*rig.Rig){
		"empty":  func(r *rig.Rig) { r.Instance.SetConsoleOutput("") },
		"denied": func(r *rig.Rig) { r.Deny("ec2:GetConsoleOutput") },
	} {
		t.Run(name, func(t *testing.T) {
			r, login := pinning(t)
			spoil(r)
			atOnce(3, func(int) { login().OK() })
			if pins := r.Proxy("known-hosts", "list").OK(); strings.Count(pins, "first use") != 1 {
				t.Error(pins)
			}
			refused(r, login("-o", "HostKeyAlgorithms=ecdsa-sha2-nistp256")) // no second first use
		})
	}
}

func TestAFailedConsoleLookupPinsNothing(t *testing.T) {
	r, login := pinning(t)
	r.Inject(sandbox.GetConsoleOutput, sandbox.Fault{Code: "Unavailable", Status: 501})
	refused(r, login(), "against the instance's console", "ec2:GetConsoleOutput")
	r.Proxy("cp", r.SSHConfig, r.Login+":copy").Fails("against the instance's console")
	rig.Lacks(t, r.Proxy("known-hosts", "list").OK(), r.Instance.ID())
	r.Proxy("known-hosts", "forget", r.Instance.ID()).OK()
	login().OK()
}

func TestAPinNeedsTheRecordOfADial(t *testing.T) {
	r, login := pinning(t)
	key := strings.Fields(string(ssh.MarshalAuthorizedKey(r.Instances()[1].HostKeys()[0])))
	lookup := func() *rig.Command {
		return r.Proxy("known-hosts", "lookup", "HOSTNAME", r.Instance.ID(), key[0], key[1])
	}
	rig.Same(t, lookup().OK(), "")
	login().OK()
	lookup().Fails("does not match")

	rig.WriteFile(t, r.StateDir+"/pins/"+r.Instance.ID()+".json", "{")
	refused(r, login(), "damaged")
	lookup().Fails("damaged")
	r.Proxy("known-hosts", "forget", r.Instance.ID()).OK()
	login().OK()
}

func TestAHostCertificateStandsForItsKey(t *testing.T) {
	certificate := filepath.Join(t.TempDir(), "cert.pub")
	r := quick(t, sandbox.Options{Instances: []sandbox.InstanceSpec{
		{Name: "web", SSHDConfig: []string{"HostCertificate " + certificate}},
	}})
	r.Write("known_hosts", "")
	r.Instance.SetConsoleOutput("")
	authority := r.Key("authority")
	certify := func(serial uint64) {
		issued := &ssh.Certificate{
			Key: r.Instance.HostKeys()[0], Serial: serial, CertType: ssh.HostCert,
			ValidPrincipals: []string{"web.ssm"}, ValidBefore: ssh.CertTimeInfinity,
		}
		if err := issued.SignCert(rand.Reader, authority); err != nil {
			t.Fatal(err)
		}
		rig.WriteFile(t, certificate, rig.KeyLine(issued)+"\n")
	}
	login := func(program, checking string) *rig.Command {
		return r.OpenSSH(program, "-o", "StrictHostKeyChecking="+checking, "ec2-user@web.ssm", "true")
	}
	for serial, program := range []string{"ssh", "ssh", "ssh-recent"} {
		certify(uint64(serial))
		login(program, "yes").OK()
	}
	r.Proxy("cp", r.SSHConfig, r.Login+":copy").OK()

	if err := r.Instance.ReplaceHostKeys(); err != nil {
		t.Fatal(err)
	}
	certify(9)
	refused(r, login("ssh", "no"))
	refused(r, login("ssh-recent", "no"))
	r.Write("known_hosts", "@cert-authority *.ssm "+rig.KeyLine(authority.PublicKey())+"\n")
	login("ssh", "yes").OK()
	login("ssh-recent", "yes").OK()

	withSpace := r.Write("Application Support/known_hosts", rig.ReadFile(t, r.Path("known_hosts")))
	r.Write("known_hosts", "")
	r.SSH("-o", `UserKnownHostsFile "`+withSpace+`"`, "ec2-user@web.ssm", "true").OK()
}

// block makes a folder of the state unusable, as a full disk would, even for root.
func block(r *rig.Rig, folder string) {
	if err := os.RemoveAll(r.Path(folder)); err != nil {
		r.T.Fatal(err)
	}
	r.Write(folder, "")
}

func TestAPinHoldsWhenTheStateFolderIsFull(t *testing.T) {
	r, login := pinning(t)
	r.Setenv("XDG_RUNTIME_DIR", r.Dir)
	login().OK()
	block(r, "state/dials")
	login().OK()
	if err := r.Instance.ReplaceHostKeys(); err != nil {
		t.Fatal(err)
	}
	const lenient = "-oStrictHostKeyChecking=accept-new"
	refused(r, login(lenient))

	r.Setenv("XDG_RUNTIME_DIR", r.Path("state/dials"))
	if result := login(lenient).Run(); result.Code != 255 || !strings.Contains(result.Stderr, "cannot be checked") {
		t.Errorf("got %+v", result)
	}
}

func TestAKeyThatCannotBePinnedIsLeftToSSHOnlyIfSSHChecksIt(t *testing.T) {
	t.Parallel()
	for _, folder := range []string{"state/pins", "state"} {
		t.Run(folder, func(t *testing.T) {
			r, login := pinning(t)
			r.Instance.SetConsoleOutput("")
			block(r, folder)
			r.Setenv("XDG_RUNTIME_DIR", r.Path(folder))
			rig.Contains(t, login().Run().Stderr, "Host key verification failed")
			const acceptNew = "-oStrictHostKeyChecking=accept-new"
			for _, options := range [][]string{{"-oStrictHostKeyChecking=no"}, {acceptNew, "-oUserKnownHostsFile=/dev/null"}} {
				result := login(options...).Run()
				rig.Same(t, result.Code, 255)
				rig.Contains(t, result.Stderr, "ssh would accept any key")
			}
			rig.Same(t, login(acceptNew).Run().Code, 0)
			login().OK()
		})
	}
}

func TestAKeyThatIsNeitherCheckedNorPinnedIsRefused(t *testing.T) {
	r, login := pinning(t)
	block(r, "state")
	r.Setenv("XDG_RUNTIME_DIR", r.Dir)
	login().OK() // The console vouches for it.

	r.Deny("ec2:GetConsoleOutput")
	const problem = "can be neither checked nor pinned"
	r.Proxy("cp", r.SSHConfig, r.Login+":copy").Fails(problem, "SSM_PROXY_STATE_DIR")
	rig.Contains(t, r.Proxy("exec", r.Login, "--", "true").Run().Stderr, "not run", problem)
	rig.Contains(t, doctor(r, r.Login).Run().Stdout, problem)
}

func TestAnUnreadablePinIsNamed(t *testing.T) {
	r, login := pinning(t)
	r.Write("state/pins/"+r.Instance.ID()+".json/inside", "")
	refused(r, login(), "a file that you can read")
	r.Proxy("cp", r.SSHConfig, r.Login+":copy").Fails("a file that you can read")
}
