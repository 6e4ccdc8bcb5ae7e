package access

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/history"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/limits/budget"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
)

// A Principal is a user whom a front end has authenticated.
type Principal struct {
	// Identity has the user, their groups, and the proof: a key, a certificate or a sign-in.
	policy.Identity
	Source string // the client's address
	Route  string // where the client asked to go, as it wrote that
	// InBrowser says that they came through the console.
	InBrowser bool
}

// Event returns an audit event that names the principal.
func (p Principal) Event(kind audit.Kind, connectionID string) audit.Event {
	event := audit.Event{
		Kind: kind, Connection: connectionID, Source: p.Source, Route: p.Route, User: p.User, Key: p.Fingerprint(),
	}
	event.Browser = p.InBrowser
	if certificate := p.Certificate(); certificate != nil {
		event.CertificateID = certificate.KeyId
		event.Serial = certificate.Serial
	}
	return event
}

// NewID returns a name for a connection, which the audit log, the history and SSM's sessions all show.
func NewID() string { return strings.ToLower(rand.Text()[:16]) }

// A Connection is one principal's authenticated connection, through any front end. It is safe for concurrent use.
type Connection struct {
	Principal
	ID string
	// Share counts the memory that the connection holds.
	Share *budget.Share

	manager *Manager
	ctx     context.Context
	cancel  context.CancelCauseFunc
	began   time.Time

	isVisit bool
	// These are nil if the connection was refused. A visit has no record.
	record      *history.Record
	releaseSlot func()

	onNotice atomic.Pointer[func(string)]
	declined sync.Map // the messages that Decline has written

	mu         sync.Mutex // guards the rest
	conditions map[*Condition]struct{}
	ageLimit   *time.Timer
	// approvals has the requests that the connection has used, and whether it has been warned of their end.
	approvals     map[string]bool
	approvalCheck *time.Timer
}

// Open begins a connection, with a fixed cost in memory. If a limit refuses it, Open returns the denial along with
// the connection, so that the front end can tell the client. Either way, the caller must Close it.
func (m *Manager) Open(ctx context.Context, id string, who Principal, cost int64) (*Connection, error) {
	return m.open(ctx, id, who, cost, false)
}

// Visit is Open for one request to the console, under the id of the browser's session. It is judged and ended like any
// connection, and its memory counts. But it reaches no instance, and so is not in the history.
func (m *Manager) Visit(ctx context.Context, id string, who Principal, cost int64) (*Connection, error) {
	return m.open(ctx, id, who, cost, true)
}

func (m *Manager) open(ctx context.Context, id string, who Principal, cost int64, isVisit bool) (*Connection, error) {
	who.Approvals = func() []policy.Approval { return m.Requests.Approvals(who.User) }
	c := &Connection{
		Principal: who, ID: id, manager: m, began: time.Now(), isVisit: isVisit,
		conditions: map[*Condition]struct{}{}, approvals: map[string]bool{},
	}
	c.ctx, c.cancel = context.WithCancelCause(ctx)
	c.Share = m.Limits.Budget.Open(who.User, c.End)
	release, ok := func() {}, true
	if !isVisit {
		release, ok = m.Limits.TakeConnection(who.User)
	}
	if !ok {
		return c, c.Deny(Channel{}, "too many connections")
	}
	if err := c.Share.Reserve(cost); err != nil {
		release()
		return c, c.Deny(Channel{}, err.Error())
	}
	c.releaseSlot = release
	if !isVisit {
		m.Metrics.Connections.Inc()
		c.auditLogin()
	}
	m.add(c)
	// As in sshd, a certificate that expires after the handshake does not end a connection.
	c.Require(func(cfg *config.Config) bool { return cfg.Upholds(who.Identity, time.Now()) })
	c.recheck()
	if c.SignIn != nil && !who.InBrowser { // The console allows no grace.
		go c.watchSignIn()
	}
	return c, nil
}

// Close ends the connection, if nothing has yet, and audits that. login is nil if there was none.
func (c *Connection) Close(login *Login) {
	c.End(ErrClientLeft)
	c.manager.remove(c)
	c.recheck() // This stops its timers.
	if !c.isVisit {
		c.auditClose(login)
	}
	if c.record != nil {
		c.manager.Metrics.Connections.Dec()
	}
	if c.releaseSlot != nil {
		c.releaseSlot()
	}
	c.Share.Close()
}

// ErrClientLeft is the cause of an ordinary end.
var ErrClientLeft = errors.New("the client left")

// End tells the front end to hang up. Only the first cause is kept.
func (c *Connection) End(cause error) { c.cancel(cause) }

// Context is cancelled by End.
func (c *Connection) Context() context.Context { return c.ctx }

// Cause returns why the connection ended, or nil if it has not.
func (c *Connection) Cause() error { return context.Cause(c.ctx) }

// Ended reports whether there is a Cause.
func (c *Connection) Ended() bool { return c.ctx.Err() != nil }

// OnNotice sets how the user's terminals are told that the connection is about to end. tell must not block.
func (c *Connection) OnNotice(tell func(message string)) { c.onNotice.Store(&tell) }

// Config returns the configuration in force.
func (c *Connection) Config() *config.Config { return c.manager.Config() }

// TakeChannel counts a channel and its fixed cost in memory, or denies it.
func (c *Connection) TakeChannel(channel Channel, cost int64) (release func(), err error) {
	releaseSlot, ok := c.manager.Limits.TakeChannel(c.ID, c.User)
	if !ok {
		return nil, c.Deny(channel, "too many channels")
	}
	if err := c.Share.Reserve(cost); err != nil {
		releaseSlot()
		return nil, c.Deny(channel, err.Error())
	}
	c.manager.Metrics.Channels.Inc()
	return func() {
		releaseSlot()
		c.Share.Release(cost)
		c.manager.Metrics.Channels.Dec()
	}, nil
}
