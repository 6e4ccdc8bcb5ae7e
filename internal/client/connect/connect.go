// Package connect is ssh's ProxyCommand.
package connect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/client/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/client/knownhosts"
	"github.com/ssm-proxy/ssm-proxy/internal/client/sshuser"
	"github.com/ssm-proxy/ssm-proxy/internal/client/stdio"
	"github.com/ssm-proxy/ssm-proxy/internal/client/term"
	"github.com/ssm-proxy/ssm-proxy/internal/login"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// Request says what to connect to.
type Request struct {
	Query target.Query
	User  string // to push a key for; may be empty
	Port  int
	// Others are tried if the target is not connected. Each is ID.REGION.
	Others []string
}

// Run relays stdin and stdout to a port of the target.
func Run(ctx context.Context, env *cli.Env, request Request) error {
	destination, port := target.Destination{User: request.User, Host: request.Query.Word}, request.Port
	choice, err := sshuser.Take(env.Options, destination)
	if err == nil {
		err = sshuser.CheckEntry(ctx, destination)
	}
	if err != nil {
		return err
	}
	if len(choice.Candidates) > 0 {
		env = env.AfterLookup()
	}
	ctx, streams := stdio.Claim(ctx)
	streams.ReplyWait = env.Options.ReplyWait
	c := &connection{env: env, destination: destination, query: request.Query, port: port, streams: streams}

	// Before anything slow: ssh may have seen a key that another login is about to retire.
	key, err := holdKey(ctx, env.Options, destination.User)
	if err != nil {
		return c.cannotConnect(ctx, err)
	}
	defer key.release()
	candidates := choice.Candidates
	if len(candidates) > 0 {
		env.OpenAhead(ctx, target.Query{Name: candidates[0].ID, Scope: candidates[0].Scope}, key.public != nil)
	} else {
		env.OpenAhead(ctx, c.query, key.public != nil)
		if candidates, err = env.Candidates(ctx, c.query); err != nil {
			return c.cannotConnect(ctx, err)
		}
	}
	for _, text := range request.Others {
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
	removeRecord, err := knownhosts.RecordDial(env, destination.Host, to, port)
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
