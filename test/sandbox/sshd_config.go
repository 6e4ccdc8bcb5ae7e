package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/test/sandbox/tools"
)

const (
	// nssWrapper gives sshd a password database of our own making.
	nssWrapper = "libnss_wrapper.so"
	systemPath = "/usr/local/bin:/usr/bin:/bin"
)

// linkNSSWrapper returns a path of the library that LD_PRELOAD can hold. The checkout's own may have a space in it.
func linkNSSWrapper(scratch string) (string, error) {
	library, err := tools.Find(nssWrapper)
	if err != nil {
		return "", err
	}
	link := filepath.Join(scratch, nssWrapper)
	return link, os.Symlink(library, link)
}

// writeFiles lays out the instance's folders and its password database.
func (i *Instance) writeFiles() error {
	dirs := []string{filepath.Join(i.dir, "agent"), filepath.Join(i.dir, "bin"), filepath.Join(i.dir, "tmp")}
	if i.spec.Platform == Windows {
		dirs = append(dirs, filepath.Dir(administratorsKeysIn(i.dir)))
	}
	files := map[string]string{
		"pushed-keys": i.keysCommand(),
		"group":       fmt.Sprintf("sandbox:x:%d:\n", os.Getgid()),
	}
	for _, user := range i.spec.Users {
		dirs = append(dirs, filepath.Join(homeIn(i.dir, user), ".ssh"))
		entry := fmt.Sprintf("%s:*:%d:%d::%s:/bin/sh\n", user, os.Getuid(), os.Getgid(), homeIn(i.dir, user))
		files["passwd"] += entry
		// The users share a uid, so each login is shown only its own name.
		files["passwd-"+user] = entry
	}
	files["passwd"] += "sshd:*:65534:65534::/run/sshd:/bin/false\n"
	var errs []error
	for _, dir := range dirs {
		errs = append(errs, os.MkdirAll(dir, 0o700))
	}
	for name, text := range files {
		errs = append(errs, os.WriteFile(filepath.Join(i.dir, name), []byte(text), 0o600))
	}
	if keys := i.spec.AuthorizedKeys; len(keys) > 0 {
		errs = append(errs, os.WriteFile(i.keysFile(i.spec.Users[0]), []byte(strings.Join(keys, "\n")+"\n"), 0o600))
	}
	return errors.Join(errs...)
}

func (i *Instance) keysFile(user string) string {
	if i.spec.Platform == Windows && user == Administrator {
		return administratorsKeysIn(i.dir)
	}
	return filepath.Join(homeIn(i.dir, user), ".ssh", "authorized_keys")
}

func (d *sshd) config(tool openSSH, logins logins) string {
	i := d.instance
	// For each setting, sshd takes the first value.
	lines := slices.Concat(i.spec.SSHDConfig, tool.settings, []string{
		"MaxStartups " + cmp.Or(i.spec.MaxStartups, "1000"),
		"UsePAM no",
		"PasswordAuthentication no",
		"KbdInteractiveAuthentication no",
		"PermitRootLogin prohibit-password",
		"StrictModes no", // The temporary folder's parent is writable by all.
		"PrintMotd no",
		"PrintLastLog no",
		"Subsystem sftp internal-sftp",
		"AuthorizedKeysFile .ssh/authorized_keys",
		"AuthorizedKeysCommand /bin/sh " + quote(filepath.Join(i.dir, "pushed-keys")) +
			" " + quote(filepath.Join(i.dir, "keys-%u")),
		"AuthorizedKeysCommandUser " + i.spec.Users[0],
	})
	for _, key := range d.hostKeys {
		lines = append(lines, "HostKey "+quote(i.hostKeyFile(key.public)))
	}
	return strings.Join(append(lines, logins.settings...), "\n") + "\n"
}

func (i *Instance) logins() (logins, error) {
	if i.sandbox.opts.RealUser {
		return i.realUserLogins()
	}
	library, err := i.sandbox.nssWrapper()
	if err != nil {
		return logins{}, err
	}
	var settings []string
	for _, user := range i.spec.Users {
		env := append(i.nssEnv(library, "passwd-"+user), "PATH="+loginPath())
		settings = append(settings, "Match User "+user, setEnv(env...))
		if i.spec.Platform == Windows && user == Administrator {
			settings = append(settings, "AuthorizedKeysFile "+quote(i.AdministratorsKeys()))
		}
	}
	// With a file of hosts, nss_wrapper keeps sshd from asking the system's resolver for any other.
	hosts, lines := filepath.Join(i.dir, "hosts"), ""
	for _, name := range append([]string{"localhost"}, i.spec.HostNames...) {
		lines += "127.0.0.1 " + name + "\n"
	}
	env := append(i.nssEnv(library, "passwd"), "NSS_WRAPPER_HOSTS="+hosts)
	return logins{env: env, settings: settings}, os.WriteFile(hosts, []byte(lines), 0o600)
}

func loginPath() string { return tools.Server.Before(tools.Dir() + ":" + systemPath) }

// setEnv returns the line of sshd_config that gives a login some NAME=value settings.
func setEnv(env ...string) string {
	line := "SetEnv"
	for _, setting := range env {
		line += " " + quote(setting)
	}
	return line
}

func (i *Instance) nssEnv(library, passwd string) []string {
	return []string{
		"LD_PRELOAD=" + library,
		"NSS_WRAPPER_PASSWD=" + filepath.Join(i.dir, passwd),
		"NSS_WRAPPER_GROUP=" + filepath.Join(i.dir, "group"),
	}
}

// quote makes s one word for sshd_config.
func quote(s string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(s) + `"`
}
