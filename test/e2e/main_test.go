// Package e2e tests the programs as their users run them, against the sandbox.
package e2e

import (
	"io"
	"net"
	"sync"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

func TestMain(m *testing.M) { rig.Main(m) }

// parallel is the rig of a test that nothing but correctness can fail. Tests that
// promise a time limit run alone, with rig.New.
func parallel(t *testing.T, options sandbox.Options) *rig.Rig {
	t.Parallel()
	return rig.New(t, options)
}

// quick is parallel for a test of settings or messages, which starts the client often and needs no race detector.
func quick(t *testing.T, options sandbox.Options) *rig.Rig {
	return parallel(t, options).UseQuickClient()
}

const echoPort = "7"

func echo(conn net.Conn) { _, _ = io.Copy(conn, conn) }

func serveEcho(instance *sandbox.Instance) { instance.Serve(7, echo) }

// connected starts `connect` to an echo server, and waits until it works. Closing its stdin ends it cleanly.
func connected(r *rig.Rig, flags ...string) (*rig.Command, io.WriteCloser) {
	r.T.Helper()
	serveEcho(r.Instance)
	proxy := r.Proxy(append([]string{"connect", r.Login, echoPort, "--reply-wait=100ms"}, flags...)...)
	stdin := proxy.StartPiped()
	echoes(r, proxy, stdin, "ready")
	return proxy, stdin
}

func echoes(r *rig.Rig, command *rig.Command, stdin io.Writer, text string) {
	r.T.Helper()
	_, _ = io.WriteString(stdin, text)
	command.Out.Await(r.T, text)
}

func logIn(r *rig.Rig) {
	r.T.Helper()
	r.SSH(r.Login, "true").OK()
}

func atOnce(n int, run func(i int)) {
	var all sync.WaitGroup
	for i := range n {
		all.Go(func() { run(i) })
	}
	all.Wait()
}

// listen serves loopback connections until the test ends, and returns the address.
func listen(t testing.TB, handle func(net.Conn)) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer func() { _ = conn.Close() }()
				handle(conn)
			}()
		}
	}()
	return listener.Addr().String()
}

// awaitDial connects to something that is about to listen.
func awaitDial(t *testing.T, network, address string) (conn net.Conn) {
	t.Helper()
	rig.Await(t, "a listener on "+address, func() bool {
		var err error
		conn, err = net.Dial(network, address)
		return err == nil
	})
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func roundTrip(t *testing.T, conn net.Conn, text string) {
	t.Helper()
	go func() { _, _ = io.WriteString(conn, text) }()
	got := make([]byte, len(text))
	if _, err := io.ReadFull(conn, got); err != nil {
		t.Error(err)
	}
	rig.Same(t, string(got), text)
}

// refusingPort returns a loopback address that refuses connections until the test ends. It is the near end of a
// connection, so that no other test's server can be given it.
func refusingPort(t testing.TB) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}}
	holder, err := dialer.Dial("tcp", listener.Addr().String())
	must(t, err)
	t.Cleanup(func() { _ = holder.Close() })
	return holder.LocalAddr().String()
}

// closedPort returns a loopback address on which nothing listens yet.
func closedPort(t testing.TB) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	return listener.Addr().String()
}
