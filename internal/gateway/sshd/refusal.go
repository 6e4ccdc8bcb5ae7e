package sshd

import (
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/access"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/operate"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/sshconn"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/usage"
)

// reject refuses an opening. Its message is one line, because ssh shows no more.
func (c *client) reject(opening ssh.NewChannel, err error) {
	reason := ssh.ConnectionFailed
	if access.IsDenial(err) {
		reason = ssh.Prohibited
	}
	_ = opening.Reject(reason, strings.Join(c.explain(err), " "))
}

// refuseSession accepts a session only to print why it cannot run.
func (c *client) refuseSession(opening ssh.NewChannel, err error) {
	if session := sshconn.Receive(opening, true); session != nil {
		printLines(session, c.explain(err), sshconn.StatusNotRun)
	}
}

// printHelp answers a session that has no route. Only a shell succeeds, since a script that forgot its route
// must not think that its command ran.
func (c *client) printHelp(session *sshconn.PendingSession) {
	lines := []string{"ssm-gatewayd: the user name has no route, so nothing was run."}
	lines = append(lines, c.listGrants()...)
	var meant []string
	if words := strings.Fields(session.Command()); len(words) > 0 && len(words[0]) <= maxOwnCommand {
		meant = usage.Meant(operate.RemoteRoot(Commands()...), words[0])
	}
	lines = append(lines,
		hint.DidYouMean(meant)+"To see the instances, run: ssh GATEWAY list. For the other commands: ssh GATEWAY help.")
	if session.Kind() == "shell" {
		printLines(session, lines, 0)
	} else {
		printLines(session, lines, sshconn.StatusNotRun)
	}
}

// printLines ends a session with some lines, which go to stderr unless the status is 0.
func printLines(session *sshconn.PendingSession, lines []string, status uint32) {
	session.Begin()
	go sshconn.Discard(session.Channel)
	go sshconn.Discard(session.Channel.Stderr())
	// A client that does not read must not keep the session open.
	timeout := time.AfterFunc(sshconn.StartTimeout, func() { _ = session.Channel.Close() })
	defer timeout.Stop()
	if text := strings.Join(lines, "\n") + "\n"; status == 0 {
		_ = session.Print(text)
	} else {
		session.PrintErr(text)
	}
	session.Exit(status)
}

func (c *client) explain(err error) []string {
	lines := []string{"ssm-gatewayd: " + err.Error() + "."}
	if remedies := access.Remedies(err); remedies != nil {
		return append(lines, remedies...)
	}
	if access.IsDenial(err) {
		lines = append(lines, c.listGrants()...)
	}
	return lines
}

func (c *client) listGrants() []string {
	identity := c.access.Identity
	grants := c.access.Config().Describe(identity)
	if len(grants) == 0 {
		return []string{"No rule lets " + identity.User + " reach anything."}
	}
	lines := []string{identity.User + " may:"}
	for _, grant := range grants {
		lines = append(lines, "  - "+grant)
	}
	return lines
}
