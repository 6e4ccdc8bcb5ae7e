//go:build linux

package windows

import (
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/client/openssh"
	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/tools"
	"github.com/ssm-proxy/ssm-proxy/test/windows/bridge"
)

// A flavour is one of the two builds of OpenSSH that people have on Windows.
type flavour string

const (
	// windowsSSH comes with Windows. It takes C:/… for an absolute path, and starts programs with no shell.
	windowsSSH flavour = "Windows's ssh"
	// gitSSH comes with Git Bash. It takes only /… for an absolute path, and is not the parent of what it starts.
	gitSSH flavour = "Git's ssh"
)

var flavours = []flavour{windowsSSH, gitSSH}

// realSSH runs Linux's ssh for the stand-in ssh.exe, with only the differences of a flavour.
type realSSH struct {
	flavour     flavour
	wine        *wine
	program     string
	environment []string
}

// useSSH makes ssh.exe behave as a flavour from now on.
func (l *laptop) useSSH(chosen flavour) {
	ssh := realSSH{flavour: chosen, wine: l.wine, program: tools.Need(l.t, "ssh"), environment: l.sshEnvironment(chosen)}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(l.t, err)
	l.t.Cleanup(func() { _ = listener.Close() })
	secret := rand.Text()
	l.Setenv(bridge.ServerVariable, listener.Addr().String())
	l.Setenv(bridge.SecretVariable, secret)
	ssh.environment = append(ssh.environment, bridge.SecretVariable+"="+secret)
	go bridge.Serve(listener, secret, ssh.run)
}

// sshEnvironment makes the profile ssh's home.
func (l *laptop) sshEnvironment(chosen flavour) []string {
	dir := l.t.TempDir()
	library := filepath.Join(l.wine.root, "nss.so") // LD_PRELOAD cannot hold a space.
	copyFile(l.t, tools.Need(l.t, "libnss_wrapper.so"), library)
	rig.WriteFile(l.t, dir+"/passwd", fmt.Sprintf("ann:x:%d:%d::%s:/bin/sh\n", os.Getuid(), os.Getgid(), l.home("")))
	rig.WriteFile(l.t, dir+"/group", fmt.Sprintf("ann:x:%d:\n", os.Getgid()))
	environment := []string{
		"PATH=" + os.Getenv("PATH"),
		"LD_PRELOAD=" + library,
		"NSS_WRAPPER_PASSWD=" + dir + "/passwd",
		"NSS_WRAPPER_GROUP=" + dir + "/group",
	}
	if chosen == gitSSH {
		return append(environment, "HOME="+l.home(""), "SHELL=/bin/sh")
	}
	// ssh looks for a relative Include in $HOME/.ssh, so a link named C: there makes C:/… absolute.
	must(l.t, os.Mkdir(dir+"/.ssh", 0o700))
	must(l.t, os.Symlink(l.wine.path("C:/"), dir+"/.ssh/C:"))
	must(l.t, os.Symlink(l.home(".ssh/ssm-proxy"), dir+"/.ssh/ssm-proxy"))
	return append(environment, "HOME="+dir, "SHELL="+filepath.Join(l.wine.built, "standin"))
}

func (s realSSH) run(call bridge.Call, streams bridge.Streams) int {
	var arguments []string
	for _, argument := range call.Arguments {
		arguments = append(arguments, s.wine.path(argument))
	}
	if slices.Contains(arguments, "-V") || slices.Contains(arguments, "-G") {
		return s.answer(arguments, streams)
	}
	overrides, err := s.overrides(arguments)
	if err != nil {
		_, _ = fmt.Fprintln(streams.Err, err)
		return 255
	}
	command := s.command(append(overrides, arguments...))
	command.Env = append(command.Env, bridge.ServerVariable+"="+call.Back)
	command.Stdout = streams.Out
	command.Stderr = streams.Err
	// With a plain reader for its input, Run would wait for the end of that.
	input, _ := command.StdinPipe()
	go func() {
		_, _ = io.Copy(input, streams.In)
		_ = input.Close()
	}()
	_ = command.Run()
	return command.ProcessState.ExitCode()
}

func (s realSSH) command(arguments []string) *exec.Cmd {
	command := exec.Command(s.program, arguments...)
	command.Env = slices.Clone(s.environment)
	command.Dir = s.wine.root
	return command
}

// answer passes on ssh's version or settings, in the flavour's own words.
func (s realSSH) answer(arguments []string, streams bridge.Streams) int {
	var output, complaint strings.Builder
	command := s.command(arguments)
	command.Stdout = &output
	command.Stderr = &complaint
	_ = command.Run()
	words := strings.NewReplacer()
	if s.flavour == windowsSSH {
		words = strings.NewReplacer(
			"OpenSSH_", "OpenSSH_for_Windows_",
			s.wine.path(profile), profile,
			"\n", "\r\n",
		)
	}
	_, _ = words.WriteString(streams.Out, output.String())
	_, _ = words.WriteString(streams.Err, complaint.String())
	return command.ProcessState.ExitCode()
}

// overrides are the options that send ssh's two commands back to ssh.exe.
func (s realSSH) overrides(arguments []string) ([]string, error) {
	output, _ := s.command(append([]string{"-G"}, arguments...)).Output()
	setting := func(name string) string {
		_, rest, _ := strings.Cut(string(output), "\n"+name+" ")
		value, _, _ := strings.Cut(rest, "\n")
		return value
	}
	standin := filepath.Join(s.wine.built, "standin")
	var stub string
	var overrides []string
	if s.flavour == gitSSH {
		stub = "ssh.exe --stub"
		if proxy := setting("proxycommand"); proxy != "" {
			overrides = []string{"-o", fmt.Sprintf("ProxyCommand=%s --proxy %s %s", standin, stub, proxy)}
		}
	}
	lookup := openssh.Words(setting("knownhostscommand"))
	if len(lookup) == 0 {
		return overrides, nil
	}
	program, err := s.findProgram(lookup[0])
	if err != nil {
		return nil, err
	}
	command := fmt.Sprintf(`%s --lookup %s "%s" %s`, standin, stub, program, strings.Join(lookup[1:], " "))
	return append(overrides, "-o", "KnownHostsCommand="+command), nil
}

var onDriveC = regexp.MustCompile(`^/c/`)

// findProgram applies the flavour's rule for the program of a KnownHostsCommand, and returns its Windows path.
func (s realSSH) findProgram(path string) (string, error) {
	if s.flavour == gitSSH {
		if !strings.HasPrefix(path, "/") {
			return "", fmt.Errorf("KnownHostsCommand path is not absolute: %s", path)
		}
		path = onDriveC.ReplaceAllString(strings.TrimPrefix(path, s.wine.root), "C:/")
	}
	if !strings.HasPrefix(path, "C:/") || !rig.Exists(s.wine.path(path)) {
		return "", fmt.Errorf("could not stat KnownHostsCommand %s", path)
	}
	return path, nil
}
