package e2e

import (
	"bufio"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/channel"
)

// forwarding starts `forward`, and returns the address of each -L.
func forwarding(r *rig.Rig, target string, specs ...string) (*rig.Command, []string) {
	r.T.Helper()
	return startForward(r, []string{"forward", target}, specs)
}

func startForward(r *rig.Rig, arguments, specs []string) (*rig.Command, []string) {
	r.T.Helper()
	for _, spec := range specs {
		arguments = append(arguments, "-L", spec)
	}
	command := r.Proxy(arguments...).Start()
	var addresses []string
	rig.Await(r.T, "the listeners", func() bool {
		addresses = regexp.MustCompile(`127\.0\.0\.1:\d+\b`).FindAllString(command.Out.String(), -1)
		return len(addresses) == len(specs)
	})
	return command, addresses
}

func portOf(address string) string { return address[strings.LastIndex(address, ":")+1:] }

func TestForwardCarriesManyConnectionsInOneSession(t *testing.T) {
	t.Parallel()
	for _, agent := range []string{"3.3.0.0", "3.1.1511.0", "3.0.196.0"} {
		t.Run(agent, func(t *testing.T) {
			r := parallel(t, sandbox.Options{Instances: []sandbox.InstanceSpec{{AgentVersion: agent}}})
			serveEcho(r.Instance)
			command, addresses := forwarding(r, r.Instance.ID(), "0:7")
			multiplexed := agent != "3.0.196.0"
			atOnce(map[bool]int{true: 20, false: 2}[multiplexed], func(i int) {
				conn := awaitDial(t, "tcp", addresses[0])
				roundTrip(t, conn, rig.Noise(20<<10+i))
				_ = conn.Close()
			})
			command.Signal(syscall.SIGINT)
			command.OK()
			if len(r.Sessions()) != 1 || r.Sessions()[0].Stats().Multiplexed != multiplexed {
				t.Errorf("%d sessions: %+v", len(r.Sessions()), r.Sessions()[0].Stats())
			}
		})
	}
}

func TestCurlVerifiesACertificateThroughAForward(t *testing.T) {
	r := parallel(t, sandbox.Options{})
	caPublic, caKey, _ := ed25519.GenerateKey(nil)
	public, key, _ := ed25519.GenerateKey(nil)
	ca := &x509.Certificate{IsCA: true, BasicConstraintsValid: true, NotAfter: time.Now().Add(time.Hour)}
	ca.Subject.CommonName = "private CA"
	caDER, _ := x509.CreateCertificate(rand.Reader, ca, ca, caPublic, caKey)
	template := &x509.Certificate{DNSNames: []string{"win.corp.test"}, NotAfter: ca.NotAfter}
	leaf, err := x509.CreateCertificate(rand.Reader, template, ca, public, caKey)
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "wsman")
	}))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{leaf}, PrivateKey: key}}}
	server.StartTLS()
	defer server.Close()
	if err := r.Instance.Relay(5986, server.Listener.Addr().String()); err != nil {
		t.Fatal(err)
	}
	_, addresses := forwarding(r, r.Instance.ID(), "0:5986")
	caFile := r.Write("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: caDER})))
	rig.Same(t, r.Command("curl", "-q", "-sS", "--noproxy", "*", "--cacert", caFile,
		"--connect-to", "::"+addresses[0], "https://win.corp.test:5986/").OK(), "wsman")
}

func TestRedisBehindTheInstanceWithTwentyConnections(t *testing.T) {
	r := parallel(t, sandbox.Options{})
	server := closedPort(t)
	r.Command("redis-server", "--bind", "127.0.0.1", "--port", portOf(server), "--save", "").Start()
	_ = awaitDial(t, "tcp", server).Close()
	if err := r.Instance.RelayHost("cache.internal", 6379, server); err != nil {
		t.Fatal(err)
	}
	_, addresses := forwarding(r, r.Instance.ID(), "127.0.0.1:0:cache.internal:6379")
	r.Command("redis-benchmark", "-p", portOf(addresses[0]), "-c", "20", "-n", "1000", "-q", "incr", "counter").OK()
	rig.Same(t, r.Command("redis-cli", "-p", portOf(addresses[0]), "get", "counter").OK(), "1000\n")
}

