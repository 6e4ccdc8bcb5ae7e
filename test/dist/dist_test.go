// Package dist tests each way of installing, in scratch folders.
package dist

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/tools"
)

func TestMain(m *testing.M) { rig.Main(m) }

// run keeps the real home folder, which a rig's commands lack, for Go's caches.
func run(t *testing.T, dir, program string, arguments ...string) string {
	t.Helper()
	var stderr strings.Builder
	command := exec.Command(tools.Need(t, program), arguments...)
	command.Dir, command.Stderr = dir, &stderr
	command.Env = append(command.Environ(), "GOPROXY=off", "npm_config_registry=off", "MAKEFLAGS=", "DESTDIR=",
		"PATH="+os.Getenv("PATH")+":"+tools.Dir())
	output, err := command.Output()
	if err != nil {
		t.Fatalf("%q: %v\n%s%s", command.Args, err, output, &stderr)
	}
	return strings.TrimSpace(string(output))
}

// needClone skips a test that reads the history, which a downloaded archive lacks.
func needClone(t *testing.T) {
	t.Helper()
	tools.Need(t, "git")
	if !rig.Exists(rig.RepoPath(".git")) {
		tools.Lack(t, "this copy of the source is not a git clone")
	}
}

func describe(t *testing.T, repository string) string {
	return run(t, repository, "git", "describe", "--tags", "--always", "--dirty")
}

func only(t *testing.T, pattern string) string {
	t.Helper()
	matches, _ := filepath.Glob(pattern)
	if len(matches) != 1 {
		t.Fatalf("%s matches %q", pattern, matches)
	}
	return matches[0]
}

// checkInstalled follows the README with the programs under prefix.
func checkInstalled(r *rig.Rig, prefix, version string) {
	r.T.Helper()
	// ssh must not find the rig's own build.
	r.Setenv("PATH", strings.Replace(r.Getenv("PATH"), rig.BinDir(r.T), prefix+"/bin", 1))
	for _, name := range []string{"ssm-proxy", "ssm-gatewayd"} {
		rig.Same(r.T, r.Command(prefix+"/bin/"+name, "--version").OK(), name+" version "+version+"\n")
	}
	r.Write("config", r.Isolation())
	r.Write("known_hosts", "")
	r.Command(prefix+"/bin/ssm-proxy", "setup", "--ssh-config", r.SSHConfig).OK()
	rig.Contains(r.T, rig.ReadFile(r.T, r.Path("ssm-proxy/config")), prefix+"/bin/ssm-proxy")
	rig.Same(r.T, r.SSH(r.Login, "echo $((6 * 7))").OK(), "42\n")
}

func TestInstallFromAClone(t *testing.T) {
	t.Parallel()
	needClone(t)
	r := rig.New(t, sandbox.Options{})
	clone, prefix := t.TempDir(), t.TempDir()
	run(t, clone, "git", "clone", "file://"+rig.RepoPath("."), ".")
	// With these in place, the build needs no registry.
	must(t, os.CopyFS(filepath.Join(clone, tools.WebLibraries), os.DirFS(tools.NeedWebLibraries(t))))
	run(t, clone, "make", "install", "PREFIX="+prefix)
	checkInstalled(r, prefix, describe(t, clone))
}

