package gateway

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/listing"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
	"github.com/ssm-proxy/ssm-proxy/internal/picker"
)

// lobby answers the sessions of a connection whose user name has no + in it. It has no state of its own.
type lobby struct {
	client     *client
	life       *lifetime
	config     currentConfig
	auditor    *auditor
	authorizer *authorizer
	refuser    *refuser
	sessions   *sessions
}

// open runs a session to its end.
func (l *lobby) open(opening ssh.NewChannel, asked sshRequest) {
	v := receive(opening, l.client.identity.Permits("pty"))
	if v == nil {
		return
	}
	if err := l.serve(v, asked); err != nil {
		l.refuser.refuseSession(v, err)
	}
}

// serve returns an error only if it has not finished the visit.
func (l *lobby) serve(v *visit, asked sshRequest) error {
	words := v.command()
	if len(words) > 0 && slices.Contains(listingCommands, words[0]) {
		asked.kind = words[0]
		return l.runListing(v, asked, words)
	}
	// To a tunnel, the same user name goes on meaning the OS user to push a key for.
	named := policy.Route{Target: l.client.route.OSUser}
	isInstance, err := l.namesInstance(named, v, asked)
	if err != nil {
		return err
	}
	if isInstance {
		return l.logIn(v, asked, named)
	}
	mayLogIn := len(l.config().LoginRules(l.client.identity, "")) > 0
	if mayLogIn && v.terminal != nil && v.start.Type == "shell" {
		return l.offerMenu(v, asked)
	}
	return l.showHelp(v, asked)
}

func (l *lobby) showHelp(v *visit, asked sshRequest) error {
	asked.kind = "help"
	if err := l.auditor.openChannel(asked); err != nil {
		return err
	}
	l.refuser.showHelp(v)
	return nil
}

// namesInstance tells ssh INSTANCE@gateway from a bare ssh gateway, which sends the user's local name.
func (l *lobby) namesInstance(route policy.Route, v *visit, asked sshRequest) (bool, error) {
	if chosen := l.sessions.login.route.Load(); chosen != nil {
		return *chosen == route, nil
	}
	config := l.config()
	rules := config.LoginRules(l.client.identity, "")
	if config.NamesPerson(l.client.identity, route.Target) || len(rules) == 0 {
		return false, nil
	}
	if err := l.authorizer.awaitTurn(l.life.ctx, asked); err != nil {
		return false, err
	}
	ctx, cancel := context.WithTimeout(l.life.ctx, guessTimeout)
	defer cancel()
	_, err := l.authorizer.lookup(rules).find(ctx, route.Target)
	_, isAmbiguous := errors.AsType[ambiguousError](err)
	// In doubt a shell gets the menu, and a command gets the login's account of what is wrong.
	_, inDoubt := errors.AsType[unsearchedError](err)
	return err == nil || isAmbiguous || inDoubt && v.start.Type != "shell", nil
}

// logIn goes on as if the client had given the route, so that the same rules, recording and audit apply.
func (l *lobby) logIn(v *visit, asked sshRequest, route policy.Route) error {
	// A menu may have outlasted the sign-in or the certificate, and then no key may be pushed.
	if err := l.client.expired(l.config()); err != nil {
		return l.auditor.deny(asked, err.Error())
	}
	if !l.sessions.login.choose(route) {
		return l.auditor.deny(asked, "this shared connection is logged in elsewhere; ssh -S none makes a new one")
	}
	return l.sessions.open(v, asked)
}

func (l *lobby) offerMenu(v *visit, asked sshRequest) error {
	route, chosen, err := l.runMenu(v, sshRequest{channel: asked.channel, kind: "menu"})
	if !chosen {
		return err
	}
	_ = v.print(v.channel, fmt.Sprintf("Connecting to %s+%s\n", route.OSUser, route.Target))
	return l.logIn(v, asked, route)
}

// runMenu finishes the visit, unless it returns a choice or an error.
func (l *lobby) runMenu(v *visit, asked sshRequest) (route policy.Route, chosen bool, err error) {
	v.begin()
	release, err := l.takeListing(asked)
	if err != nil {
		return route, false, err
	}
	defer release()
	instances, _, err := l.list(v, asked)
	if err != nil {
		return route, false, err
	}
	menu := listing.NewMenu(instances)
	if len(menu.Choices) == 0 {
		v.warn("no instance that you may log in to is running.")
		l.refuser.showHelp(v)
		return route, false, nil
	}
	index, err := v.pick(l.life.ctx, menu.Heading, menu.Choices)
	if errors.Is(err, picker.ErrCancelled) {
		v.exit(statusFailed)
		return route, false, nil
	}
	if err != nil {
		// The menu may have left a read under way, so nothing else can be given the channel.
		return route, false, v.Reject(ssh.ConnectionFailed, err.Error()+".")
	}
	to := menu.Destinations[index]
	return policy.Route{OSUser: to.OSUser, Target: to.ID}, true, nil
}
