// Package connect is ssh's ProxyCommand.
package connect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/client/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/client/knownhosts"
	"github.com/ssm-proxy/ssm-proxy/internal/client/report"
	"github.com/ssm-proxy/ssm-proxy/internal/client/settings"
	"github.com/ssm-proxy/ssm-proxy/internal/client/sources"
	"github.com/ssm-proxy/ssm-proxy/internal/client/sshuser"
	"github.com/ssm-proxy/ssm-proxy/internal/client/stdio"
	"github.com/ssm-proxy/ssm-proxy/internal/client/term"
	"github.com/ssm-proxy/ssm-proxy/internal/login"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// Request says what to connect to.
type Request struct {
	Sources     *sources.Reader
	Destination string // [USER@]TARGET. A key is pushed for the user.
	Port        string
	HasPort     bool // Without it, an alias's port goes before Port.
	Alias       Alias
	// Others are tried if the target is not connected. Each is ID.REGION.
	Others []string
}

// Run relays stdin and stdout to a port of the target. It prints its own error, in words for a user of ssh.
func Run(ctx context.Context, out report.Output, request Request) error {
	out.VariableFor = variableFor(request.Sources.Flags)
	var c *connection
	out.OnError = func(message string) {
		if c == nil || c.streams == nil || !c.streams.HasWritten() {
			tellSSH(ctx, message)
		}
	}
	c, choice, err := prepare(ctx, out, request)
	if err == nil {
		err = c.run(ctx, choice.Candidates, request.Others)
	}
	return out.Error(err)
}

// variableFor suggests no variable for a flag that the ProxyCommand gives, which it cannot override, nor one that is
// set already.
func variableFor(given settings.Flags) func(flag string) string {
	return func(name string) string {
		flag, variable := settings.NewFlagSet().Lookup(name), settings.Variable(name)
		switch {
		case flag == nil || given.Has(name) || os.Getenv(variable) != "":
			return ""
		case flag.NoOptDefVal != "":
			return variable + "=true"
		}
		return variable
	}
}

// prepare makes the checks that need no call to AWS.
func prepare(ctx context.Context, out report.Output, request Request) (_ *connection, choice sshuser.Choice, _ error) {
	destination, err := target.ParseDestination(request.Destination)
	if err == nil {
		err = request.Alias.checkSuffix(request.Sources.Flags["suffix"], destination.Host)
	}
	if err != nil {
		return nil, choice, err
	}
	chosen, err := request.Sources.Settings(ctx, settings.ForSSH, destination)
	if err != nil {
		return nil, choice, err
	}
	port, err := chosen.ChoosePort(request.Port, request.HasPort)
	if err == nil {
		err = checkSSH(ctx, chosen, request.Alias)
	}
	if err == nil {
		choice, err = sshuser.Take(choiceKey(chosen.Options, destination.Host), destination)
	}
	if choice.Refused {
		return nil, choice, report.ErrReported
	}
	if err == nil {
		err = sshuser.CheckEntry(ctx, destination)
	}
	credentials := cli.Interactive()
	credentials.Reuse = len(choice.Candidates) > 0
	env := cli.NewWith(credentials, out, chosen.Options)
	return &connection{env: env, destination: destination, query: chosen.Query, port: port}, choice, err
}

// run dials the candidates, or if there are none, those that the query finds.
func (c *connection) run(ctx context.Context, candidates []target.Target, others []string) error {
	env := c.env
	ctx, streams := stdio.Claim(ctx)
	streams.ReplyWait = env.Options.ReplyWait
	c.streams = streams

	// Before anything slow: ssh may have seen a key that another login is about to retire.
	key, err := holdKey(ctx, env.Options, c.destination.User)
	if err != nil {
		return c.cannotConnect(ctx, err)
	}
	defer key.release()
	if len(candidates) > 0 {
		env.OpenAhead(ctx, target.Query{Name: candidates[0].ID, Scope: candidates[0].Scope}, key.public != nil)
	} else {
		env.OpenAhead(ctx, c.query, key.public != nil)
		if candidates, err = env.Candidates(ctx, c.query); err != nil {
			return c.cannotConnect(ctx, err)
		}
	}
	for _, text := range others {
		other, scope := target.ParseHost(text, ""), c.query.Scope
		scope.Region = cmp.Or(other.Region, scope.Region)
		candidates = append(candidates, target.ByID(other.Name, scope))
	}
	var tunnel *login.Tunnel
	to, err := env.Try(ctx, candidates, func(to target.Target) (err error) {
		tunnel, err = c.open(ctx, to, key)
		return err
	})
	c.query.Scope = to.Scope
	if err != nil {
		return c.cannotConnect(ctx, err)
	}
	removeRecord, err := knownhosts.RecordDial(env, c.destination.Host, to, c.port)
	if err != nil {
		tunnel.Abort()
		return c.cannotConnect(ctx, err)
	}
	defer removeRecord()

	return c.relay(ctx, to, tunnel, key)
}

type connection struct {
	env         *cli.Env
	destination target.Destination
	query       target.Query
	port        int
	streams     *stdio.Streams

	isSSH atomic.Bool // the client has been seen to log in
}

func (c *connection) open(ctx context.Context, to target.Target, key heldKey) (*login.Tunnel, error) {
	warn := func(err error) {
		if ctx.Err() == nil && !errors.Is(err, login.ErrWantsNoKey) {
			c.env.Warn(fmt.Sprintf("no key was pushed for %s@%s", c.destination.User, to.ID), to.Scope, err)
		}
	}
	if key.public != nil {
		c.env.Logger.Info("using a key", zap.String("fingerprint", ssh.FingerprintSHA256(key.public)))
	}
	tunnel, err := c.env.Access().Tunnel(ctx, login.Request{
		To:           to,
		Port:         c.port,
		User:         c.destination.User,
		Key:          key.public,
		StandIn:      key.standIn,
		KeyMayPrompt: c.env.Options.PublicKey != "",
		OnPushFailed: warn,
		OnLogin: func() {
			c.isSSH.Store(true)
			stdio.LeaveTerminal()
			term.ReturnStderr()
			time.AfterFunc(login.LongestLogin, key.release)
		},
	})
	if err == nil && key.unavailable != nil {
		warn(key.unavailable)
	}
	return tunnel, err
}
