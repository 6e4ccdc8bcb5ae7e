package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/client/openssh"
	"github.com/ssm-proxy/ssm-proxy/internal/client/settings"
	"github.com/ssm-proxy/ssm-proxy/internal/client/setup"
	"github.com/ssm-proxy/ssm-proxy/internal/client/sshuser"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

const hintSetup = "Run `ssm-proxy setup`; or use `ssm-proxy ssh`, which needs no configuration."

// sshRoute is what ssh would do with the host that was typed.
type sshRoute struct {
	ssh      openssh.Installation
	host     string
	settings openssh.Settings
	command  openssh.ProxyCommand
}

// A connectionPlan is how the examined command would connect. The checks connect in the same way.
type connectionPlan struct {
	settings.Settings
	user string // empty until checkUser, unless it is stated
	port int

	fallbackUser string // the one that ssh has if it is given no other
	isUserStated bool
	choosesUser  bool // whether ssh's configuration has our lines that find the machine's user

	route *sshRoute // nil if ssh would not get as far as ssm-proxy
	err   error     // why not
}

// planFromSSH asks ssh about the host as it was typed. Where ssh would not get as far as ssm-proxy, the checks
// go the way that it would after setup.
func planFromSSH(ctx context.Context, request Request) (connectionPlan, error) {
	way := connectionPlan{port: target.SSHPort}
	host, routeErr := way.follow(ctx, request)
	if way.route == nil && request.SSHConfig == "" {
		host, routeErr = followOtherConfigs(ctx, request, host, routeErr)
	}

	in, err := request.Sources.Input(settings.AsSSH, request.Destination)
	if err != nil {
		return way, err
	}
	if in.SSH = host; host != nil && in.Destination.Host == "" {
		in.Destination.Host = sampleID
	}
	way.Settings, err = settings.Resolve(in)
	if errors.Is(err, settings.ErrProxyCommand) {
		in.SSH, routeErr = nil, err
		way.Settings, err = settings.Resolve(in)
	}
	if err != nil {
		return way, err
	}
	way.user = cmp.Or(way.User, way.user)
	way.isUserStated = way.user != ""
	if way.err = routeErr; way.err == nil {
		way.err = cmp.Or(way.route.checkOptions(way.Options), way.route.checkIdentity(way.Options),
			way.route.checkControlPath())
	}
	if way.err != nil {
		way.route = nil
	}
	return way, nil
}

// followOtherConfigs is for a host that ssh's own configuration does not route. Our commands also take their aliases
// from the files that `setup --ssh-config` has edited, so the checks must not go to a namesake.
func followOtherConfigs(
	ctx context.Context, request Request, host *settings.SSHHost, routeErr error,
) (*settings.SSHHost, error) {
	for _, request.SSHConfig = range setup.OtherConfigs(statedir.Default()) {
		var other connectionPlan
		if said, _ := other.follow(ctx, request); other.route != nil {
			return said, &hint.Error{
				Problem: fmt.Sprintf("ssh uses ssm-proxy for %s only with -F %s", other.route.host, request.SSHConfig),
				Hint:    "To check that file, add --ssh-config. For ssh's own, run `ssm-proxy setup`.",
			}
		}
	}
	return host, routeErr
}

// sampleID stands for every host where none is given.
const sampleID = "i-0123456789abcdef0"

