//go:build linux

package sshkeys

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/tools"
)

// host is where a delivery script really runs. Under root its user has another uid.
type host struct {
	t    *testing.T
	dir  string
	user string
	uid  int
	keys string // the file that the script edits
	env  []string
	run  func(ssh.PublicKey) *exec.Cmd

	prelude string // PowerShell to run first
}

func newHost(t *testing.T, sshdVersion string) *host {
	dir, err := os.MkdirTemp("", "host")
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	must(t, os.Chmod(dir, 0o755))
	env := []string{"PATH=" + dir + ":" + os.Getenv("PATH"), "HOME=" + dir}
	h := &host{t: t, dir: dir, user: `o'd{{x}}$(id)`, uid: os.Getuid(), env: env}
	h.program("sshd", "echo 'unknown option -- V' >&2; echo '"+sshdVersion+", OpenSSL' >&2; exit 1")
	return h
}

func (h *host) program(name, body string) {
	const write = `printf '#!/bin/sh\n%s\n' "$1" >"$0" && chmod 755 "$0"`
	must(h.t, exec.Command("sh", "-c", write, filepath.Join(h.dir, name), body).Run())
}

func linuxHost(t *testing.T, sshdVersion string) *host {
	h := newHost(t, "OpenSSH_"+sshdVersion)
	gid := os.Getgid()
	if h.uid == 0 {
		h.uid = 54321
		gid = 54321
	}
	home := filepath.Join(h.dir, "my home")
	h.keys = filepath.Join(home, ".ssh", "authorized_keys")
	must(t, os.Mkdir(home, 0o755))
	must(t, os.Chown(home, h.uid, gid))
	// A copy of the library, which the other uid can read wherever the checkout is.
	for name, content := range map[string]string{
		"passwd": fmt.Sprintf("%s:x:%d:%d::%s:/bin/false\n", h.user, h.uid, gid, home),
		"group":  fmt.Sprintf("staff:x:%d:\n", gid),
		"nss.so": rig.ReadFile(t, tools.Need(t, "libnss_wrapper.so")),
	} {
		must(t, os.WriteFile(filepath.Join(h.dir, name), []byte(content), 0o644))
	}
	h.env = append(h.env, "LD_PRELOAD="+h.dir+"/nss.so",
		"NSS_WRAPPER_PASSWD="+h.dir+"/passwd", "NSS_WRAPPER_GROUP="+h.dir+"/group")
	dash := tools.Need(t, "dash")
	h.run = func(key ssh.PublicKey) *exec.Cmd { return exec.Command(dash, "-c", shellCommand(h.user, key)) }
	return h
}

