// Package doctor finds out why a login does not work.
package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/ssm-proxy/ssm-proxy/internal/client/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/client/report"
	"github.com/ssm-proxy/ssm-proxy/internal/client/sources"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/login"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// Request says what to examine: the way to one destination, or with none, as far as AWS.
type Request struct {
	Sources     *sources.Reader
	Destination target.Destination
	SSHConfig   string // empty for ssh's own
	For         Command
	Database    string // an RDS name, or empty
	Cluster     string // an EKS name, or empty
}

// examination is one run. It takes the steps that the other commands take, one at a time.
type examination struct {
	Request
	out io.Writer

	conn  connectionPlan
	env   *cli.Env
	query target.Query

	// Each check leaves these for the later ones.
	aws      aws.Config
	instance target.Target
	others   []target.Target // will do if the instance is not connected
	access   *login.Access
	login    login.Request
	tunnel   *login.Tunnel
}

type check struct {
	name string
	run  func(context.Context) (finding string, err error)
	// optional marks a check whose failure does not block the later ones.
	optional    bool
	needsTarget bool
	onlySSH     bool // It is about the ssh program.
	needsSSHD   bool
}

func (d *examination) checks() []check {
	return []check{
		{name: "ssh configuration", run: d.checkSSH, optional: true, onlySSH: true},
		{name: "ssh upkeep", run: d.checkUpkeep, onlySSH: true},
		{name: "settings", run: d.checkSettings},
		{name: "other accounts", run: d.checkPlaces, optional: true},
		{name: "credentials", run: d.checkCredentials},
		{name: "sign-in", run: d.checkSignIn},
		{name: "region", run: d.checkRegion},
		{name: "endpoint ssm", run: d.checkSSMEndpoint},
		{name: "endpoint ssmmessages", run: d.checkMessagesEndpoint},
		{name: "endpoint ec2", run: d.checkEC2Endpoint, optional: true},
		{name: "endpoint instance-connect", run: d.checkInstanceConnectEndpoint, optional: true, needsSSHD: true},
		{name: "target", run: d.checkTarget, needsTarget: true},
		{name: "agent", run: d.checkAgent, needsTarget: true},
		{name: "user", run: d.checkUser, needsTarget: true, needsSSHD: true},
		{name: "permissions", run: d.checkPermissions, needsTarget: true, needsSSHD: true},
		{name: "transport", run: d.checkTransport, needsTarget: true},
		{name: "tunnel", run: d.checkTunnel, needsTarget: true, needsSSHD: true},
		{name: "login", run: d.checkLogin, needsTarget: true, needsSSHD: true},
		{name: "login with ssh", run: d.checkSSHLogin, needsTarget: true, onlySSH: true},
	}
}

const logLinesShown = 6

// Run prints a line for each check, then the fix for the first failure.
func Run(ctx context.Context, out report.Output, request Request) error {
	follow := planDirect
	if request.For == SSH {
		follow = planFromSSH
	}
	way, err := follow(ctx, request)
	if err != nil {
		return err
	}
	env := cli.New(out, way.Options)
	d := &examination{Request: request, out: out.Stdout, conn: way, env: env, query: way.Query, access: env.Access()}
	defer d.closeTunnel()

	failure := d.runChecks(ctx, d.plan())
	d.noteSlowDowns()
	if failure != nil {
		d.say("\nFix: " + failure.Hint)
	}
	if lines := env.State.LastLogLines(logLinesShown); len(lines) > 0 {
		d.say("\nThe last errors in " + env.State.LogPath() + ":\n  " + strings.Join(lines, "\n  "))
	}
	if failure != nil {
		return report.ErrReported
	}
	return nil
}

// runChecks returns the first failure.
func (d *examination) runChecks(ctx context.Context, checks []check) (first *hint.Error) {
	blocked := false
	for _, c := range checks {
		var finding string
		var err error
		switch {
		case c.needsTarget && d.Destination.Host == "":
			err = skipped("no target given")
		case blocked:
			err = skipped("")
		default:
			finding, err = c.run(ctx)
		}

		verdict := "ok"
		if reason, ok := errors.AsType[skipped](err); ok {
			verdict, finding = "skip", string(reason)
		} else if warned, ok := errors.AsType[warning](err); ok {
			verdict, finding = "warn", warned.Error()
		} else if err != nil {
			failure := report.Explain(err)
			verdict, finding = "FAIL", failure.Problem
			blocked = !c.optional
			first = cmp.Or(first, failure)
		}
		d.say(strings.TrimSpace(fmt.Sprintf("%-5s %-26s %s", verdict, c.name, finding)))
	}
	return first
}

// A warning is a fault that does not block a login.
type warning struct {
	problem, hint string
}

func (w warning) Error() string { return w.problem + ". " + w.hint }

// skipped is why a check could not be made.
type skipped string

func (s skipped) Error() string { return string(s) }

func (d *examination) say(line string) { _, _ = fmt.Fprintln(d.out, line) }

// noteSlowDowns says why uploads are slow, if they are. That blocks no login.
func (d *examination) noteSlowDowns() {
	if slow, inForce := d.env.Transport.SlowDown(d.aws.Region); inForce {
		d.say(fmt.Sprintf("\nUploads keep to 1 KiB frames, at about 1 MB/s, until %s, because %s.\n"+
			"To try large frames again now, delete %s",
			slow.Until.Local().Format("2 Jan 15:04"), slow.Cause, slow.File))
	}
}
