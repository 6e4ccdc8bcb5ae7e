package e2e

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

// awsHost exists only behind the proxies below. Go uses no proxy for loopback.
const awsHost = "aws.sandbox.test"

func splice(a net.Conn, fromA io.Reader, address string) {
	b, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(b, fromA)
		_ = b.Close()
	}()
	_, _ = io.Copy(a, b)
}

// firewall is a CONNECT proxy that leads every host to the sandbox.
type firewall struct {
	address string
	// dropLarge drops, in silence, a ClientHello that would not fit one segment.
	dropLarge    atomic.Bool
	large, small atomic.Int32

	mu    sync.Mutex
	hosts []string
}

func newFirewall(r *rig.Rig) *firewall {
	t := r.T
	f := &firewall{}
	f.address = listen(t, func(conn net.Conn) {
		in := bufio.NewReader(conn)
		request, err := http.ReadRequest(in)
		if err != nil {
			return
		}
		f.mu.Lock()
		f.hosts = append(f.hosts, request.Host)
		f.mu.Unlock()
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n")
		header, err := in.Peek(5)
		if err != nil {
			return
		}
		hello, _ := in.Peek(5 + int(binary.BigEndian.Uint16(header[3:])))
		if name, _, _ := net.SplitHostPort(request.Host); !bytes.Contains(hello, []byte(name)) {
			t.Errorf("no SNI for %s", name)
		}
		if len(hello) <= 1200 {
			f.small.Add(1)
		} else {
			f.large.Add(1)
			if f.dropLarge.Load() {
				_, _ = io.Copy(io.Discard, in)
				return
			}
		}
		splice(conn, in, r.Addr())
	})
	r.Setenv("HTTPS_PROXY", "http://"+f.address)
	r.Setenv("AWS_CA_BUNDLE", r.CAFile())
	return f
}

func (f *firewall) seen() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return strings.Join(f.hosts, " ")
}

func TestThroughARealProxyWithAPassword(t *testing.T) {
	r := parallel(t, sandbox.Options{TLS: true, Host: awsHost})
	upstream, address := newFirewall(r), closedPort(t)
	_, port, _ := net.SplitHostPort(address)
	config := fmt.Sprintf("Listen 127.0.0.1\nPort %s\nBasicAuth me pass.word\nUpstream http %s\n", port, upstream.address)
	r.Command("tinyproxy", "-d", "-c", r.Write("tinyproxy.conf", config)).Start()
	_ = awaitDial(t, "tcp", address).Close()

	// A role, so that a credential provider has to get through as well.
	useProfile(r, "role_arn = "+sandbox.RoleARN+"\nsource_profile = base")
	r.Setenv("HTTPS_PROXY", "http://me:pass%2Eword@"+address)
	r.SSH(r.Login, "true").OK()
	if len(r.Calls(sandbox.AssumeRole)) != 1 {
		t.Error("the role was not assumed")
	}
	for _, setting := range []string{"http://me:guess@" + address, "http://me:guess/x@" + address} {
		result := r.Proxy("connect", r.Instance.ID()).With("HTTPS_PROXY=" + setting).Fails("HTTPS_PROXY")
		rig.Lacks(t, result.Stderr, "guess")
	}
}

func TestAPrivateCA(t *testing.T) {
	r := parallel(t, sandbox.Options{TLS: true})
	r.Proxy("connect", r.Login).Fails("127.0.0.1", "certificate", "AWS_CA_BUNDLE", "ca_bundle")
	r.SSH(r.Login, "true").With("AWS_CA_BUNDLE=" + r.CAFile()).OK()
	useProfile(r, "ca_bundle = "+r.CAFile()+"\nrole_arn = "+sandbox.RoleARN+"\nsource_profile = base")
	r.SSH(r.Login, "true").OK()
}

func TestAFirewallThatDropsPostQuantumHellos(t *testing.T) {
	r := rig.New(t, sandbox.Options{TLS: true, Host: awsHost})
	f := newFirewall(r)
	login := func(settings ...string) (large, small int32) {
		r.SSH("-o", "ConnectTimeout=10", r.Login, "true").With(settings...).OK()
		r.AwaitNoSessions(terminationLimit)
		rig.Await(t, "the proxy to exit", func() bool { return !r.Running("ssm-proxy") })
		return f.large.Swap(0), f.small.Swap(0)
	}
	if large, small := login(); large == 0 || small > 0 {
		t.Errorf("post-quantum was not preferred: %d large, %d small", large, small)
	}
	if large, _ := login("SSM_PROXY_POST_QUANTUM=off"); large > 0 {
		t.Error("off sent a large hello")
	}

	f.dropLarge.Store(true)
	useProfile(r, "role_arn = "+sandbox.RoleARN+"\nsource_profile = base")
	if large, small := login(); large == 0 || small == 0 {
		t.Errorf("the first login sent %d large, %d small", large, small)
	}
	if large, _ := login(); large > 0 {
		t.Error("the stall was not remembered")
	}

	f.dropLarge.Store(false)
	if _, small := login("SSM_PROXY_POST_QUANTUM=on"); small > 0 {
		t.Error("on sent a small hello")
	}
}

