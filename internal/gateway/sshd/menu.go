package sshd

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/access"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/listing"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/operate"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/sshconn"
	"github.com/ssm-proxy/ssm-proxy/internal/picker"
)

// A menu answers the sessions of a connection whose user name has no + in it: with a listing, a login, a
// choice of instances, or help.
type menu struct {
	*client
	sessions *sessions
	server   *Server
}

// open runs a session to its end.
func (m *menu) open(opening ssh.NewChannel, asked access.Channel) {
	session := sshconn.Receive(opening, m.access.Permits("pty"))
	if session == nil {
		return
	}
	if err := m.serve(session, asked); err != nil {
		m.refuseSession(session, err)
	}
}

// serve returns an error only if it has not finished the session.
func (m *menu) serve(session *sshconn.PendingSession, asked access.Channel) error {
	words := strings.Fields(session.Command())
	if len(words) > 0 && slices.Contains(listingCommands, words[0]) {
		asked.Kind = words[0]
		return m.runListing(session, asked, words)
	}
	// To a tunnel, the same user name goes on meaning the OS user to push a key for.
	named := policy.Route{Target: m.route.OSUser}
	isInstance, err := m.namesInstance(named, session, asked)
	if err != nil {
		return err
	}
	if isInstance {
		return m.logIn(session, asked, named)
	}
	// These come after an instance's name, so that they take no command away from it.
	if len(words) > 0 && operate.IsCommand(words[0]) {
		asked.Kind = words[0]
		return m.operate(session, asked)
	}
	if len(words) > 0 && slices.Contains(requestCommands, words[0]) {
		asked.Kind = words[0]
		return m.runRequestCommand(session, asked)
	}
	if len(words) > 0 && words[0] == "console" {
		asked.Kind = words[0]
		return m.printLink(session, asked, words)
	}
	mayLogIn := len(m.access.Config().LoginRules(m.access.AsIfRecent(), "")) > 0
	if mayLogIn && session.HasTerminal() && session.Kind() == "shell" {
		return m.offerMenu(session, asked)
	}
	return m.showHelp(session, asked, words)
}

// namesInstance tells ssh INSTANCE@gateway from a bare ssh gateway, which sends the user's local name.
func (m *menu) namesInstance(route policy.Route, session *sshconn.PendingSession, asked access.Channel) (bool, error) {
	if chosen := m.sessions.login.chosen.Load(); chosen != nil {
		return *chosen == route, nil
	}
	guess, err := m.access.GuessInstance(asked, route.Target)
	if guess == access.Unknown {
		// If an account could not be searched, show the menu to a shell. For a command, try the login, so
		// that its error is reported.
		return session.Kind() != "shell", nil
	}
	return guess == access.SomeInstance, err
}

// logIn goes on as if the client had given the route, so that the same rules, recording and audit apply.
func (m *menu) logIn(session *sshconn.PendingSession, asked access.Channel, route policy.Route) error {
	// A menu may have outlasted the sign-in or the certificate, and then no key may be pushed.
	if err := m.access.DenyIfExpired(asked); err != nil {
		return err
	}
	if !m.sessions.login.choose(route) {
		return m.access.Deny(asked, "this shared connection is logged in elsewhere; ssh -S none makes a new one")
	}
	return m.sessions.open(session, asked)
}

func (m *menu) offerMenu(session *sshconn.PendingSession, asked access.Channel) error {
	route, chosen, err := m.runMenu(session, access.Channel{Number: asked.Number, Kind: "menu"})
	if !chosen {
		return err
	}
	_ = session.Print(fmt.Sprintf("Connecting to %s+%s\n", route.OSUser, route.Target))
	return m.logIn(session, asked, route)
}

// runMenu finishes the session, unless it returns a choice or an error.
func (m *menu) runMenu(
	session *sshconn.PendingSession, asked access.Channel,
) (route policy.Route, chosen bool, err error) {
	session.Begin()
	release, err := m.access.TakeListing(asked)
	if err != nil {
		return route, false, err
	}
	defer release()
	instances, _, err := m.access.List(asked, session.Warn)
	if err != nil {
		return route, false, err
	}
	offered := listing.NewMenu(instances)
	if len(offered.Choices) == 0 {
		session.Warn("no instance that you may log in to is running.")
		m.printHelp(session)
		return route, false, nil
	}
	index, err := session.Pick(m.access.Context(), offered.Heading, offered.Choices)
	if errors.Is(err, picker.ErrCancelled) {
		session.Exit(statusFailed)
		return route, false, nil
	}
	if err != nil {
		// The menu may have left a read under way, so nothing else can be given the channel.
		return route, false, session.Reject(ssh.ConnectionFailed, err.Error()+".")
	}
	to := offered.Destinations[index]
	return policy.Route{OSUser: to.OSUser, Target: to.ID}, true, nil
}
