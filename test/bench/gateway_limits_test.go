package bench

import (
	"context"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sync/errgroup"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/process"
)

const (
	crowdConfig = `
users: {greedy: {keys: [<greedy>]}, second: {keys: [<second>]}, third: {keys: [<third>]}, other: {keys: [<other>]}}
rules:
  - name: all
    users: [greedy, second, third, other]
    targets: {tags: {Name: web}}
    login: {as: [ec2-user]}`
	// quickStarts only shortens the setting up. It changes no budget.
	quickStarts = "\nlimits: {sessions_per_second: 1000, sessions_per_second_per_user: 1000}"

	webRoute    = "ec2-user+web"
	gibibyteMB  = float64(1<<30) / mb
	mostPerUser = 1024 // connections, and channels
)

// A crowd is a gateway with the default budgets.
type crowd struct {
	*rig.Gateway
	b *testing.B
}

func newCrowd(b *testing.B, limits string) *crowd {
	return serveCrowd(b, newCrowdRig(b), crowdConfig+limits)
}

func newCrowdRig(b *testing.B) *rig.Rig {
	r := rig.New(b, sandbox.Options{Instances: []sandbox.InstanceSpec{{Name: "web"}}, RTT: roundTrip, TLS: true})
	r.Setenv("AWS_CA_BUNDLE", r.CAFile())
	if err := serveSSH(b.Context(), r.Instance); err != nil {
		b.Fatal(err)
	}
	return r
}

func serveCrowd(b *testing.B, r *rig.Rig, config string) *crowd {
	g := r.NewGateway("gateway", config)
	g.Timeout = time.Hour
	// Thousands of sessions may outlast the gateway's time to stop.
	b.Cleanup(func() {
		for _, session := range r.OpenSessions() {
			session.Close("")
		}
	})
	return &crowd{Gateway: g.Serve(), b: b}
}

// A caller is a user whose clients are in this process.
type caller struct {
	ctx     context.Context // ends before the gateway is stopped
	gateway string
	key     ssh.Signer
}

func (c *crowd) caller(user string) caller {
	return caller{ctx: c.b.Context(), gateway: c.Address, key: c.Rig.Key(user)}
}

func (c caller) connect(route string) (*ssh.Client, *freezable, error) {
	conn, err := net.Dial("tcp", c.gateway)
	if err != nil {
		return nil, nil, err
	}
	context.AfterFunc(c.ctx, func() { _ = conn.Close() })
	socket := &freezable{Conn: conn, over: c.ctx.Done()}
	client, channels, requests, err := ssh.NewClientConn(socket, "gateway", &ssh.ClientConfig{
		User: route, Auth: []ssh.AuthMethod{ssh.PublicKeys(c.key)}, HostKeyCallback: ssh.InsecureIgnoreHostKey(),
	})
	if err != nil {
		return nil, nil, err
	}
	return ssh.NewClient(client, channels, requests), socket, nil
}

// start logs in, and starts a command.
func (c caller) start(command string) (stdin io.Writer, _ *freezable, _ error) {
	client, socket, err := c.connect(webRoute)
	if err != nil {
		return nil, nil, err
	}
	session, err := client.NewSession()
	if err != nil {
		return nil, nil, err
	}
	stdin, _ = session.StdinPipe()
	return stdin, socket, session.Start(command)
}

func repeat(times int, work func(n int) error) error {
	var group errgroup.Group
	group.SetLimit(32)
	for n := range times {
		group.Go(func() error { return work(n) })
	}
	return group.Wait()
}

// loginSeconds times the other user's `ssh host true` 11 times, or as often as fits in 25 s.
func (c *crowd) loginSeconds(pause time.Duration) []float64 {
	var seconds []float64
	deadline := time.Now().Add(25 * time.Second)
	for len(seconds) < 11 && time.Now().Before(deadline) {
		time.Sleep(pause)
		began := time.Now()
		result := c.As("other", "ssh", "-oLogLevel=ERROR", webRoute+"@gateway", "true").Run()
		if result.Code != 0 {
			c.b.Fatalf("a login failed after %v: %s", time.Since(began), result.Stderr)
		}
		seconds = append(seconds, time.Since(began).Seconds())
	}
	return seconds
}

func (c *crowd) loginAlone() float64 { return median(c.loginSeconds(0)) }

func (c *crowd) compareLogins(when string, alone float64, target string) {
	seconds := c.loginSeconds(2 * time.Second)
	compare("another's login "+when, "s", median(seconds), alone, target)
	fmt.Printf("  the longest of %d took %.3f s\n", len(seconds), slices.Max(seconds))
}

func (c *crowd) reportMemory() {
	peak := memoryMB(process.Process{Process: c.Process}, "VmHWM")
	compare("peak resident memory", "MB", peak, gibibyteMB, "under 1")
	fmt.Printf("  now: %.0f connections, %.0f channels, %.0f MB counted, %.0f MB of heap, %.0f MB of stacks, "+
		"%.0f MB spooled; shed %d times; %s",
		c.Metric("ssm_gatewayd_connections"), c.Metric("ssm_gatewayd_channels"),
		c.Metric("ssm_gatewayd_budget_memory_bytes")/mb, c.Metric("go_memstats_heap_alloc_bytes")/mb,
		c.Metric("go_memstats_stack_inuse_bytes")/mb, c.Metric("ssm_gatewayd_budget_spool_bytes")/mb,
		strings.Count(c.Err.String(), "out of memory"), c.readiness())
	if peak >= gibibyteMB {
		c.b.Error("the gateway outgrew 1 GiB")
	}
}

func (c *crowd) readiness() string {
	_, body := c.Get("/readyz")
	return "/readyz: " + body
}

// BenchmarkGatewayIdle holds 3,000 logins open, each with a running command.
func BenchmarkGatewayIdle(b *testing.B) {
	c := newCrowd(b, quickStarts)
	alone := c.loginAlone()
	users := []string{"greedy", "second", "third"}
	err := repeat(3000, func(n int) error {
		_, _, err := c.caller(users[n%len(users)]).start("wait")
		return err
	})
	if err != nil {
		b.Fatal(err)
	}
	c.compareLogins("beside 3,000", alone, "2 or less")
	c.reportMemory()
}

// BenchmarkGatewayTurns has one user ask for 120 logins where AWS allows 3 a second.
func BenchmarkGatewayTurns(b *testing.B) {
	const logins, perSecond = 120, 3
	c := newCrowd(b, "")
	alone := c.loginAlone()
	c.Rig.Limit(sandbox.StartSession, perSecond, perSecond)
	began := time.Now()
	var all sync.WaitGroup
	for range logins {
		all.Go(func() {
			if _, _, err := c.caller("greedy").start("wait"); err != nil {
				b.Error(err)
			}
		})
	}
	c.compareLogins("in the queue", alone, fmt.Sprintf("%.2f or less, for one turn more", 1+1.0/perSecond/alone))
	all.Wait()
	compare("all the logins", "s", time.Since(began).Seconds(), float64(logins+11)/perSecond, "near 1")
	fmt.Printf("  %.0f starts were throttled\n", c.Metric("ssm_gatewayd_throttled_starts_total"))
}
