// Package budget counts the memory and the temporary files that each of the gateway's users holds,
// and slows or refuses those who hold too much.
//
// Two things take memory. Each connection and channel has a fixed cost, which is refused when there
// is no room. Data that waits for a reader is slowed instead. To set aside each channel's whole window
// would be simpler, but would leave room for only a few hundred channels, nearly all of them idle.
package budget

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
)

// The fixed costs are roughly what each takes while idle. BenchmarkGatewayIdle checks their sum.
const (
	ConnectionCost = 48 << 10
	SessionCost    = 96 << 10
	ChannelCost    = 40 << 10
)

// Limits are in bytes.
type Limits struct {
	// Memory is for the whole process.
	Memory int64
	// MemoryPerUser is for the data that waits in one user's connections.
	MemoryPerUser int64
	Spool         int64
	SpoolPerUser  int64
}

// usable leaves a third of the memory for the program, its garbage, and what is not counted.
func (l Limits) usable() int64 { return l.Memory / 3 * 2 }

// tight is the use at which everyone's data is slowed. The rest of what is usable is kept for light users.
func (l Limits) tight() int64 { return l.usable() / 8 * 7 }

// lightUse is what a user may hold without being refused or disconnected when memory is tight.
func (l Limits) lightUse() int64 { return (l.usable() - l.tight()) / 8 }

// Usage is in bytes.
type Usage struct {
	Fixed int64
	Data  int64
	Spool int64

	overdrafts int
}

// Memory returns all that is in memory.
func (u Usage) Memory() int64 { return u.Fixed + u.Data }

func (u *Usage) add(change Usage) {
	u.Fixed += change.Fixed
	u.Data += change.Data
	u.Spool += change.Spool
	u.overdrafts += change.overdrafts
}

// A Pool has the shares of all connections. It keeps nothing for a user who has none.
type Pool struct {
	limits func() Limits

	mu    sync.Mutex // guards the rest, and every user and share
	total Usage
	users map[string]*user
}

type user struct {
	name   string
	held   Usage
	shares map[*Share]struct{}
	// yielding holds a value for each of the user's goroutines that is in Yield.
	yielding chan struct{}
}

// maxYielding keeps every core busy, and the queue for each short.
var maxYielding = 2 * runtime.GOMAXPROCS(0)

// NewPool returns a pool that asks for the limits each time it needs them.
func NewPool(limits func() Limits) *Pool {
	return &Pool{limits: limits, users: map[string]*user{}}
}

// Total returns what all users hold.
func (p *Pool) Total() Usage {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.total
}

var (
	errMemoryFull  = errors.New("the gateway's memory budget is used up")
	errMemoryTight = errors.New("the gateway is short of memory, and you hold more than your share; close something")
	errSpoolFull   = errors.New("the gateway's spool budget is used up")
	errShed        = errors.New("the gateway ran out of memory, and you held the most")
)

// Exhausted says which budget is used up for everyone, if either is.
func (p *Pool) Exhausted() error {
	// Less than this would not take one more login, or one channel's window.
	const margin = 2 << 20
	limits := p.limits()
	total := p.Total()
	if total.Memory()+margin > limits.usable() {
		return errMemoryFull
	}
	if total.Spool+margin > limits.Spool {
		return errSpoolFull
	}
	return nil
}

// Shed ends a quarter of the connections of the user who holds the most, and returns who that is. It is
// the last resort, for memory that the pool cannot see.
func (p *Pool) Shed() (name string, ended int) {
	name, shares := p.chooseToShed()
	for _, share := range shares {
		share.end(errShed)
	}
	return name, len(shares)
}

func (p *Pool) chooseToShed() (name string, chosen []*Share) {
	p.mu.Lock()
	defer p.mu.Unlock()
	heaviest := &user{}
	for _, candidate := range p.users {
		if candidate.held.Memory() > heaviest.held.Memory() {
			heaviest = candidate
		}
	}
	for share := range heaviest.shares {
		if 4*len(chosen) < len(heaviest.shares) {
			chosen = append(chosen, share)
		}
	}
	return heaviest.name, chosen
}

// A Share is what one connection holds. The connection's data channels count their buffers against it too.
type Share struct {
	pool   *Pool
	user   *user
	end    func(cause error)
	closed chan struct{}

	held Usage
}

// Open returns an empty share, which must be closed. end ends its connection.
func (p *Pool) Open(name string, end func(cause error)) *Share {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.users[name] == nil {
		p.users[name] = &user{name: name, shares: map[*Share]struct{}{}, yielding: make(chan struct{}, maxYielding)}
	}
	share := &Share{pool: p, user: p.users[name], end: end, closed: make(chan struct{})}
	share.user.shares[share] = struct{}{}
	return share
}

