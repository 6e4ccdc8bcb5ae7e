package doctor

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/openssh"
	"github.com/ssm-proxy/ssm-proxy/internal/setup"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

const hintSetup = "Run `ssm-proxy setup`; or use `ssm-proxy ssh`, which needs no configuration."

var plainName = regexp.MustCompile(`^\w[\w.:=-]*$`)

// sshRoute is what ssh would do with the host that was typed.
type sshRoute struct {
	ssh      openssh.Installation
	host     string
	settings openssh.Settings
	command  proxyCommand
}

// A proxyCommand is a ProxyCommand that runs `connect`, taken apart.
type proxyCommand struct {
	environment []string // NAME=value
	words       []string // the program, then any wrapper's arguments, then ours
}

var assignment = regexp.MustCompile(`^\w+=`)

func parseProxyCommand(line string) (command proxyCommand, ours bool) {
	words := openssh.Words(strings.ReplaceAll(line, "%%", "%"))
	if len(words) == 3 && words[1] == "-c" {
		words = openssh.Words(words[2]) // as in sh -c "..."
	}
	for len(words) > 0 && (words[0] == "exec" || filepath.Base(words[0]) == "env" || assignment.MatchString(words[0])) {
		if assignment.MatchString(words[0]) {
			command.environment = append(command.environment, words[0])
		}
		words = words[1:]
	}
	command.words = words
	return command, slices.Index(words, "connect") > 0
}

// arguments returns those that are ours, as opposed to a wrapper's.
func (c proxyCommand) arguments() []string {
	connect := slices.Index(c.words, "connect")
	program := slices.IndexFunc(c.words[:connect], func(word string) bool {
		return strings.HasPrefix(filepath.Base(word), "ssm-proxy")
	})
	return c.words[max(program, 0)+1:]
}

// sshWay is what ssh would do, which the checks then do too.
type sshWay struct {
	options    cli.Options
	user, host string // user is empty until it is settled, unless it is stated
	port       int

	fallbackUser string // the one that ssh has if it is given no other
	choosesUser  bool   // whether ssh's configuration has our lines that find the machine's user

	route *sshRoute // nil if ssh would not get as far as ssm-proxy
	err   error     // why not
}

// followSSH asks ssh about the host as it was typed.
func followSSH(ctx context.Context, request Request) sshWay {
	way := sshWay{
		options: request.Options,
		user:    request.Destination.User,
		host:    request.Destination.Host,
		port:    target.SSHPort,
	}
	way.err = way.follow(ctx, request)
	return way
}

func (w *sshWay) follow(ctx context.Context, request Request) error {
	host := cmp.Or(w.host, "i-0123456789abcdef0")
	if !plainName.MatchString(host) {
		return skipped("ssh takes no such host name; `ssm-proxy ssh` does")
	}
	ssh, err := openssh.Find(ctx)
	if err != nil {
		return err
	}
	ssh.FindHome(ctx)
	typed := host
	if request.Destination.User != "" {
		typed = request.Destination.User + "@" + host
	}
	settings, err := ssh.Settings(ctx, request.SSHConfig, typed)
	if err != nil {
		return err
	}
	w.fallbackUser = settings.Get("user")
	line := openssh.CommandLine{Destination: typed}
	if request.SSHConfig != "" {
		line.Before = []string{"-F", request.SSHConfig}
	}
	stated, err := ssh.StatedSettings(ctx, line)
	if err != nil {
		return err
	}
	w.user = stated.Get("user")
	w.choosesUser = slices.ContainsFunc(openssh.Directives(ssh.ConfigText(ctx, request.SSHConfig)), openssh.IsChooseUser)
	if port, err := target.ParsePort(settings.Get("port")); err == nil {
		w.port = port
	}
	command, ours := parseProxyCommand(settings.Get("proxycommand"))
	if hostName := settings.Get("hostname"); ours || openssh.IsOurs(hostName) {
		w.host = hostName
	}
	if !ours {
		return notRouted(host, settings)
	}

	route := sshRoute{ssh: ssh, host: host, settings: settings, command: command}
	options, err := route.options(request)
	if err != nil {
		return err
	}
	w.options = options
	if err := cmp.Or(route.checkIdentity(options), route.checkControlPath()); err != nil {
		return err
	}
	w.route = &route
	return nil
}

