package web

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/access"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/auth"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/history"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
	"github.com/ssm-proxy/ssm-proxy/internal/pace"
)

// The prefix keeps any other host from setting these.
const (
	sessionCookie = "__Host-session"
	seedCookie    = "__Host-signin"
	zoneCookie    = "__Host-zone" // set by the pages' script
)

// A session is a browser's, with the token that proves it.
type session struct {
	auth.Holder
	token string
	ends  time.Time
}

func (v *visit) cookie(name string) string {
	cookie, err := v.r.Cookie(name)
	if err != nil {
		return ""
	}
	return cookie.Value
}

// setCookie removes a cookie if its life is negative. Lax lets a link from a chat open signed in.
func (v *visit) setCookie(name, value string, life time.Duration) {
	http.SetCookie(v.w, &http.Cookie{
		Name: name, Value: value, Path: "/", MaxAge: int(math.Ceil(life.Seconds())),
		Secure: true, HttpOnly: true, SameSite: http.SameSiteLaxMode,
	})
}

// A signedOut says why a browser has no session. It is empty if the browser never had one.
type signedOut string

func (s signedOut) Error() string { return string(s) }

const (
	errSessionOver  = signedOut("you are no longer signed in")
	errDisconnected = auth.Refusal("an operator disconnected the user")
)

// authenticate says who the browser is.
func (v *visit) authenticate() (access.Principal, error) {
	token := v.cookie(sessionCookie)
	if token == "" {
		return access.Principal{}, signedOut("")
	}
	if v.isGuessing(token) {
		return access.Principal{}, errTooFast
	}
	current, id, err := v.judge(v.ctx, token)
	if v.known.set(token, current.ends, err == nil); err != nil {
		_ = v.countStranger()
		if errors.Is(err, errSessionOver) {
			v.setCookie(sessionCookie, "", -time.Second)
		}
		return access.Principal{}, err
	}
	v.session = current
	return v.principal(id), nil
}

// isGuessing reports whether a token is not worth a read of the store. A stranger cannot shut out a colleague on the
// same address whose session this replica has seen.
func (v *visit) isGuessing(token string) bool {
	return !v.known.has(token) && v.access.Limits.Strangers(v.sourceKey()).Tokens() < 1
}

// knownTokens has the end of each session that was good at its last request. It grants nothing.
type knownTokens struct {
	mu   sync.Mutex // guards ends
	ends map[[sha256.Size]byte]time.Time
}

// maxKnownTokens is far over the sessions that are in use at once.
const maxKnownTokens = 100_000

func (k *knownTokens) has(token string) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return time.Now().Before(k.ends[sha256.Sum256([]byte(token))])
}

func (k *knownTokens) set(token string, ends time.Time, isGood bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.ends == nil || len(k.ends) >= maxKnownTokens {
		k.ends = map[[sha256.Size]byte]time.Time{}
	}
	if digest := sha256.Sum256([]byte(token)); isGood {
		k.ends[digest] = ends
	} else {
		delete(k.ends, digest)
	}
}

func (v *visit) principal(id policy.Identity) access.Principal {
	return access.Principal{Identity: id, Source: strings.TrimSuffix(v.source.String(), ":0"), InBrowser: true}
}

// judge reads a session, and the proof behind it, as they are now. It changes nothing of the visit.
func (v *visit) judge(ctx context.Context, token string) (session, policy.Identity, error) {
	holder, err := auth.Session.Find(ctx, v.records, token)
	if errors.Is(err, auth.ErrNoTicket) {
		err = errSessionOver
	}
	if err != nil {
		return session{}, policy.Identity{}, err
	}
	id, ends, err := v.identify(holder)
	if refused, ok := errors.AsType[auth.Refusal](err); ok {
		if refused == errDisconnected { // A replica remembers that only for a while.
			_ = auth.Session.Void(ctx, v.records, token)
		}
		err = signedOut(errSessionOver.Error() + ": " + refused.Error())
	}
	return session{holder, token, slices.MinFunc([]time.Time{ends, holder.Until}, time.Time.Compare)}, id, err
}