// Close gives back all that the share holds. Nothing is counted after it.
func (s *Share) Close() {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	s.addLocked(Usage{Fixed: -s.held.Fixed, Data: -s.held.Data, Spool: -s.held.Spool, overdrafts: -s.held.overdrafts})
	close(s.closed)
	delete(s.user.shares, s)
	if len(s.user.shares) == 0 {
		delete(s.pool.users, s.user.name)
	}
}

func (s *Share) add(change Usage) {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	s.addLocked(change)
}

func (s *Share) addLocked(change Usage) {
	if isClosed(s.closed) {
		return
	}
	s.held.add(change)
	s.user.held.add(change)
	s.pool.total.add(change)
}

// Reserve counts a fixed cost, or says why there is no room for it.
func (s *Share) Reserve(size int64) error {
	limits := s.pool.limits()
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	after := s.pool.total.Memory() + size
	if after > limits.tight() && s.user.held.Memory() > limits.lightUse() {
		return errMemoryTight
	}
	if after > limits.usable() {
		return errMemoryFull
	}
	s.addLocked(Usage{Fixed: size})
	return nil
}

// ReserveSpare is Reserve for buffers that the user can do without. It reports whether they fit in half of
// the user's budget and a third of what is usable, so that they keep nobody out.
func (s *Share) ReserveSpare(size int64) bool {
	limits := s.pool.limits()
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	if s.user.held.Memory()+size > limits.MemoryPerUser/2 || s.pool.total.Memory()+size > limits.usable()/3 {
		return false
	}
	s.addLocked(Usage{Fixed: size})
	return true
}

// Release gives back what Reserve or ReserveSpare counted.
func (s *Share) Release(size int64) { s.add(Usage{Fixed: -size}) }

// Hold counts data that waits in memory. A negative size gives it back.
func (s *Share) Hold(size int64) { s.add(Usage{Data: size}) }

// Crowded reports whether the user's data must be slowed.
func (s *Share) Crowded() bool {
	crowded, _ := s.pressure()
	return crowded
}

// These keep overdrafts to a small part of the memory.
const (
	maxOverdraftsPerUser = 2
	maxOverdrafts        = 8
)

func (s *Share) takeOverdraft() bool {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	if s.user.held.overdrafts >= maxOverdraftsPerUser || s.pool.total.overdrafts >= maxOverdrafts {
		return false
	}
	s.addLocked(Usage{overdrafts: 1})
	return true
}

func (s *Share) returnOverdraft() { s.add(Usage{overdrafts: -1}) }

// isLarge reports whether the user has so much open, or memory is so short, that small buffers matter
// more than speed.
func (s *Share) isLarge() bool {
	limits := s.pool.limits()
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	return s.user.held.Fixed > limits.lightUse() || s.pool.total.Fixed > limits.usable()/3
}

// Yield sends the caller to the back of the queue for the CPU. Go shares that among goroutines, so a user with
// thousands would get nearly all of it. Here, all but a few of theirs wait outside the queue.
func (s *Share) Yield() {
	if !s.isLarge() {
		return
	}
	s.user.yielding <- struct{}{}
	runtime.Gosched()
	<-s.user.yielding
}

// pressure reports whether the user's data must be slowed, and whether that data is part of the cause.
func (s *Share) pressure() (crowded, overBudget bool) {
	limits := s.pool.limits()
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	if s.user.held.Data >= limits.MemoryPerUser {
		return true, true
	}
	crowded = s.pool.total.Memory() >= limits.tight()
	return crowded, crowded && s.user.held.Data > limits.lightUse()
}

// ReserveSpool counts bytes in temporary files, or says why there is no room for them.
func (s *Share) ReserveSpool(size int64) error {
	limits := s.pool.limits()
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	// Whatever the settings, one user cannot take it all.
	own := min(limits.SpoolPerUser, limits.Spool/2)
	if s.user.held.Spool+size > own {
		return fmt.Errorf("over the gateway's limit of %d MiB for one user", own>>20)
	}
	if s.pool.total.Spool+size > limits.Spool {
		return errSpoolFull
	}
	s.addLocked(Usage{Spool: size})
	return nil
}

// ReleaseSpool gives back what ReserveSpool counted.
func (s *Share) ReleaseSpool(size int64) { s.add(Usage{Spool: -size}) }