func TestDist(t *testing.T) {
	t.Parallel()
	needClone(t)
	tools.Need(t, "nfpm")
	tools.Need(t, "dpkg-deb")
	tools.Need(t, "syft")
	tools.NeedWebLibraries(t)
	rig.BinDir(t) // fetches the modules, since run is offline
	repository, dist := rig.RepoPath("."), t.TempDir()
	rig.WriteFile(t, dist+"/ssm-proxy_0.0.0_all.deb", "an earlier build")
	version := describe(t, repository)
	run(t, repository, "make", "dist", "DIST="+dist, "PLATFORMS=linux/"+runtime.GOARCH, "SBOM=yes")
	deb := only(t, dist+"/ssm-proxy*.deb")
	rpm := only(t, dist+"/ssm-proxy*.rpm")
	archive := only(t, dist+"/*.tar.gz")
	bondDeb := only(t, dist+"/ssm-bondd*.deb")
	bondRPM := only(t, dist+"/ssm-bondd*.rpm")
	sbom := only(t, dist+"/ssm-proxy*.spdx.json")
	bondSBOM := only(t, dist+"/ssm-bondd*.spdx.json")

	t.Run("checksums", func(t *testing.T) {
		rig.Contains(t, run(t, dist, "sha256sum", "--strict", "-c", "checksums.txt"),
			filepath.Base(deb), filepath.Base(rpm), filepath.Base(archive), filepath.Base(bondDeb), filepath.Base(bondRPM),
			filepath.Base(sbom), filepath.Base(bondSBOM))
	})
	t.Run("formula", func(t *testing.T) {
		checkFormula(t, dist, "https://github.com/ssm-proxy/ssm-proxy", version, 1)
	})
	t.Run("ssm-bondd's SBOM", func(t *testing.T) {
		root := t.TempDir()
		run(t, root, "dpkg-deb", "-x", bondDeb, root)
		checkSBOM(t, bondSBOM, nil, root+"/usr/bin/ssm-bondd")
	})
	t.Run("ssm-bondd", func(t *testing.T) { checkBondPackage(t, bondDeb) })
	t.Run("ssm-bondd's examples", func(t *testing.T) { checkBondExamples(t, dist, bondDeb) })
	t.Run("ssm-bondd's rpm", func(t *testing.T) { checkRPM(t, bondRPM, bondDeb) })
	t.Run("rpm", func(t *testing.T) { checkRPM(t, rpm, deb) })

	t.Run("archive", func(t *testing.T) {
		dir := t.TempDir()
		run(t, dir, "tar", "-xf", archive)
		top := only(t, dir+"/*")
		checkManuals(t, top, "site-functions")
		checkDocuments(t, top)
		checkNotices(t, top, top+"/bin/ssm-proxy", top+"/bin/ssm-gatewayd")
		checkSBOM(t, sbom, []string{"@xterm/addon-fit", "@xterm/xterm", "asciinema-player", "solid-js"},
			top+"/bin/ssm-proxy", top+"/bin/ssm-gatewayd")
		checkInstalled(rig.New(t, sandbox.Options{}), top, version)
	})

	t.Run("deb", func(t *testing.T) {
		root, control := t.TempDir(), t.TempDir()
		run(t, root, "dpkg-deb", "-x", deb, root)
		run(t, root, "dpkg-deb", "-e", deb, control)
		rig.Same(t, run(t, root, "dpkg-deb", "-f", deb, "Version"), packageVersion(t, version))
		rig.Same(t, run(t, root, "dpkg-deb", "-f", deb, "Architecture"), runtime.GOARCH)
		run(t, root, "md5sum", "--strict", "-c", control+"/md5sums")

		// Above all, no session-manager-plugin.
		rig.Same(t, run(t, root, "ls", "usr/bin"), "ssm-gatewayd\nssm-proxy")
		// A link could enable the unit, and the gateway's user must be able to read its files.
		rig.Same(t, run(t, root, "find", ".", "-mindepth", "1",
			"(", "-type", "l", "-o", "!", "-perm", "-444", "-o", "-perm", "/022", ")"), "")
		rig.Same(t, run(t, control, "grep", ".", "conffiles"),
			"/etc/logrotate.d/ssm-gatewayd\n/etc/ssm-gatewayd/gateway.yaml")
		for installed, source := range map[string]string{
			root + "/etc/ssm-gatewayd/gateway.yaml":               "examples/gateway.yaml",
			root + "/usr/lib/systemd/system/ssm-gatewayd.service": "deploy/systemd/ssm-gatewayd.service",
			root + "/usr/lib/sysusers.d/ssm-gatewayd.conf":        "deploy/systemd/ssm-gatewayd.sysusers",
			root + "/etc/logrotate.d/ssm-gatewayd":                "deploy/systemd/ssm-gatewayd.logrotate",
			control + "/postinst":                                 "deploy/packages/postinstall.sh",
			control + "/prerm":                                    "deploy/packages/preremove.sh",
			control + "/postrm":                                   "deploy/packages/postremove.sh",
		} {
			rig.Same(t, rig.ReadFile(t, installed), rig.ReadFile(t, rig.RepoPath(source)))
		}
		run(t, root, "gzip", "-dr", "usr/share/man")
		checkManuals(t, root+"/usr", "vendor-completions")
		checkDocuments(t, root+"/usr/share/doc/ssm-proxy")
		checkNotices(t, root+"/usr/share/doc/ssm-proxy", root+"/usr/bin/ssm-proxy", root+"/usr/bin/ssm-gatewayd")
		checkInstalled(rig.New(t, sandbox.Options{}), root+"/usr", version)
	})
}

func checkManuals(t *testing.T, prefix, zshFolder string) {
	t.Helper()
	read := func(name string) string { return rig.ReadFile(t, prefix+"/share/"+name) }
	rig.Contains(t, read("man/man1/ssm-proxy-setup.1"), `*\&.SUFFIX\&.ssm`, `.B \-\-undo`, `.B \-\-profile profile`)
	rig.Contains(t, read("man/man1/ssm-gatewayd-serve.1"), `.B \-\-config file`)
	for _, name := range []string{"ssm-proxy", "ssm-gatewayd"} {
		for shell, file := range map[string]string{
			"bash": "bash-completion/completions/" + name,
			"zsh":  "zsh/" + zshFolder + "/_" + name,
			"fish": "fish/vendor_completions.d/" + name + ".fish",
		} {
			rig.Same(t, strings.TrimSpace(read(file)), run(t, prefix, "env", "bin/"+name, "completion", shell))
		}
		if strings.Contains(rig.ReadFile(t, prefix+"/bin/"+name), "internal/manual") {
			t.Errorf("%s carries the generator of man pages", name)
		}
	}
}

func checkDocuments(t *testing.T, dir string) {
	t.Helper()
	for _, name := range []string{"README.md", "docs/start.md", "examples/ssh_config", "deploy/iam/user.json"} {
		if _, err := os.Stat(filepath.Join(dir, name)); err != nil {
			t.Error(err)
		}
	}
}