// windowsHost has PowerShell, and stand-ins for what only Windows has.
func windowsHost(t *testing.T, sshdVersion string) *host {
	h := newHost(t, "OpenSSH_for_Windows_"+sshdVersion)
	h.user = "Administrator"
	h.keys = filepath.Join(h.dir, "ssh", "administrators_authorized_keys")
	h.env = append(h.env, "ProgramData="+h.dir, "SDDL=O:BAG:SYD:PAI(A;;FA;;;SY)(A;;FA;;;BA)",
		"POWERSHELL_TELEMETRY_OPTOUT=1", "POWERSHELL_UPDATECHECK=Off", "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1")
	h.program("icacls", `echo "$@" >>`+h.dir+"/acl")
	pwsh, err := filepath.EvalSymlinks(tools.Need(t, "pwsh"))
	must(t, err)
	h.run = func(key ssh.PublicKey) *exec.Cmd {
		script, err := os.CreateTemp(h.dir, "*.ps1")
		must(t, err)
		const life = "$KeyLife = 90"
		command := strings.Replace(powerShellCommand(h.user, key), life, life+"; if ($env:LIFE) { $KeyLife = 0 }", 1)
		// An alias outranks the script's own function.
		_, err = script.WriteString(`function Fake-Sid($Name) {
  [IO.File]::WriteAllText("$env:ProgramData/asked", $Name)
  'S-1-5-21-7'
}
Set-Alias Get-AccountSid Fake-Sid
function Get-LocalGroupMember { [pscustomobject]@{SID = $env:ADMIN_SID} }
function Get-CimInstance { [pscustomobject]@{SID = 'S-1-5-21-7'; LocalPath = "$env:ProgramData/profile"} }
function Get-Acl { [pscustomobject]@{Sddl = $env:SDDL} }
function Start-Process($Path, $ArgumentList) { & $Path @ArgumentList }
` + h.prelude + command)
		must(t, errors.Join(err, script.Close()))
		return exec.Command(pwsh, "-NoProfile", "-NonInteractive", "-File", script.Name())
	}
	return h
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (h *host) try(key ssh.PublicKey) (string, error) {
	command := h.run(key)
	command.Env = h.env
	output, err := command.CombinedOutput()
	return string(output), err
}

func (h *host) deliver() string {
	key := newKey(h.t)
	if output, err := h.try(key); err != nil {
		h.t.Errorf("%v: %s", err, output)
	}
	return keyLine(key)
}

func (h *host) prepare(content string, mode os.FileMode) {
	rig.WriteFile(h.t, h.keys, content)
	must(h.t, errors.Join(os.Chmod(h.keys, mode), os.Chown(h.keys, h.uid, -1), os.Chown(filepath.Dir(h.keys), h.uid, -1)))
}

var platforms = map[string]func(*testing.T, string) *host{"sh": linuxHost, "PowerShell": windowsHost}

func onEachPlatform(t *testing.T, sshdVersion string, test func(*testing.T, *host)) {
	for name, newHost := range platforms {
		t.Run(name+" "+sshdVersion, func(t *testing.T) { test(t, newHost(t, sshdVersion)) })
	}
}

func TestOtherLinesStayAndExpiredOnesOfOursGo(t *testing.T) {
	onEachPlatform(t, "9.5p1", func(t *testing.T, h *host) {
		const theirs = "# caf\xe9\r\n\nssh-rsa AAAA ssm-proxy-expires=1 said someone\n"
		const live, last = "ssh-ed25519 BBBB ssm-proxy-expires=9999999999\n", "ssh-rsa CCCC no final newline"
		h.prepare(theirs+"ssh-ed25519 OLD ssm-proxy-expires=1000\n"+live+last, 0o640)
		key := h.deliver()
		added, kept := strings.CutPrefix(rig.ReadFile(t, h.keys), theirs+live+last)
		line := `^\r?\nexpiry-time="\d{14}Z" ` + regexp.QuoteMeta(key) + ` ssm-proxy-expires=\d+\r?\n$`
		if !kept || !regexp.MustCompile(line).MatchString(added) {
			t.Errorf("got %q", added)
		}
	})
}

func TestTheLineExpiresOnTimeInAnyZone(t *testing.T) {
	for version, zone := range map[string]*time.Location{"9.1p1": time.UTC, "8.9p1": time.FixedZone("", 9*3600)} {
		h := linuxHost(t, version)
		h.program("sleep", "exit 1")
		h.program("setsid", "true")
		h.env = append(h.env, "TZ=JST-9")
		before := time.Now().Truncate(time.Second)
		h.deliver()
		match := regexp.MustCompile(`"(\d{14})(Z?)".*=(\d+)`).FindStringSubmatch(rig.ReadFile(t, h.keys))
		expires, err := time.ParseInLocation("20060102150405", match[1], zone)
		if life := expires.Add(-lineLifeSeconds * time.Second); err != nil || life.Before(before) || life.After(time.Now()) ||
			match[3] != strconv.FormatInt(expires.Unix(), 10) || (match[2] == "Z") != (zone == time.UTC) {
			t.Errorf("sshd %s: %q", version, match)
		}
	}
}

func TestAnOldSshdHasTheLineRemoved(t *testing.T) {
	t.Run("sh", func(t *testing.T) {
		h := linuxHost(t, "7.4p1")
		// Time passes when the test says so.
		date, _ := exec.LookPath("date")
		h.program("sleep", "until [ -e "+h.dir+"/later ] || [ ! -d "+h.dir+" ]; do /bin/sleep 0.01; done")
		h.program("date", "if [ -e "+h.dir+"/later ]; then echo 9999999999; else "+date+` "$@"; fi`)
		h.prepare("theirs\n", 0o600)
		if key := h.deliver(); !strings.HasPrefix(rig.ReadFile(t, h.keys), "theirs\n"+key) {
			t.Errorf("got %q", rig.ReadFile(t, h.keys))
		}
		h.program("later", "")
		rig.Await(t, "the removal", func() bool { return rig.ReadFile(t, h.keys) == "theirs\n" })
	})
	t.Run("sh, at a shutdown", func(t *testing.T) {
		h := linuxHost(t, "7.4p1")
		h.program("sleep", "kill -TERM $PPID $$")
		h.prepare("theirs\n", 0o600)
		h.deliver()
		rig.Await(t, "the removal", func() bool { return rig.ReadFile(t, h.keys) == "theirs\n" })
	})
	t.Run("PowerShell", func(t *testing.T) {
		h := windowsHost(t, "7.6p1")
		h.env = append(h.env, "LIFE=0")
		h.prepare("theirs\n", 0o600)
		h.deliver()
		rig.Same(t, rig.ReadFile(t, h.keys), "theirs\n")
		if edits := strings.Count(rig.ReadFile(t, h.dir+"/acl"), ".ssm-proxy."); edits != 2 {
			t.Errorf("%d edits", edits)
		}
	})
}

func TestDeliveriesAtOnceLoseNone(t *testing.T) {
	onEachPlatform(t, "9.5p1", func(t *testing.T, h *host) {
		keys := make([]string, 30)
		if h.user == "Administrator" {
			keys = keys[:8] // each PowerShell takes a second of CPU to start
		}
		var deliveries sync.WaitGroup
		for i := range keys {
			deliveries.Go(func() { keys[i] = h.deliver() })
		}
		deliveries.Wait()
		rig.Contains(t, rig.ReadFile(t, h.keys), keys...)
	})
}

func TestOwnerAndModeStay(t *testing.T) {
	for _, mode := range []os.FileMode{0, 0o400, 0o644} {
		h := linuxHost(t, "9.2p1")
		if mode != 0 {
			h.prepare("theirs\n", mode)
		}
		h.deliver()
		info, err := os.Stat(h.keys)
		must(t, err)
		if info.Mode() != cmp.Or(mode, 0o600) || int(info.Sys().(*syscall.Stat_t).Uid) != h.uid {
			t.Errorf("mode %v became %v, owned by %d", mode, info.Mode(), info.Sys().(*syscall.Stat_t).Uid)
		}
	}
}

func TestLinksAreNotFollowed(t *testing.T) {
	onEachPlatform(t, "9.5p1", func(t *testing.T, h *host) {
		victim := filepath.Join(h.dir, "protected", "authorized_keys")
		rig.WriteFile(t, victim, "untouched")
		links := map[string]string{h.keys: victim, filepath.Dir(h.keys) + "/.ssm-proxy.lock": victim}
		if os.Getuid() == 0 { // otherwise the folder is the user's own to edit
			links[filepath.Dir(h.keys)] = filepath.Dir(victim)
		}
		for link, target := range links {
			h.prepare("", 0o600)
			must(t, errors.Join(os.RemoveAll(link), os.Symlink(target, link)))
			if output, err := h.try(newKey(t)); err == nil || output == "" {
				t.Errorf("%s: %v, %q", link, err, output)
			}
			rig.Same(t, rig.ReadFile(t, victim), "untouched")
			must(t, os.Remove(link))
		}
	})
}

func TestALinkMadeWhileWindowsWaitsForTheLockIsNotFollowed(t *testing.T) {
	h := windowsHost(t, "9.5p1")
	h.prepare("", 0o600)
	victim := filepath.Join(h.dir, "secret")
	rig.WriteFile(t, victim, "secret")
	lock := flock.New(filepath.Dir(h.keys) + "/.ssm-proxy.lock")
	must(t, lock.Lock())
	defer func() { _ = lock.Close() }()

	// The script's first pause is the user's chance.
	h.prelude = `function Start-Sleep {
		$keys = "$env:ProgramData/ssh/administrators_authorized_keys"
		rm $keys "$env:ProgramData/ssh/.ssm-proxy.lock"
		ln -s "$env:ProgramData/secret" $keys
	}
`
	output, _ := h.try(newKey(t))
	rig.Contains(t, output, "is a link")
	rig.Same(t, rig.ReadFile(t, h.keys), "secret")
}

func TestAnUnknownUserIsNamed(t *testing.T) {
	h := linuxHost(t, "9.2p1")
	for _, h.user = range []string{"$(touch " + h.dir + "/pwned)", strconv.Itoa(h.uid), "-s"} {
		if output, err := h.try(newKey(t)); err == nil || output != "there is no user "+h.user+"\n" {
			t.Errorf("%v: %s", err, output)
		}
	}
	rig.Lacks(t, shellCommand("{{ssm:x}}", newKey(t))+powerShellCommand("{{ssm:x}}", newKey(t)), "{{")
}

func TestWindowsFilesAndACLs(t *testing.T) {
	h := windowsHost(t, "9.5p1")
	const old = "\xef\xbb\xbfold\r\n" // Without its byte-order mark, sshd would read this line.
	h.prepare(old, 0o600)
	h.user = `corp\it's "$(x)" é`
	plain := h.env

	h.env = append(plain[:len(plain):len(plain)], "ADMIN_SID=S-1-5-21-7")
	h.deliver()
	if content := rig.ReadFile(t, h.keys); !strings.HasPrefix(content, old+"expiry-time") {
		t.Errorf("got %q", content)
	}
	rig.Same(t, rig.ReadFile(t, h.dir+"/asked"), h.user)
	rig.Contains(t, rig.ReadFile(t, h.dir+"/acl"), " /inheritance:r /grant:r *S-1-5-18:F *S-1-5-32-544:F\n")
	rig.Lacks(t, rig.ReadFile(t, h.dir+"/acl"), h.keys)

	h.env = plain
	key := h.deliver()
	rig.Contains(t, rig.ReadFile(t, h.dir+"/profile/.ssh/authorized_keys"), key)
	rig.Contains(t, rig.ReadFile(t, h.dir+"/acl"), "*S-1-5-21-7:F")
	rig.Lacks(t, rig.ReadFile(t, h.keys), key)
}

func TestAFileThatWindowsIgnoresIsRefusedWithItsFix(t *testing.T) {
	const private, fixACL = "(A;;FA;;;SY)(A;;FA;;;BA)", "/grant:r *S-1-5-18:F *S-1-5-32-544:F"
	for _, test := range []struct{ content, sddl, fix string }{
		{"\xff\xfeo\x00l\x00d\x00", "O:BAG:SYD:P" + private, "save it as UTF-8"},
		{"old\n", "O:BAG:SYD:AI" + private + "(A;ID;FA;;;AU)", fixACL},
		{"old\n", "O:S-1-5-21-9G:SYD:P" + private, fixACL},
	} {
		h := windowsHost(t, "9.5p1")
		h.env = append(h.env, "SDDL="+test.sddl)
		h.prepare(test.content, 0o600)
		output, err := h.try(newKey(t))
		if err == nil {
			t.Errorf("%+v was accepted", test)
		}
		rig.Contains(t, output, h.keys, test.fix)
		rig.Same(t, rig.ReadFile(t, h.keys), test.content)
	}
}
