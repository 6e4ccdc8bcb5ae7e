package sshd

import (
	"bytes"
	"context"
	"fmt"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/access"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/operate"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/sshconn"
	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
)

// maxOwnCommand is far over any that makes sense.
const maxOwnCommand = 4096

// operate runs a command of operators and auditors. It returns an error only if it has not finished the session.
func (m *menu) operate(session *sshconn.PendingSession, channel access.Channel) error {
	identity, role := m.access.Identity, "auditors or operators"
	allowed := func(cfg *config.Config) bool { return cfg.MayAudit(identity) }
	if operate.NeedsOperator(channel.Kind) {
		allowed, role = func(cfg *config.Config) bool { return cfg.MayOperate(identity) }, "operators"
	}
	if !allowed(m.access.Config()) {
		return m.access.Deny(channel, fmt.Sprintf("%s is for the groups in %s", channel.Kind, role))
	}
	defer m.access.Require(allowed)()
	words, ok := safetext.SplitWords(session.Command())
	return m.runOwn(session, channel, ok, func(ctx context.Context, asked access.OwnCommand, output operate.Output) int {
		site := operate.Inside(m.access, asked.Channel, m.server.Records, m.server.Access.Cloud)
		return operate.Run(ctx, site, words, output)
	})
}

// runOwn audits and runs one of the gateway's own commands, which ends if the client leaves or interrupts it. It
// returns an error only if it has not finished the session.
func (m *menu) runOwn(
	session *sshconn.PendingSession, channel access.Channel, isWellQuoted bool,
	run func(context.Context, access.OwnCommand, operate.Output) (status int),
) error {
	if !isWellQuoted || len(session.Command()) > maxOwnCommand {
		return m.access.Deny(channel, "the command is too long, or has a quote that is not closed")
	}
	release, err := m.access.TakeListing(channel)
	if err != nil {
		return err
	}
	defer release()
	asked := access.OwnCommand{Channel: channel, Command: session.Command()}
	if err := m.access.OpenChannel(asked); err != nil {
		return err
	}

	session.Begin()
	ctx, cancel := context.WithCancel(m.access.Context())
	defer cancel()
	go func() {
		session.AwaitClose()
		cancel()
	}()
	go sshconn.Discard(session.Channel.Stderr())
	go cancelAtInterrupt(session, cancel)
	session.Exit(uint32(run(ctx, asked, operate.Output{
		Out: session.Writer(session.Channel), Err: session.Writer(session.Channel.Stderr()),
		OutIsTerminal: session.HasTerminal(), ErrIsTerminal: session.HasTerminal(),
	})))
	return nil
}

// cancelAtInterrupt discards the input. On a terminal, nothing else would turn Ctrl-C into a signal.
func cancelAtInterrupt(session *sshconn.PendingSession, cancel func()) {
	const interrupt = 3
	for input := make([]byte, 256); ; {
		n, err := session.Channel.Read(input)
		if session.HasTerminal() && bytes.IndexByte(input[:n], interrupt) >= 0 {
			cancel()
		}
		if err != nil {
			return
		}
	}
}