// identify adds what only the console knows to [auth.Holder.Identify].
func (v *visit) identify(holder auth.Holder) (policy.Identity, time.Time, error) {
	id, ends, err := holder.Identify(v.access.Config(), v.access.SignIns)
	switch {
	case err != nil:
	case v.access.HasDisconnected(holder.User, holder.Since):
		err = errDisconnected
	case !allowsSource(id, v.source.Addr()):
		err = auth.Refusal("the certificate is not for the browser's address")
	}
	return id, ends, err
}

func allowsSource(id policy.Identity, source netip.Addr) bool {
	if id.Certificate() == nil {
		return true
	}
	allowed, isLimited := id.Certificate().CriticalOptions["source-address"]
	return !isLimited || slices.ContainsFunc(strings.Split(allowed, ","), func(entry string) bool {
		ip, _ := netip.ParseAddr(entry)
		block, _ := netip.ParsePrefix(entry)
		return ip == source || block.Contains(source)
	})
}

// sessionCheckInterval is well within the ten seconds in which a voided sign-in must stop working.
const sessionCheckInterval = 5 * time.Second

// guardSession ends the visit when its session ends. While the store is down, only the session's time does that, as
// for a connection over ssh.
func (v *visit) guardSession() {
	ctx, ends := v.conn.Context(), v.session.ends
	for pace.Sleep(ctx, min(sessionCheckInterval, time.Until(ends))) == nil {
		if !time.Now().Before(ends) {
			v.conn.End(errSessionOver)
			return
		}
		current, id, err := v.judge(ctx, v.session.token)
		switch {
		case errors.As(err, new(signedOut)):
			// If disconnect has voided it, its order follows, and must find the connection to count it.
			_ = pace.Sleep(ctx, min(history.PollInterval+time.Second, time.Until(ends)))
			v.conn.End(err)
		case err != nil:
		case !slices.Equal(id.Groups, v.conn.Groups):
			v.conn.End(errors.New("the user's groups have changed"))
		default:
			ends = current.ends
		}
	}
}

// startSession replaces any that the browser had. Nothing is stored until the audit log has it.
func (v *visit) startSession(holder auth.Holder, how string) error {
	id, ends, err := v.identify(holder)
	if err != nil {
		return err
	}
	cfg := v.access.Config()
	if !cfg.MayDoAnything(id) && id.Key == nil {
		return auth.Refusal("no rule lets " + id.User + " reach anything")
	}
	holder.ID, holder.Until = access.NewID(), ends
	announce := func() error {
		event := v.principal(id).Event(audit.Console, holder.ID)
		event.Type, event.Subject, event.Groups, event.Expires = how, holder.Subject, id.Groups, ends
		return v.access.WriteAudit(event)
	}
	if id.Key == nil {
		err = auth.SaveSignIn(v.ctx, v.records, cfg, nil, holder.SignIn, announce)
	} else {
		err = announce()
	}
	if err == nil {
		err = auth.Session.Void(v.ctx, v.records, v.cookie(sessionCookie))
	}
	var token string
	if err == nil {
		token, err = auth.Session.Issue(v.ctx, v.records, holder)
	}
	if err != nil {
		return fmt.Errorf("cannot store the session: %w", err)
	}
	v.setCookie(sessionCookie, token, time.Until(ends))
	v.access.Metrics.SignIns.WithLabelValues("ok").Inc()
	return nil
}

// signOut needs no good session, so that a browser can always be rid of one.
func signOut(v *visit) error {
	token := v.cookie(sessionCookie)
	if v.isGuessing(token) {
		return errTooFast
	}
	v.known.set(token, time.Time{}, false)
	_ = v.countStranger()
	holder, err := auth.Session.Find(v.ctx, v.records, token)
	if err == nil {
		err = auth.Session.Void(v.ctx, v.records, token)
	}
	if err == nil {
		event := v.principal(policy.Identity{User: holder.User}).Event(audit.Console, holder.ID)
		event.Type = "signout"
		_ = v.access.WriteAudit(event) // Access is taken away even if that cannot be written.
	} else if !errors.Is(err, auth.ErrNoTicket) {
		return err
	}
	v.setCookie(sessionCookie, "", -time.Second)
	return v.redirect("/")
}
