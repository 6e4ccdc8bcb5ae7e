package web

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/access"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/auth"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
)

// ownPath matches a path of the console's, with any query. Nothing in it can name another host or a route's parent.
var ownPath = regexp.MustCompile(`^/(?:[a-z0-9][a-z0-9-]*(?:/[a-z0-9][a-z0-9-]*)*(?:\.csv)?)?` +
	`(?:\?[\w%&=+.~*@:,/-]{0,1000})?$`)

// localPath returns where to go after a sign-in.
func localPath(next string) string {
	if !ownPath.MatchString(next) || strings.HasPrefix(next, "/callback") || strings.HasPrefix(next, "/link") {
		return "/"
	}
	return next
}

// showSignIn stands in for the page that was asked for, at its address.
func (v *visit) showSignIn(status int, why, next string) error {
	if why != "" {
		v.note(problem, why)
	}
	return v.render(status, "signin", "Sign in", struct {
		HasProvider bool
		Command     string
		Next        string
	}{v.access.Config().SSO != nil, "ssh " + v.access.Config().SSHTo("") + " console", localPath(next)})
}

// showLink does nothing but ask, since chat programs open links. The token never reaches it.
func showLink(v *visit) error { return v.render(http.StatusOK, "link", "Sign in", nil) }

func useLink(v *visit) error {
	if err := v.countStranger(); err != nil {
		return err
	}
	holder, err := auth.TakeLink(v.ctx, v.records, v.field("token"))
	if errors.Is(err, auth.ErrNoTicket) {
		err = auth.Refusal("this link has been used, or is over a minute old")
	}
	if err == nil {
		err = v.startSession(holder, "link")
	}
	return v.concludeSignIn(err, holder.User, v.field("next"))
}

// minSignInTime is how long a stranger's attempt holds its slot, which bounds the calls to the provider.
const minSignInTime = 10 * time.Second

// flowOf makes the calls to the provider that each step begins with. Call release once the person is known.
func (v *visit) flowOf(seed auth.Seed) (_ *auth.Flow, release func(), _ error) {
	settings := v.access.Config().SSO
	if settings == nil {
		return nil, nil, auth.Refusal("this gateway has no provider")
	}
	release, ok := v.access.Limits.TakeSignIn(v.sourceKey())
	if !ok {
		return nil, nil, auth.Refusal("too many sign-ins are under way; try again shortly")
	}
	release = sync.OnceFunc(release)
	context.AfterFunc(v.r.Context(), func() { time.AfterFunc(minSignInTime, release) })
	flow, err := seed.Flow(v.ctx, settings, v.sshd.ProviderTransport, v.URL()+"/callback")
	return flow, release, err
}

func beginSignIn(v *visit) error {
	if err := v.countStranger(); err != nil {
		return err
	}
	seed, next := auth.NewSeed(), localPath(v.field("next"))
	flow, _, err := v.flowOf(seed)
	if err == nil {
		err = flow.CheckClient(v.ctx)
	}
	if err != nil {
		return v.concludeSignIn(err, "", next)
	}
	v.setCookie(seedCookie, string(seed)+"."+url.QueryEscape(next), auth.SeedLife)
	// Browsers hold a form's redirects to form-action, and a provider may send them on to others.
	v.w.Header().Set("Refresh", "0; url="+flow.Address)
	return v.render(http.StatusOK, "leaving", "Sign in", flow.Address)
}

// finishSignIn counts nothing against an address until the browser has shown its seed, since any site can send a GET.
func finishSignIn(v *visit) error {
	secret, escaped, _ := strings.Cut(v.cookie(seedCookie), ".")
	next, _ := url.QueryUnescape(escaped)
	seed := auth.Seed(secret)
	if !seed.Expects(v.r.Form) {
		// The cookie stays, or any site could spoil a sign-in that is under way.
		return v.concludeSignIn(auth.ErrNotThisBrowser, "", next)
	}
	if err := v.countStranger(); err != nil {
		return err
	}
	v.setCookie(seedCookie, "", -time.Second)
	flow, release, err := v.flowOf(seed)
	var person policy.SignIn
	if err == nil {
		person, err = seed.Finish(v.ctx, flow, v.r.Form, v.records.Shared)
	}
	if err == nil {
		release()
		err = v.startSession(auth.Holder{SignIn: person}, "provider")
	}
	return v.concludeSignIn(err, person.User, next)
}

// concludeSignIn goes on to the next page, or audits why not. A failure's cause may name the gateway's files.
func (v *visit) concludeSignIn(err error, user, next string) error {
	if err == nil {
		return v.redirect(localPath(next))
	}
	event := v.principal(policy.Identity{User: user}).Event(audit.Denial, access.NewID())
	event.Type, event.Reason = asked.Kind, err.Error()
	status, result := http.StatusForbidden, "refused"
	refused, isRefusal := errors.AsType[auth.Refusal](err)
	if !isRefusal {
		event.Kind, status, result = audit.Failure, http.StatusServiceUnavailable, "failed"
		refused = auth.Refusal(fmt.Sprintf("the sign-in failed (the audit log has this as connection %s)", event.Connection))
	}
	v.access.Metrics.SignIns.WithLabelValues(result).Inc()
	if user != "" || v.access.Limits.AllowAnonymousDenial() {
		_ = v.access.WriteAudit(event)
	}
	return v.showSignIn(status, refused.Error(), next)
}
