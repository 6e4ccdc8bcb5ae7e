package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/client/openssh"
	"github.com/ssm-proxy/ssm-proxy/internal/client/report"
	"github.com/ssm-proxy/ssm-proxy/internal/client/settings"
	"github.com/ssm-proxy/ssm-proxy/internal/client/shell"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/login"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/forward"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/ssm"
)

// commandTimeout allows for a slow profile script on a busy host.
const commandTimeout = time.Minute

// A Command is the one whose way is examined. Each but ssh has to be asked for, since its
// check leaves a session or a command in the account's records that a login would not.
type Command string

// The commands that can be examined.
const (
	SSH     Command = "ssh"
	Exec    Command = "exec"
	Shell   Command = "shell"
	Forward Command = "forward"
	Proxy   Command = "proxy" // forward with -D or --via ssh
)

func (c Command) logsIn() bool { return c == Exec || c == Proxy }

// planDirect returns the plan of a command that does not go through ssh.
func planDirect(ctx context.Context, request Request) (connectionPlan, error) {
	if request.SSHConfig != "" {
		request.Sources.SSH = new(openssh.CommandLineFor(request.SSHConfig, ""))
	}
	chosen, err := request.Sources.Settings(ctx, settings.ToReach, request.Destination)
	return connectionPlan{Settings: chosen, user: chosen.User, port: cmp.Or(chosen.Port, target.SSHPort)}, err
}

// checksFor leaves out what the command does not depend on, and adds its own check.
func (d *examination) checksFor(all []check) []check {
	if d.For == SSH {
		return all
	}
	kept := slices.DeleteFunc(all, func(c check) bool { return c.onlySSH || c.needsSSHD && !d.For.logsIn() })
	own := map[Command]func(context.Context) (string, error){
		Exec: d.checkExec, Shell: d.checkShell, Forward: d.checkForward, Proxy: d.checkProxy,
	}
	return append(kept, check{name: string(d.For), run: own[d.For], needsTarget: true})
}

func (d *examination) logIn(ctx context.Context) (*login.Client, error) {
	request, err := d.env.OwnLogin(d.instance, d.conn.port, d.conn.user)
	if err != nil {
		return nil, err
	}
	if d.login.Signer != nil {
		request = d.login // Its key has been pushed already.
	}
	return d.access.SSH(ctx, request)
}

// checkProxy asks for a port on which nothing listens, since sshd refuses that in other words than one it forbids.
func (d *examination) checkProxy(ctx context.Context) (string, error) {
	loggedIn, err := d.logIn(ctx)
	if err != nil {
		return "", err
	}
	defer loggedIn.Tunnel.Abort()
	err = forward.NewLogin(loggedIn.Serve(), loggedIn.Tunnel).Probe(ctx, "localhost:1")
	if refusal, ok := errors.AsType[*ssh.OpenChannelError](err); err == nil || ok && refusal.Reason != ssh.Prohibited {
		return "sshd forwards connections", nil
	}
	return "", err
}

func (d *examination) checkExec(ctx context.Context) (string, error) {
	loggedIn, err := d.logIn(ctx)
	if err != nil {
		return "", err
	}
	defer loggedIn.Tunnel.Abort()
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, loggedIn.Tunnel.Abort)()

	// Both sh and Windows' shells know this command. A forced command would not give its status.
	const wanted = 42
	session, err := loggedIn.Serve().NewSession()
	if err == nil {
		err = session.Run(fmt.Sprintf("exit %d", wanted))
	}
	if exit, ok := errors.AsType[*ssh.ExitError](err); ok && exit.ExitStatus() == wanted {
		return "sshd runs commands, and reports their status", nil
	}
	if err == nil {
		err = errors.New("it exited with 0")
	}
	return "", &hint.Error{
		Problem: fmt.Sprintf("`exit %d` did not work as %q: %v", wanted, d.conn.user, err),
		Hint:    "Check the user's shell, and ForceCommand and MaxSessions in sshd's configuration.",
	}
}

// shellDocument is the one that the user has stated. One that comes with a suffix is for ssh.
func (d *examination) shellDocument() string { return d.conn.Stated["document"] }

func (d *examination) checkShell(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	if err := shell.Probe(ctx, d.env, d.instance, d.shellDocument()); err != nil {
		return "", namePolicy(err, "user-shell.json allows the shell, and user-kms.json its encryption.")
	}
	return "a shell opens", nil
}

// checkForward tries both of AWS's documents. The agent connects nowhere until a client does.
func (d *examination) checkForward(ctx context.Context) (string, error) {
	open := func(host string) error {
		tunnel, _, err := d.env.Transport.Forward(ctx, d.instance, ssm.Forwarding{Host: host, Port: target.SSHPort})
		if err != nil {
			return namePolicy(err, "user-forward.json allows forwarding.")
		}
		return tunnel.Close()
	}
	if err := open(""); err != nil {
		return "", err
	}
	if err := open("example.invalid"); err != nil {
		explained := report.Explain(err)
		return "", warning{"may forward to its own ports, but not to hosts behind it: " + explained.Problem, explained.Hint}
	}
	return "may forward to its own ports, and to hosts behind it", nil
}

// namePolicy adds to a denial which of the shipped policies is missing.
func namePolicy(err error, sentence string) error {
	if !awsapi.IsDenied(err) {
		return err
	}
	explained := report.Explain(err)
	return &hint.Error{Problem: explained.Problem, Hint: explained.Hint + " In deploy/iam, " + sentence}
}