func TestTheListenerOutlivesItsSession(t *testing.T) {
	r := parallel(t, sandbox.Options{
		Instances: []sandbox.InstanceSpec{{Name: "db"}}, Channel: channel.Options{IdleTimeout: 2 * time.Second},
	})
	serveEcho(r.Instance)
	command, addresses := forwarding(r, "db", "0:7")
	command.Err.Await(t, channel.IdleReason)
	held := awaitDial(t, "tcp", addresses[0])
	roundTrip(t, held, "after an idle timeout")

	r.Instance.Reboot(time.Hour)
	_, _ = io.Copy(io.Discard, held)
	rig.Await(t, "a connection to be turned away", func() bool {
		if conn, err := net.Dial("tcp", addresses[0]); err == nil {
			_, _ = io.Copy(io.Discard, conn)
			_ = conn.Close()
		}
		return strings.Contains(command.Err.String(), "not connected")
	})

	r.Instance.SetState(sandbox.Terminated)
	replacement, err := r.AddInstance(sandbox.InstanceSpec{Name: "db"})
	if err != nil {
		t.Fatal(err)
	}
	serveEcho(replacement)
	roundTrip(t, awaitDial(t, "tcp", addresses[0]), "on another instance")
}

func TestARefusalLeavesTheOtherConnectionsAlone(t *testing.T) {
	r := parallel(t, sandbox.Options{})
	serveEcho(r.Instance)
	command, addresses := forwarding(r, r.Instance.ID(), "0:7")
	open := awaitDial(t, "tcp", addresses[0])
	roundTrip(t, open, "before")
	r.Instance.Serve(7, nil)
	if n, _ := io.Copy(io.Discard, awaitDial(t, "tcp", addresses[0])); n > 0 {
		t.Error("a refused connection got data")
	}
	command.Err.Await(t, "port 7: closed a connection")
	r.Sessions()[0].Bye()
	roundTrip(t, open, "after, and after a resume")
}

func TestAClientThatHalfClosesGetsItsReply(t *testing.T) {
	r := parallel(t, sandbox.Options{})
	sawEnd := make(chan struct{})
	r.Instance.Serve(80, func(conn net.Conn) {
		request, _ := bufio.NewReader(conn).ReadString('\n')
		time.Sleep(time.Second)
		_, _ = io.WriteString(conn, strings.ToUpper(request))
		_, _ = io.Copy(io.Discard, conn)
		close(sawEnd)
	})
	_, addresses := forwarding(r, r.Instance.ID(), "0:80")
	conn := awaitDial(t, "tcp", addresses[0])
	_, _ = io.WriteString(conn, "request\n")
	_ = conn.(*net.TCPConn).CloseWrite()
	expectReset(t, conn, "REQUEST\n") // The server never closed, so nothing says that this is all.
	<-sawEnd
}

func TestAStalledReaderDoesNotFreezeTheRest(t *testing.T) {
	r := parallel(t, sandbox.Options{})
	r.Instance.Serve(19, func(conn net.Conn) {
		if first := make([]byte, 1); readFull(conn, first) && first[0] == '!' {
			_, _ = io.WriteString(conn, rig.Noise(64<<20))
		} else {
			_, _ = conn.Write(first)
			echo(conn)
		}
	})
	command, addresses := forwarding(r, r.Instance.ID(), "0:19")
	stalled, other := awaitDial(t, "tcp", addresses[0]), awaitDial(t, "tcp", addresses[0])
	// The jam begins once the sockets' buffers and forward's are full, which on a busy machine takes long.
	_ = stalled.(*net.TCPConn).SetReadBuffer(4 << 10)
	_, _ = io.WriteString(stalled, "!")
	// If forward never resets the connection, a round trip fails when the rig kills it.
	for !strings.Contains(command.Err.String(), "held up the other") && !t.Failed() {
		roundTrip(t, other, "still here")
		time.Sleep(100 * time.Millisecond)
	}
	roundTrip(t, other, "and afterwards")
	if n, err := io.Copy(io.Discard, stalled); err == nil || r.Sessions()[0].Stats().Down.Bytes > 32<<20 {
		t.Errorf("the stalled connection got %d bytes, then %v", n, err)
	}
}

func readFull(from io.Reader, p []byte) bool {
	_, err := io.ReadFull(from, p)
	return err == nil
}

func TestForwardFailsAtTheStart(t *testing.T) {
	r := parallel(t, sandbox.Options{})
	r.Proxy("forward", r.Instance.ID()).Fails("no -L")
	r.Proxy("forward", r.Instance.ID(), "-L", "80").Fails("[BIND:]PORT:[HOST:]PORT")
	r.Proxy("forward", r.Instance.ID(), "-L", portOf(r.Addr())+":80").Fails("already in use")
	r.Proxy("forward", "nobody", "-L", "0:80").Fails("no instance matches")
	r.Instance.SetConnected(false)
	r.Proxy("forward", r.Instance.ID(), "-L", "0:80", "-L", "0:81").Fails("not connected")
}
