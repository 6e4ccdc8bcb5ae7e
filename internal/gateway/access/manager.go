// Package access governs a user's time on the gateway, from authentication on. It decides each request, checks
// it again when the rules change, and audits and records it. A front end supplies a [Principal], and moves the bytes.
package access

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/approval"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/auth"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/history"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/limits"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/metrics"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/notify"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/pins"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/reach"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/recording"
	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
)

// Services are the parts of the gateway that every connection uses.
type Services struct {
	// Config returns the configuration in force, which a reload may replace at any moment.
	Config   func() *config.Config
	Cloud    *reach.Cloud
	Limits   *limits.Limits
	Pins     *pins.Pins
	Archive  *recording.Archive
	SignIns  *auth.Finder
	Requests *approval.Ledger
	Notifier *notify.Notifier
	Audit    *audit.Log
	History  *history.Publisher
	Metrics  *metrics.Metrics
	Logger   *zap.Logger
}

// A Manager has the open connections of every front end, and ends those that are no longer allowed.
type Manager struct {
	Services
	rechecked chan struct{} // wakes WatchExpiries

	mu          sync.Mutex // guards the rest
	connections map[*Connection]struct{}
	// disconnected is when an operator last disconnected each user.
	disconnected map[string]time.Time
	peak         int // the most connections since HasShrunk last said yes
}

// NewManager returns a manager with no connections.
func NewManager(services Services) *Manager {
	return &Manager{
		Services:     services,
		rechecked:    make(chan struct{}, 1),
		connections:  map[*Connection]struct{}{},
		disconnected: map[string]time.Time{},
	}
}

var errDisconnected = errors.New("an operator disconnected the user")

// add ends at once a connection that was still authenticating when its user was disconnected.
func (m *Manager) add(c *Connection) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.connections[c] = struct{}{}
	if at, ok := m.disconnected[c.User]; ok && !c.At.After(at) {
		c.End(errDisconnected)
	}
	m.peak = max(m.peak, len(m.connections))
}

func (m *Manager) remove(c *Connection) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.connections, c)
}

// disconnectTTL is how long a disconnection is remembered. It outlasts any handshake that was under way.
const disconnectTTL = time.Hour

// Disconnect ends a user's connections, and returns how many there were.
func (m *Manager) Disconnect(user string) (count int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.disconnected, func(_ string, at time.Time) bool { return time.Since(at) > disconnectTTL })
	m.disconnected[user] = time.Now()
	// A terminal ends with its visit, so it is counted first.
	for _, visits := range []bool{false, true} {
		for c := range m.connections {
			if c.User == user && c.isVisit == visits && !c.Ended() {
				if c.End(errDisconnected); !visits {
					count++
				}
			}
		}
	}
	return count
}

// HasDisconnected reports whether an operator has lately disconnected a user who was proved at some time.
func (m *Manager) HasDisconnected(user string, proved time.Time) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	at, ok := m.disconnected[user]
	return ok && !proved.After(at)
}

// EndOne ends one connection of a user's, and returns 1 if it was here.
func (m *Manager) EndOne(user, id string) (count int) {
	return m.withOne(user, id, func(c *Connection) { c.End(errors.New("an operator ended the connection")) })
}

// Watched tells a connection's terminals who is watching, and returns 1 if it is here. The name comes from the store,
// unsigned.
func (m *Manager) Watched(user, id, by string) (count int) {
	return m.withOne(user, id, func(c *Connection) {
		c.tell(safetext.Printable(fmt.Sprintf("%.100s", by)) + " is watching this session")
	})
}

func (m *Manager) withOne(user, id string, act func(*Connection)) (count int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for c := range m.connections {
		if c.ID == id && c.User == user && !c.isVisit && !c.Ended() {
			act(c)
			count++
		}
	}
	return count
}

// Recheck ends each connection that is no longer allowed. Call it whenever the rules have changed.
func (m *Manager) Recheck() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for c := range m.connections {
		c.recheck()
	}
	select {
	case m.rechecked <- struct{}{}:
	default:
	}
}

// maxExpiryWait bounds how late an expiry is noticed when the system's clock jumps.
const maxExpiryWait = time.Minute

// WatchExpiries calls Recheck at each moment when a user or a rule expires, until the end of ctx.
func (m *Manager) WatchExpiries(ctx context.Context) {
	checked := time.Now()
	for {
		wait := maxExpiryWait
		next := m.Config().NextExpiry(checked)
		if !next.IsZero() {
			wait = min(wait, time.Until(next))
		}
		select {
		case <-ctx.Done():
			return
		case <-m.rechecked:
			continue
		case <-time.After(wait):
		}
		now := time.Now()
		if !next.IsZero() && !now.Before(next) {
			checked = now
			m.Recheck()
		}
	}
}

// HasShrunk reports whether the connections have fallen below half of their peak. If so, it starts a new peak.
func (m *Manager) HasShrunk() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.connections) >= m.peak/2 {
		return false
	}
	m.peak = len(m.connections)
	return true
}
