package e2e

import (
	"io"
	"net"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/channel"
)

var openedPort = regexp.MustCompile(`Port (\d+) opened`)

// clientView is what a client got, and whether it was told that all went well.
type clientView struct {
	reply     string
	succeeded bool
}

// askOverTCP sends a request and the end of its input, and reads the reply.
func askOverTCP(conn net.Conn, request string) clientView {
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	written := make(chan error, 1)
	go func() {
		_, err := io.WriteString(conn, request)
		_ = conn.(*net.TCPConn).CloseWrite()
		written <- err
	}()
	reply, err := io.ReadAll(conn)
	return clientView{string(reply), <-written == nil && err == nil}
}

// A streamWay sends a request to a port of the instance, and returns our process.
type streamWay func(t *testing.T, r *rig.Rig, port, request string) (*rig.Command, func() clientView)

func onStdio(command *rig.Command, request string) (*rig.Command, func() clientView) {
	return command.Input(request).Start(), func() clientView {
		result := command.Wait()
		return clientView{result.Stdout, result.Code == 0}
	}
}

func onPort(t *testing.T, command *rig.Command, address, request string) (*rig.Command, func() clientView) {
	conn, seen := awaitDial(t, "tcp", address), make(chan clientView, 1)
	go func() { seen <- askOverTCP(conn, request) }()
	return command, func() clientView { return <-seen }
}

func streamWays(plugin string) map[string]streamWay {
	return map[string]streamWay{
		"connect": func(_ *testing.T, r *rig.Rig, port, request string) (*rig.Command, func() clientView) {
			return onStdio(r.Proxy("connect", r.Instance.ID(), port), request)
		},
		"plugin": func(_ *testing.T, r *rig.Rig, port, request string) (*rig.Command, func() clientView) {
			return onStdio(callPlugin(r, plugin, sandbox.SSHDocument, "portNumber="+port), request)
		},
		"forward": func(t *testing.T, r *rig.Rig, port, request string) (*rig.Command, func() clientView) {
			command, addresses := forwarding(r, r.Instance.ID(), "0:"+port)
			return onPort(t, command, addresses[0], request)
		},
		"plugin forward": func(t *testing.T, r *rig.Rig, port, request string) (*rig.Command, func() clientView) {
			command := callPlugin(r, plugin, sandbox.ForwardDocument, "portNumber="+port).Start()
			command.Out.Await(t, "Waiting for connections")
			return onPort(t, command, "127.0.0.1:"+openedPort.FindStringSubmatch(command.Out.String())[1], request)
		},
		// This client ignores every error, so only forward itself can report one.
		"forward command": func(_ *testing.T, r *rig.Rig, port, request string) (*rig.Command, func() clientView) {
			script := openForward + "cat <&0 >&3 & cat <&3; true"
			return onStdio(r.Proxy("forward", r.Instance.ID(), "-L", "0:"+port, "--", "bash", "-c", script), request)
		},
	}
}

// A streamServer returns what it read. It calls halfWay once, which is when any fault strikes.
type streamServer func(conn net.Conn, size int, halfWay func()) string

func readUpTo(conn net.Conn, size int) string {
	got, _ := io.ReadAll(io.LimitReader(conn, int64(size)))
	return string(got)
}

func answersInHalves(pause time.Duration) streamServer {
	return func(conn net.Conn, size int, halfWay func()) string {
		got, reply := readUpTo(conn, size), rig.Noise(30<<10)
		_, _ = io.WriteString(conn, reply[:len(reply)/2])
		time.Sleep(pause)
		halfWay()
		_, _ = io.WriteString(conn, reply[len(reply)/2:])
		return got
	}
}

func readsSlowlyAndTalks(conn net.Conn, size int, _ func()) (got string) {
	for range 2 {
		got += readUpTo(conn, size/2)
		time.Sleep(time.Second)
		_, _ = io.WriteString(conn, "progress\n")
	}
	return got
}

