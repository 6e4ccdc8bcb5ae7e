package bench

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"regexp"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/net/proxy"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/process"
)

// serveSizes takes a line with two sizes, reads the first and then writes the second. It returns its port.
func (f *field) serveSizes() string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		f.T.Fatal(err)
	}
	f.T.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer func() { _ = conn.Close() }()
				var up, down int64
				_, _ = fmt.Fscanln(conn, &up, &down)
				if _, err := io.CopyN(io.Discard, conn, up); err == nil {
					_, _ = io.CopyN(conn, noise(1000), down)
				}
			}()
		}
	}()
	port := listener.Addr().(*net.TCPAddr).Port
	if err := f.Instance.Relay(port, listener.Addr().String()); err != nil {
		f.T.Fatal(err)
	}
	return strconv.Itoa(port)
}

type dialer func() (net.Conn, error)

// exchange returns the seconds that a new connection takes to send and receive so much.
func (f *field) exchange(dial dialer, up, down int64) float64 {
	began := time.Now()
	conn, err := dial()
	if err != nil {
		f.T.Error(err)
		return 0
	}
	defer func() { _ = conn.Close() }()
	_, _ = fmt.Fprintln(conn, up, down)
	_, _ = io.CopyN(conn, noise(1000), up)
	got, want := make([]byte, down), make([]byte, down)
	_, err = io.ReadFull(conn, got)
	seconds := time.Since(began).Seconds()
	if _, _ = io.ReadFull(noise(1000), want); err != nil || !bytes.Equal(got, want) {
		f.T.Errorf("the reply is not whole: %v", err)
	}
	return seconds
}

// listening starts a forward, and returns its address.
func (f *field) listening(command *rig.Command, ready string) string {
	command.Timeout = time.Hour
	command.Start().Out.Await(f.T, ready)
	f.T.Cleanup(func() { command.SignalGroup(syscall.SIGINT) })
	return "127.0.0.1:" + regexp.MustCompile(`(?:127\.0\.0\.1:|Port )(\d+)`).FindStringSubmatch(command.Out.String())[1]
}

func (f *field) throughProxy(port string, settings ...string) dialer {
	address := f.listening(f.Proxy("forward", f.Login, "-D", "0").With(settings...), "\n")
	socks, _ := proxy.SOCKS5("tcp", address, nil, nil)
	return func() (net.Conn, error) { return socks.Dial("tcp", "127.0.0.1:"+port) }
}

func BenchmarkProxy(b *testing.B) {
	f := newBondField(b)
	port := f.serveSizes()
	ours := f.throughProxy(port)
	var seconds []float64
	for range 21 {
		seconds = append(seconds, f.exchange(ours, 1, 1))
	}
	compare("proxy: connect and ask, round trip", "s", median(seconds), roundTrip.Seconds(), "2 round trips")

	address := f.listening(f.Command("aws", "ssm", "start-session", "--target", f.Instance.ID(),
		"--document-name", sandbox.ForwardDocument, "--parameters", "portNumber="+port), "Waiting for connections")
	official := func() (net.Conn, error) { return net.Dial("tcp", address) }
	compare("proxy: upload, 100 MB against 10", "MB/s",
		100/f.exchange(ours, 100*mb, 1), 10/f.exchange(official, 10*mb, 1), "12 or more")
	compare("proxy: download with a bond", "MB/s",
		100/f.exchange(f.throughProxy(port, useBond), 1, 100*mb), 10/f.exchange(official, 1, 10*mb), "8 or more")

	crowd := func() float64 {
		began := time.Now()
		var all sync.WaitGroup
		for range 500 {
			all.Go(func() { f.exchange(ours, 20_000, 20_000) })
		}
		all.Wait()
		return time.Since(began).Seconds()
	}
	alone := crowd()
	stalled, err := ours()
	if err != nil {
		b.Fatal(err)
	}
	defer func() { _ = stalled.Close() }()
	_, _ = fmt.Fprintln(stalled, 0, 1000*mb)
	time.Sleep(15 * time.Second) // Its buffers fill.
	compare("proxy: 500 at once, with a stall", "s", crowd(), alone, "all whole")
}

func BenchmarkIdleTunnels(b *testing.B) {
	f := newField(b, sandbox.Options{Instances: []sandbox.InstanceSpec{{Name: "bastion"}}})
	file := "tunnels:\n"
	for n := range 20 {
		file += fmt.Sprintf("  t%d: {target: bastion, port: 0, to: %d, via: %s}\n", n, 8000+n, []string{"ssm", "ssh"}[n%2])
	}
	f.Write("ssm-proxy.yaml", file)
	f.Proxy("up", "--detach").OK()
	time.Sleep(time.Second)
	f.EachProcess("ssm-proxy", func(p process.Process) {
		fmt.Printf("20 idle tunnels take %.1f MB and %d sessions   target: under 40 MB, and none\n",
			memoryMB(p, "VmRSS"), len(f.OpenSessions()))
	})
	f.Proxy("down").OK()
}