func TestEndpoints(t *testing.T) {
	r := parallel(t, sandbox.Options{TLS: true, Host: awsHost})
	f := newFirewall(r)
	r.Setenv("AWS_ENDPOINT_URL", "") // the firewall still keeps everything on loopback
	for host, settings := range map[string][]string{
		"ssm-fips.us-east-1.amazonaws.com": {"AWS_USE_FIPS_ENDPOINT=true"},
		"ssm.us-east-1.api.aws":            {"AWS_USE_DUALSTACK_ENDPOINT=true"},
		"ssm.cn-north-1.amazonaws.com.cn":  {"AWS_REGION=cn-north-1"},
		"ssm.us-gov-west-1.amazonaws.com":  {"AWS_REGION=us-gov-west-1"},
	} {
		r.Proxy("connect", r.Instance.ID()).With(settings...).Run()
		rig.Contains(t, f.seen(), host+":443")
	}
}

func TestSessionsAreSignedForTheirOwnPartition(t *testing.T) {
	t.Parallel()
	for _, region := range []string{"cn-north-1", "us-gov-west-1"} {
		t.Run(region, func(t *testing.T) {
			r := parallel(t, sandbox.Options{Region: region})
			r.SSH(r.Login, "true").OK()
		})
	}
}

func TestMessagesEndpointCarriesTheWebsocketAndItsResumes(t *testing.T) {
	r := parallel(t, sandbox.Options{})
	var sockets atomic.Int32
	endpoint := listen(t, func(conn net.Conn) {
		sockets.Add(1)
		splice(conn, conn, r.Addr())
	})
	proxy, stdin := connected(r, "--messages-endpoint", "http://"+endpoint)
	r.Sessions()[0].Bye()
	echoes(r, proxy, stdin, "again")
	rig.Await(t, "a second websocket at the endpoint", func() bool { return sockets.Load() == 2 })
}

func TestThrottlingIsWaitedOut(t *testing.T) {
	r := parallel(t, sandbox.Options{})
	r.Limit(sandbox.StartSession, 3, 3)
	r.Limit(sandbox.SendSSHPublicKey, 1, 1)
	// On a slow machine the logins alone may stay under the limit.
	r.Inject(sandbox.StartSession, sandbox.Fault{Failure: sandbox.Throttled, Times: 1})
	atOnce(50, func(int) { logIn(r) })
	wasThrottled := func(call sandbox.Call) bool { return call.Outcome == "ThrottlingException" }
	if !slices.ContainsFunc(r.Calls(sandbox.StartSession), wasThrottled) {
		t.Error("no call was throttled")
	}
}

func TestTwentyLoginsShareOnePush(t *testing.T) {
	r := rig.New(t, sandbox.Options{})
	atOnce(20, func(int) { logIn(r) })
	if n := len(r.Calls(sandbox.SendSSHPublicKey)); n != 1 {
		t.Errorf("%d pushes", n)
	}
}

func TestWaitAndStart(t *testing.T) {
	t.Parallel()
	stopped := sandbox.Options{
		Instances: []sandbox.InstanceSpec{{State: sandbox.Stopped, BootTime: time.Second, AgentDelay: time.Second}},
	}
	t.Run("start shows progress on the terminal only", func(t *testing.T) {
		r := parallel(t, stopped)
		var screen rig.Output
		ssh := r.SSH(r.Login, "true").With("SSM_PROXY_START=1")
		ssh.StartOnTerminal(&screen)
		ssh.OK()
		screen.Await(t, "starting the instance")
	})
	t.Run("wait", func(t *testing.T) {
		r := parallel(t, stopped)
		r.Proxy("connect", r.Login, "--wait", "1s").Fails("after waiting 1s", "not connected")
		r.Instance.SetState(sandbox.Starting)
		r.SSH(r.Login, "true").With("SSM_PROXY_WAIT=1m").OK()
		if len(r.Calls(sandbox.StartInstances)) > 0 {
			t.Error("--wait started the instance")
		}
	})
	for action, operation := range map[string]sandbox.Operation{
		"ssm:StartSession": sandbox.StartSession, "ec2:StartInstances": sandbox.StartInstances,
	} {
		t.Run("no retry without "+action, func(t *testing.T) {
			r := parallel(t, stopped)
			r.Deny(action)
			r.Proxy("connect", r.Login, "--start").Fails("IAM action " + action)
			if len(r.Calls(operation)) != 1 {
				t.Errorf("calls: %+v", r.Calls())
			}
		})
	}
}
