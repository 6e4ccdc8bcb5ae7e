package web

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/access"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/approval"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/history"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/limits"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/operate"
)

// A visit is one request. It belongs to that request's goroutine.
type visit struct {
	*Server
	w      http.ResponseWriter
	r      *http.Request
	ctx    context.Context
	source netip.AddrPort
	zone   *time.Location
	// isAnswered says that the connection has been taken over, or the answer has begun.
	isAnswered bool

	// These are set once the visitor is known.
	conn    *access.Connection
	session session
	notes   []note

	// These are what the path names.
	request    approval.Summary
	connection *history.Detail // nil if the history has none, which only an auditor gets past
	findErr    error           // what that may lack
}

// A refusal is an answer that anyone may read.
type refusal struct {
	status int
	text   string
}

func (r refusal) Error() string { return r.text }

func badInput(text string) refusal { return refusal{http.StatusBadRequest, text} }

var errTooFast = refusal{http.StatusTooManyRequests, "There are too many requests from you. Try again in a moment."}

// asked is how the audit log names every request to the console.
var asked = access.Channel{Kind: "console"}

// These are far over what any page sends.
const (
	maxAddress = 8 << 10
	maxBody    = 8 << 10
)

func (s *Server) handler() http.Handler {
	mux, sameOrigin := http.NewServeMux(), http.NewCrossOriginProtection()
	_ = sameOrigin.AddTrustedOrigin(s.URL()) // A proxy may have changed the Host header.
	for _, route := range Routes() {
		mux.HandleFunc(route.Pattern, func(w http.ResponseWriter, r *http.Request) {
			v := &visit{Server: s, w: w, r: r, ctx: r.Context(), zone: zoneOf(r)}
			v.setHeaders()
			if !s.enter() {
				v.fail(refusal{http.StatusServiceUnavailable, "The gateway is shutting down."})
				return
			}
			defer s.requests.Done()
			err := v.screen(route, sameOrigin)
			switch {
			case err != nil:
				v.fail(err)
			case route.May == Anyone:
				v.fail(route.serve(v))
			default:
				v.serveMember(route)
			}
		})
	}
	return mux
}

// screen refuses what can be refused without knowing who asks.
func (v *visit) screen(route Route, sameOrigin *http.CrossOriginProtection) (err error) {
	if v.source, err = v.sourceOf(v.r); err != nil {
		return refusal{http.StatusForbidden, sentence(err.Error())}
	}
	v.r.Body = http.MaxBytesReader(v.w, v.r.Body, maxBody)
	switch {
	case v.access.Config().Console == nil:
		return refusal{http.StatusServiceUnavailable, "The console has been turned off."}
	case len(v.r.RequestURI) > maxAddress:
		return refusal{http.StatusRequestURITooLong, "The address is too long."}
	case sameOrigin.Check(v.r) != nil, route.IsSocket() && v.r.Header.Get("Origin") != v.URL():
		return refusal{http.StatusForbidden, "This came from another site. The console is at " + v.URL() + "."}
	}
	if err := v.r.ParseForm(); errors.As(err, new(*http.MaxBytesError)) {
		return refusal{http.StatusRequestEntityTooLarge, "The form is too large."}
	} else if err != nil {
		return badInput("The address or the form is malformed.")
	}
	return nil
}

// field returns a value of a POST's form, or else of the query.
func (v *visit) field(name string) string {
	if v.r.Method == http.MethodPost {
		return strings.TrimSpace(v.r.PostForm.Get(name))
	}
	return strings.TrimSpace(v.r.Form.Get(name))
}

func (v *visit) sourceKey() string { return limits.SourceOf(v.source.Addr()) }

// countStranger counts a request that makes the gateway work for someone whom it does not know.
func (v *visit) countStranger() error {
	if !v.access.Limits.Strangers(v.sourceKey()).Allow() {
		return errTooFast
	}
	return nil
}

func (v *visit) serveMember(route Route) {
	who, err := v.authenticate()
	if err != nil {
		v.fail(err)
		return
	}
	release, ok := v.access.Limits.TakePage(who.User, route.IsSocket())
	if !ok {
		v.fail(errTooFast)
		return
	}
	defer release()
	if !route.IsSocket() {
		var cancel func()
		v.ctx, cancel = context.WithTimeoutCause(v.ctx, pageTimeout, errTooSlow)
		defer cancel()
	}
	v.conn, err = v.access.Visit(v.ctx, v.session.ID, who, route.cost)
	defer v.conn.Close(nil)
	if v.ctx = v.conn.Context(); err != nil {
		v.fail(refusal{http.StatusServiceUnavailable, sentence(err.Error())})
		return
	}
	if err = v.admit(route); err == nil {
		err = route.serve(v)
	}
	v.fail(err)
}

var errTooSlow = errors.New("this took over two minutes; ask about less")

// admit holds the visitor to a route's permission for as long as the request lasts, and audits it.
func (v *visit) admit(route Route) error {
	about := access.OwnCommand{Channel: asked, Command: v.r.Method + " " + v.r.URL.RequestURI()}
	allows, err := v.permit(route.May)
	if refused, ok := errors.AsType[refusal](err); ok && refused.status == http.StatusNotFound {
		_ = v.conn.Deny(about, fmt.Sprintf("%.200s is nothing that the user may see", v.r.URL.Path))
	}
	if err != nil {
		return err
	}
	allowed := func(cfg *config.Config) bool { return cfg.Console != nil && allows(cfg, v.conn.Identity) }
	if !allowed(v.conn.Config()) {
		_ = v.conn.Deny(about, fmt.Sprintf("%s %.200s is for the %s", v.r.Method, v.r.URL.Path, route.May))
		return refusalOf(route.May)
	}
	v.conn.Require(allowed)
	return v.conn.OpenChannel(about)
}

func (v *visit) mayAudit() bool { return v.conn.Config().MayAudit(v.conn.Identity) }

// site is how pages run the commands' code. Its remarks become the page's notes.
func (v *visit) site() *operate.Site {
	site := operate.Inside(v.conn, asked, v.records, v.access.Cloud)
	site.Say = func(text string, isWarning bool) {
		switch {
		case !isWarning:
			v.note(remark, text)
		case v.mayAudit():
			v.note(warning, text)
		default: // A warning may name the gateway's files.
			v.note(warning, "a recording has no end, so this may lack some of it: its session is running, or was cut short")
		}
	}
	return site
}
