package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/smithy-go"
	"golang.org/x/crypto/ssh"
	"golang.org/x/time/rate"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/aws/datachannel"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/reach"
	"github.com/ssm-proxy/ssm-proxy/internal/login/keys"
	"github.com/ssm-proxy/ssm-proxy/internal/resolve"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/internal/transport"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/forward"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/ssm"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/memnet"
)

const (
	ownAccount = "111122223333"

	webID = "i-0000000000000000a"
	dbID  = "i-0000000000000000b"

	// pushedKeyLife is how long EC2 Instance Connect keeps a key.
	pushedKeyLife = time.Minute
	echoPort      = 7
)

// fakeAWS is the resolver, the transport and the pusher, with an SSH server on each instance.
// Its settings may be changed while the gateway is idle.
type fakeAWS struct {
	instances    []target.Target
	hostKey      ssh.Signer
	algorithms   ssh.Config
	banner       string
	servePort    func(net.Conn) // on echoPort
	dialDelay    time.Duration
	lookupErr    error
	dialErr      error
	pushErr      error
	broken, hung map[string]bool // by role
	offline      map[string]bool // by id
	quota        *rate.Limiter   // of StartSession; may be nil

	mu       sync.Mutex // guards recorded
	recorded calls
}

// calls is what has been asked of AWS and of the instances.
type calls struct {
	lookups    int
	pushes     []pushed
	streams    []*fakeStream
	reasons    []string
	roles      []string // of each session that was asked for
	commands   []string
	keepAlives int
}

type pushed struct {
	instance string
	osUser   string
	key      string // its fingerprint
	at       time.Time
}

func instance(id, name string) target.Target {
	facts := target.Facts{State: "running", Account: ownAccount, Tags: map[string]string{"Name": name}}
	return target.Target{Kind: target.Instance, ID: id, Name: name, LookedUp: true, Facts: facts}
}

func newFakeAWS() *fakeAWS {
	return &fakeAWS{
		hostKey:   newSigner(),
		servePort: func(conn net.Conn) { _, _ = io.Copy(conn, conn) },
		instances: []target.Target{
			instance(webID, "web-1"),
			instance(dbID, "db-1"),
			instance("i-0000000000000000c", "web-twin"),
			instance("i-0000000000000000d", "web-twin"),
		},
	}
}

func (f *fakeAWS) cloud() *reach.Cloud {
	return &reach.Cloud{
		Configs:  awsapi.Fixed(aws.Config{Region: "eu-west-1"}),
		Resolver: resolve.Resolver{Catalog: f},
		ServicesFor: func(_ *config.Config, _, reason string, _ datachannel.Allowance) reach.Services {
			f.record(func(c *calls) { c.reasons = append(c.reasons, reason) })
			return reach.Services{Configs: noConsole{}, Transport: f, Pusher: f}
		},
	}
}

// noConsole denies the reading of consoles without calling the real SDK, so that a first use pins its key.
type noConsole struct{}

func (noConsole) Config(context.Context, target.Scope) (aws.Config, error) {
	denial := &smithy.GenericAPIError{Code: "UnauthorizedOperation"}
	return aws.Config{}, &smithy.OperationError{ServiceID: "EC2", OperationName: "GetConsoleOutput", Err: denial}
}

func (f *fakeAWS) record(change func(*calls)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change(&f.recorded)
}

func (f *fakeAWS) snapshot() calls {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.recorded
}

// calls waits until the gateway is idle.
func (f *fakeAWS) calls() calls {
	synctest.Wait()
	return f.snapshot()
}

func (c calls) openStreams() int {
	open := 0
	for _, stream := range c.streams {
		if !stream.closed.Load() {
			open++
		}
	}
	return open
}

func (f *fakeAWS) List(ctx context.Context, scope target.Scope) ([]target.Target, error) {
	f.record(func(c *calls) { c.lookups++ })
	if f.hung[scope.Role] {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	if f.broken[scope.Role] {
		return nil, errors.New("cannot assume the role")
	}
	account := cmp.Or(policy.AccountNumber(scope), ownAccount)
	all := slices.DeleteFunc(slices.Clone(f.instances), func(t target.Target) bool {
		return t.Account != account || t.Region != "" && t.Region != scope.Region
	})
	for i := range all {
		all[i].Scope = scope
	}
	return all, f.lookupErr
}

func (f *fakeAWS) Running(ctx context.Context, scope target.Scope, _ resolve.Filter) ([]target.Target, error) {
	all, err := f.List(ctx, scope)
	return slices.DeleteFunc(all, target.Target.IsStopped), err
}

func (f *fakeAWS) Matches(ctx context.Context, query target.Query) ([]target.Target, error) {
	all, err := f.List(ctx, query.Scope)
	if err != nil {
		return nil, err
	}
	named := slices.DeleteFunc(all, func(t target.Target) bool { return t.Name != query.Name && t.ID != query.Name })
	if len(named) == 0 {
		return nil, target.ErrNotFound
	}
	return named, nil
}

func (f *fakeAWS) Describe(ctx context.Context, t target.Target) (target.Target, error) {
	found, err := f.Matches(ctx, target.Query{Name: t.ID, Scope: t.Scope})
	if err != nil {
		return t, err
	}
	return found[0], nil
}

func (f *fakeAWS) Online(_ context.Context, _ target.Scope, ids []string) ([]string, error) {
	return ids, nil
}

func (f *fakeAWS) Delivery() keys.Delivery { return keys.ByInstanceConnect }

func (f *fakeAWS) Push(_ context.Context, to target.Target, osUser string, key ssh.PublicKey) error {
	if f.pushErr != nil {
		return f.pushErr
	}
	push := pushed{instance: to.ID, osUser: osUser, key: ssh.FingerprintSHA256(key), at: time.Now()}
	f.record(func(c *calls) { c.pushes = append(c.pushes, push) })
	return nil
}

func (f *fakeAWS) Dial(ctx context.Context, to target.Target, port int) (transport.Stream, error) {
	f.record(func(c *calls) { c.roles = append(c.roles, to.Scope.Role) })
	select {
	case <-time.After(f.dialDelay):
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if f.dialErr != nil {
		return nil, f.dialErr
	}
	if f.offline[to.ID] {
		return nil, &smithy.GenericAPIError{Code: "TargetNotConnected", Message: to.ID + " is not connected."}
	}
	if f.quota != nil && !f.quota.Allow() {
		return nil, awsapi.Explain(&smithy.GenericAPIError{Code: "ThrottlingException", Message: "Rate exceeded"})
	}
	near, far := memnet.Pipe()
	stream := &fakeStream{Conn: near, far: far}
	f.record(func(c *calls) {
		c.streams = append(c.streams, stream)
		stream.id = fmt.Sprint("session-", len(c.streams))
	})
	if port == echoPort {
		go f.servePort(far)
	} else {
		go f.serveSSH(far, to.ID)
	}
	return stream, nil
}

// Forward always fails, because a forwarding session needs a real data channel.
func (f *fakeAWS) Forward(_ context.Context, via target.Target, _ ssm.Forwarding) (*forward.Tunnel, string, error) {
	f.record(func(c *calls) { c.roles = append(c.roles, via.Scope.Role) })
	return nil, "", errors.New("the agent is too old")
}

type fakeStream struct {
	net.Conn
	far    *memnet.Conn
	id     string
	closed atomic.Bool
}

func (s *fakeStream) ID() string { return s.id }

func (s *fakeStream) Sync() error { return nil }

func (s *fakeStream) Abort() { _ = s.Close() }

func (s *fakeStream) Close() error {
	s.closed.Store(true)
	return s.Conn.Close()
}