func (d *examination) checkSSH(context.Context) (string, error) {
	route := d.way.route
	if route == nil {
		return "", d.way.err
	}
	finding := fmt.Sprintf("%s uses ssm-proxy for %s", route.ssh, route.host)
	if route.settings.Get("knownhostscommand") == "" {
		finding += ", without host-key pins"
	}
	return finding, nil
}

func notRouted(host string, settings openssh.Settings) error {
	err := &hint.Error{Problem: "ssh does not use ssm-proxy for " + host, Hint: hintSetup}
	switch {
	case !openssh.IsOurs(settings.Get("hostname")):
		err.Hint = fmt.Sprintf("For ssh, end a name in .ssm, as in %s.ssm; or use `ssm-proxy ssh`.", host)
	case settings.Get("proxycommand")+settings.Get("proxyjump") != "":
		err.Hint = "A ProxyCommand or ProxyJump of your own applies to it. Take that out, or run `ssm-proxy setup --refresh`."
	case !openssh.IsOurs(host):
		err.Hint = "Run `ssm-proxy setup --refresh`, which routes aliases that were added since."
	}
	return err
}

// options returns those that the ProxyCommand would run with, and takes on its environment.
func (r sshRoute) options(request Request) (cli.Options, error) {
	programs := []string{r.command.words[0]}
	if lookup := openssh.Words(r.settings.Get("knownhostscommand")); len(lookup) > 0 {
		programs = append(programs, lookup[0])
	}
	for _, program := range programs {
		_, asWritten := exec.LookPath(program)
		_, expanded := exec.LookPath(r.ssh.Expand(os.ExpandEnv(program)))
		if asWritten != nil && expanded != nil {
			return cli.Options{}, &hint.Error{
				Problem: fmt.Sprintf("ssh runs %s, which is not there", program),
				Hint:    cli.HintRefresh,
			}
		}
	}
	for _, setting := range r.command.environment {
		name, value, _ := strings.Cut(setting, "=")
		if err := os.Setenv(name, value); err != nil {
			return cli.Options{}, err
		}
	}
	options, err := request.OptionsWith(r.command.arguments())
	if err != nil {
		return cli.Options{}, &hint.Error{
			Problem: "the ProxyCommand cannot run: " + err.Error(),
			Hint:    "Correct it, or run `ssm-proxy setup`.",
		}
	}
	return options, nil
}

// checkControlPath is needed because the trial login must not leave a connection behind.
func (r sshRoute) checkControlPath() error {
	path := r.settings.Get("controlpath")
	if !r.settings.Reuses() || r.settings.Get("controlmaster") == "false" || strings.Contains(path, "%") {
		return nil
	}
	if !r.ssh.SocketFits(len(path)) {
		return &hint.Error{
			Problem: "the ControlPath is too long for a socket: " + path,
			Hint:    "Run `ssm-proxy setup --refresh`; if the path is your own, shorten it.",
		}
	}
	if _, err := os.Stat(filepath.Dir(path)); err != nil {
		return &hint.Error{Problem: "the ControlPath has no folder: " + err.Error(), Hint: "Make that folder."}
	}
	return nil
}

// checkUpkeep warns of what lets a login work today, and does harm later.
func (d *examination) checkUpkeep(ctx context.Context) (string, error) {
	if d.way.route == nil {
		return "", skipped("")
	}
	written := setup.Setup{SSH: d.way.route.ssh, Program: d.way.route.command.words[0]}
	if written.Locate(ctx, cmp.Or(d.SSHConfig, setup.DefaultConfig)) == nil && written.Outdated(ctx) {
		return "", warning{"the files that setup wrote are out of date", cli.HintRefresh}
	}
	if hazards := d.env.Options.Hazards(d.way.route.settings); len(hazards) > 0 {
		return "", warning{strings.Join(hazards, "; "), "Run `ssm-proxy setup`, or turn that off for these hosts."}
	}
	if count := d.way.route.keysBeforeOurs(d.env.Options); count >= openssh.MaxAuthTries {
		return "", warning{fmt.Sprintf("ssh offers %d keys before ours, which uses up sshd's tries", count), hintTooManyKeys}
	}
	return "nothing to mend", nil
}
