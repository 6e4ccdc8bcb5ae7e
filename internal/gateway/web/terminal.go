package web

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/gorilla/websocket"
	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/listing"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// loginRoute takes only an id, so that a link that is kept or shared leads to no other machine.
func (v *visit) loginRoute() (policy.Route, error) {
	route := policy.Route{OSUser: v.field("as"), Target: v.field("instance")}
	if !policy.IsOSUser(route.OSUser) || !target.IsID(route.Target) {
		return route, badInput("A terminal needs an instance's id and an OS user. Choose one under Machines.")
	}
	return route, nil
}

// showTerminal connects nothing until it is asked to. The machine's name is from AWS, and not from the link.
func showTerminal(v *visit) error {
	route, err := v.loginRoute()
	if err != nil {
		return err
	}
	page := struct {
		listing.Instance
		Login      listing.Login
		HasScreens bool
	}{HasScreens: hasScreens()}
	for _, mayBeOld := range []bool{true, false} {
		fleet := v.conn.Fleet(asked, mayBeOld, func(found target.Target) bool { return found.ID == route.Target })
		for _, page.Instance = range fleet.Describe(fleet.Matches) {
			at := slices.IndexFunc(page.Logins, func(l listing.Login) bool { return l.OSUser == route.OSUser && l.Browser })
			if at >= 0 {
				page.Login = page.Logins[at]
				v.w.Header().Set("Content-Security-Policy", screenPolicy)
				return v.render(http.StatusOK, "terminal", route.OSUser+"@"+cmp.Or(page.Name, page.ID), page)
			}
		}
		if len(fleet.Warnings) > 0 && !mayBeOld {
			return refusal{http.StatusServiceUnavailable, fleet.Warnings[0]}
		}
	}
	const format = "No rule lets you log in as %s to %s from a browser, or there is no such machine."
	return refusal{http.StatusNotFound, fmt.Sprintf(format, route.OSUser, route.Target)}
}

// A control is what the terminal's page sends as text. What is typed goes as binary.
type control struct {
	Columns int `json:"columns"`
	Rows    int `json:"rows"`
	// Shown is how many more bytes the terminal has drawn.
	Shown int64 `json:"shown"`
}

// maxSize is the most columns or rows.
const maxSize = 1000

func (c control) hasSize() bool {
	return min(c.Columns, c.Rows) > 0 && max(c.Columns, c.Rows) <= maxSize
}

// A terminal is the page's side of a session.
type terminal struct {
	ctx    context.Context
	socket *socket

	// ready is closed once session and input are set.
	ready   chan struct{}
	session *ssh.Session
	input   io.Writer

	unshown atomic.Int64
	shown   chan struct{} // holds a signal if unshown has fallen
}

// outputWindow is how far the output may be ahead of the drawing. A browser reads a websocket as fast as it comes.
const outputWindow = 256 << 10

func (t *terminal) Write(output []byte) (int, error) {
	for t.unshown.Load() > outputWindow && t.ctx.Err() == nil {
		select {
		case <-t.shown:
		case <-t.ctx.Done():
		}
	}
	select {
	case t.shown <- struct{}{}: // The other of stdout and stderr may be waiting too.
	default:
	}
	t.unshown.Add(int64(len(output)))
	return len(output), t.socket.write(websocket.BinaryMessage, output)
}

func (t *terminal) receive(isText bool, content []byte) error {
	var c control
	if isText && (json.Unmarshal(content, &c) != nil || c.Shown < 0 || c.Shown > t.unshown.Load()) {
		return errUnexpected
	}
	if c.Shown > 0 {
		t.unshown.Add(-c.Shown)
		select {
		case t.shown <- struct{}{}:
		default:
		}
		return nil
	}
	select {
	case <-t.ready:
	case <-t.ctx.Done():
		return nil
	}
	// If these fail the session is over, and its end says why.
	if !isText {
		_, _ = t.input.Write(content)
	} else if c.hasSize() {
		_ = t.session.WindowChange(c.Rows, c.Columns)
	}
	return nil
}

func serveTerminal(v *visit) error {
	route, err := v.loginRoute()
	if err != nil {
		return err
	}
	var size control
	size.Columns, _ = strconv.Atoi(v.field("columns"))
	size.Rows, _ = strconv.Atoi(v.field("rows"))
	if !size.hasSize() {
		return badInput("The terminal needs a size.")
	}
	who := v.conn.Principal
	who.Route = route.OSUser + "+" + route.Target
	t := &terminal{ctx: v.ctx, ready: make(chan struct{}), shown: make(chan struct{}, 1)}
	return v.serveSocket(t.receive, func(s *socket) (string, error) {
		t.socket = s
		client, served, err := v.sshd.Connect(v.ctx, who)
		if err != nil {
			return "", err
		}
		defer func() {
			_ = client.Close()
			<-served
		}()
		return t.run(client, size), nil
	})
}

// run returns how the session ended. The gateway has written any reason of its own on the terminal.
func (t *terminal) run(client *ssh.Client, size control) (end string) {
	session, err := client.NewSession()
	if refused, ok := errors.AsType[*ssh.OpenChannelError](err); ok {
		return sentence(strings.TrimPrefix(refused.Message, "ssm-gatewayd: "))
	}
	if err == nil {
		t.session, session.Stdout, session.Stderr = session, t, t
		t.input, err = session.StdinPipe()
	}
	if err != nil {
		return "The connection ended before the login."
	}
	if session.RequestPty("xterm-256color", size.Rows, size.Columns, nil) != nil {
		return "The machine, or your certificate, allows no terminal."
	}
	if session.Shell() != nil {
		return "The shell could not be started."
	}
	close(t.ready)
	err = session.Wait()
	if exit, ok := errors.AsType[*ssh.ExitError](err); ok {
		return fmt.Sprintf("The session ended with status %d.", exit.ExitStatus())
	}
	if err != nil {
		return "The session was cut off."
	}
	return "The session has ended."
}