func diesEarly(conn net.Conn, size int, _ func()) string {
	got := readUpTo(conn, size/30)
	_, _ = conn.Read(make([]byte, 1)) // The rest of this segment stays unread.
	return got
}

func takesAnUpload(conn net.Conn, size int, halfWay func()) string {
	got := readUpTo(conn, size/30)
	halfWay()
	return got + readUpTo(conn, size-len(got))
}

func TestSuccessMeansThatBothEndsGotWhatTheyGetOverTCP(t *testing.T) {
	t.Parallel()
	closeWith := func(reason string) func(*channel.Session, *rig.Command) {
		return func(s *channel.Session, _ *rig.Command) { s.Close(reason) }
	}
	// docs/forwarding.md lists what a session of one stream cannot show.
	oneStream := []string{"connect", "plugin"}
	for name, c := range map[string]struct {
		size       int
		server     streamServer
		fault      func(*channel.Session, *rig.Command)
		mustWork   bool
		unknowable []string
	}{
		"a late answer":            {size: 10, server: answersInHalves(1500 * time.Millisecond), mustWork: true},
		"a slow reader that talks": {size: 200 << 10, server: readsSlowlyAndTalks, mustWork: true},
		"a server that dies":       {size: 3 << 20, server: diesEarly},
		"a signal": {size: 10, server: answersInHalves(0), fault: func(s *channel.Session, c *rig.Command) {
			c.Signal(syscall.SIGTERM)
			select {
			case <-s.Done():
			case <-time.After(terminationLimit):
			}
		}},
		"a timeout":     {size: 10, server: answersInHalves(0), fault: closeWith("timed out")},
		"a termination": {size: 10, server: answersInHalves(0), fault: closeWith(""), unknowable: oneStream},
		"our outage": {
			size: 200 << 10, server: takesAnUpload, fault: func(s *channel.Session, _ *rig.Command) { s.Reset() },
		},
		"the agent's outage": {size: 10, server: answersInHalves(0), fault: func(s *channel.Session, _ *rig.Command) {
			s.CutAgent(time.Second, false)
		}},
		"a doubled frame": {
			size: 3 << 20, server: takesAnUpload, unknowable: oneStream,
			fault: func(s *channel.Session, _ *rig.Command) { s.DoubleFrame(100 * time.Millisecond) },
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := parallel(t, sandbox.Options{})
			request := rig.Noise(c.size)
			serve := func(halfWay func()) (address string, received <-chan string) {
				got := make(chan string, 1)
				return listen(t, func(conn net.Conn) { got <- c.server(conn, c.size, halfWay) }), got
			}
			address, received := serve(func() {})
			conn := awaitDial(t, "tcp", address)
			direct := sync.OnceValues(func() (clientView, string) { return askOverTCP(conn, request), <-received })
			go direct()

			var checks []func()
			for way, start := range streamWays(usePlugin(r)) {
				if slices.Contains(c.unknowable, way) {
					continue
				}
				index, started := len(checks), make(chan *rig.Command, 1)
				address, received := serve(func() {
					if c.fault != nil {
						c.fault(r.Sessions()[index], <-started)
					}
				})
				must(t, r.Instance.Relay(8000+index, address))
				command, wait := start(t, r, strconv.Itoa(8000+index), request)
				started <- command
				rig.Await(t, "the session", func() bool { return len(r.Sessions()) > index })
				checks = append(checks, func() {
					ours := wait()
					want, wantReceived := direct()
					if ours.succeeded && (ours != want || <-received != wantReceived) || c.mustWork && !ours.succeeded {
						t.Errorf("%s: succeeded: %v, with %d bytes of reply; over TCP: %v, with %d\n%s", way,
							ours.succeeded, len(ours.reply), want.succeeded, len(want.reply), command.Err.String())
					}
				})
			}
			for _, check := range checks {
				check()
			}
		})
	}
}