// follow returns what ssh says of the host, if it can be asked, and why it would not use ssm-proxy.
func (w *connectionPlan) follow(ctx context.Context, request Request) (*settings.SSHHost, error) {
	host := cmp.Or(request.Destination.Host, sampleID)
	if !openssh.IsHostName(host) {
		return nil, skipped("ssh takes no such host name; `ssm-proxy ssh` does")
	}
	ssh, err := openssh.Find(ctx)
	if err != nil {
		return nil, err
	}
	ssh.FindHome(ctx)
	typed := host
	if request.Destination.User != "" {
		typed = request.Destination.User + "@" + host
	}
	configured, err := ssh.Settings(ctx, request.SSHConfig, typed)
	if err != nil {
		return nil, err
	}

	w.fallbackUser = configured.Get("user")
	stated, err := ssh.StatedSettings(ctx, openssh.CommandLineFor(request.SSHConfig, typed))
	if err != nil {
		return nil, err
	}
	said := settings.HostOf(stated)
	w.user, w.port = said.User, cmp.Or(said.Port, target.SSHPort)
	directives, err := ssh.ConfigDirectives(ctx, request.SSHConfig)
	if err != nil {
		return nil, err
	}
	w.choosesUser = slices.ContainsFunc(directives, sshuser.IsFirstStep)

	command, ours := openssh.ParseProxyCommand(said.ProxyCommand, openssh.Tokens{})
	if !ours {
		return &said, notRouted(host, configured)
	}
	w.route = &sshRoute{ssh: ssh, host: host, settings: configured, command: command}
	return &said, w.route.adopt()
}

func (d *examination) checkSSH(context.Context) (string, error) {
	route := d.conn.route
	if route == nil {
		return "", d.conn.err
	}
	finding := fmt.Sprintf("%s uses ssm-proxy for %s", route.ssh, route.host)
	if route.settings.Get("knownhostscommand") == "" {
		finding += ", without host-key pins"
	}
	return finding, nil
}

func notRouted(host string, configured openssh.Settings) error {
	err := &hint.Error{Problem: "ssh does not use ssm-proxy for " + host, Hint: hintSetup}
	switch {
	case !openssh.IsOurs(configured.Get("hostname")):
		err.Hint = fmt.Sprintf("For ssh, end a name in .ssm, as in %s.ssm; or use `ssm-proxy ssh`.", host)
	case configured.Get("proxycommand")+configured.Get("proxyjump") != "":
		err.Hint = "A ProxyCommand or ProxyJump of your own applies to it. Take that out, or run `ssm-proxy setup --refresh`."
	case !openssh.IsOurs(host):
		err.Hint = "Run `ssm-proxy setup --refresh`, which routes aliases that were added since."
	}
	return err
}

// adopt checks that the ProxyCommand can run, and takes on its environment.
func (r sshRoute) adopt() error {
	programs := []string{r.command.Words[0]}
	if lookup := openssh.Words(r.settings.Get("knownhostscommand")); len(lookup) > 0 {
		programs = append(programs, lookup[0])
	}
	for _, program := range programs {
		_, asWritten := exec.LookPath(program)
		_, expanded := exec.LookPath(r.ssh.Expand(os.ExpandEnv(program)))
		if asWritten != nil && expanded != nil {
			return &hint.Error{
				Problem: fmt.Sprintf("ssh runs %s, which is not there", program),
				Hint:    settings.HintRefresh,
			}
		}
	}
	return r.command.Adopt()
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

// checkUpkeep warns of settings that work today, and do harm later.
func (d *examination) checkUpkeep(ctx context.Context) (string, error) {
	if d.conn.route == nil {
		return "", skipped("")
	}
	written := setup.Setup{SSH: d.conn.route.ssh, Program: d.conn.route.command.Words[0]}
	if written.Locate(ctx, cmp.Or(d.SSHConfig, setup.DefaultConfig)) == nil && written.Outdated(ctx) {
		return "", warning{"the files that setup wrote are out of date", settings.HintRefresh}
	}
	configured := d.conn.route.settings
	if err := d.conn.CheckReuse(configured); err != nil {
		return "", err
	}
	if configured.AddsKeysToAgent() && d.conn.UsesEphemeralKey() {
		return "", warning{
			"ssh's AddKeysToAgent would fill the agent with spent keys",
			"Run `ssm-proxy setup`, or turn that off for these hosts.",
		}
	}
	ours, _ := openssh.ExpandHome(d.conn.IdentityFile())
	queue := d.conn.route.ssh.QueueBefore(ours, configured)
	if d.conn.UsesEphemeralKey() && queue.Length >= openssh.MaxAuthTries && queue.StandIn == nil {
		problem := fmt.Sprintf("ssh offers %d keys before ours, which uses up sshd's tries", queue.Length)
		return "", warning{problem, hintTooManyKeys}
	}
	return "nothing to mend", nil
}
