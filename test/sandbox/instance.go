package sandbox

import (
	"context"
	"net"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/ssm-proxy/ssm-proxy/test/sandbox/memnet"
)

// State is an instance's state, as EC2 names it.
type State string

// The states that an instance can be in.
const (
	Starting     State = "pending"
	Running      State = "running"
	Stopping     State = "stopping"
	ShuttingDown State = "shutting-down"
	Stopped      State = "stopped"
	Terminated   State = "terminated"
)

// Instance is one machine. Its port 22 is a real sshd, started on first use,
// whose users all run as the user of this process.
type Instance struct {
	sandbox *Sandbox
	spec    InstanceSpec
	dir     string
	sshd    *sshd
	workers chan struct{} // Holds a token for each running script.

	mu           sync.Mutex
	state        State
	runningAt    time.Time // When Starting turns into Running.
	connectedAt  time.Time
	disconnected bool
	handlers     map[int]func(net.Conn)
	keys         map[string][]pushedKey // By OS user.
	console      *string                // Nil until SetConsoleOutput.
	commands     commandSettings
	ranCommands  bool
}

func newInstance(s *Sandbox, spec InstanceSpec) (*Instance, error) {
	i := &Instance{
		sandbox:      s,
		spec:         spec,
		dir:          filepath.Join(s.dir, spec.ID),
		workers:      make(chan struct{}, commandWorkers),
		disconnected: spec.Disconnected || spec.Unmanaged,
		handlers:     map[int]func(net.Conn){},
		keys:         map[string][]pushedKey{},
	}
	i.sshd = &sshd{instance: i}
	i.SetState(spec.State)
	if err := i.makeFiles(); err != nil {
		return nil, err
	}
	return i, i.ReplaceHostKeys()
}

// Spec returns the instance's spec, with the defaults filled in.
func (i *Instance) Spec() InstanceSpec { return i.spec }

// ID returns the instance's id.
func (i *Instance) ID() string { return i.spec.ID }

// Home returns an OS user's home folder. Its .ssh/authorized_keys is honoured.
func (i *Instance) Home(user string) string { return filepath.Join(i.dir, "home", user) }

// State returns the instance's state.
func (i *Instance) State() State {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.currentState()
}

// SetState changes the state; Starting begins a boot. Open sessions carry on.
func (i *Instance) SetState(state State) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.enter(state)
}

// Connected reports whether StartSession would find the agent.
func (i *Instance) Connected() bool {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.currentState() == Running && !i.disconnected && !time.Now().Before(i.connectedAt)
}

// SetConnected connects the agent to SSM, or disconnects it.
func (i *Instance) SetConnected(connected bool) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.disconnected = !connected
}

// start is StartInstances.
func (i *Instance) start() (before, after State) {
	i.mu.Lock()
	defer i.mu.Unlock()
	before = i.currentState()
	if before != Stopped {
		return before, before
	}
	i.enter(Starting)
	return before, Starting
}

// enter is called under mu.
func (i *Instance) enter(state State) {
	i.state, i.connectedAt = state, time.Time{}
	if state == Starting {
		i.runningAt = time.Now().Add(i.spec.BootTime)
		i.connectedAt = i.runningAt.Add(i.spec.AgentDelay)
	}
}

// currentState is called under mu.
func (i *Instance) currentState() State {
	if i.state == Starting && !time.Now().Before(i.runningAt) {
		return Running
	}
	return i.state
}

// Serve gives each connection to a port, 22 included, to handle, and closes it
// when handle returns. Sandbox.Close waits for that. A nil handle undoes Serve.
func (i *Instance) Serve(port int, handle func(net.Conn)) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.handlers[port] = handle
}

// Dial connects to a port on the instance directly, as its agent does.
func (i *Instance) Dial(ctx context.Context, port int) (net.Conn, error) {
	i.mu.Lock()
	handle := i.handlers[port]
	i.mu.Unlock()
	switch {
	case handle != nil:
		near, far := memnet.Pipe()
		i.sandbox.wg.Go(func() {
			handle(far)
			_ = far.Close() // The handler may have closed it.
		})
		return near, nil
	case port == 22:
		addr, err := i.SSHAddr()
		if err != nil {
			return nil, err
		}
		return new(net.Dialer).DialContext(ctx, "tcp", addr)
	}
	return nil, syscall.ECONNREFUSED
}
