package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/tools"
)

// behindSSHD is an instance whose sshd finds the given names on loopback.
func behindSSHD(names ...string) sandbox.Options {
	return sandbox.Options{Instances: []sandbox.InstanceSpec{{Name: "bastion", HostNames: names}}}
}

// forwardingBySSH starts `forward --via ssh`, and returns the address of each -L.
func forwardingBySSH(r *rig.Rig, specs ...string) (*rig.Command, []string) {
	r.T.Helper()
	return startForward(r, []string{"forward", "--via=ssh", "bastion"}, specs)
}

func TestOneLoginCarriesEveryDestinationWithHalfCloses(t *testing.T) {
	r := parallel(t, behindSSHD("db.internal"))
	counter := listen(t, func(conn net.Conn) {
		size, _ := io.Copy(io.Discard, conn)
		_, _ = fmt.Fprint(conn, size)
	})
	heard := make(chan string, 1)
	closesFirst := listen(t, func(conn net.Conn) {
		_ = conn.(*net.TCPConn).CloseWrite()
		text, _ := io.ReadAll(conn)
		heard <- string(text)
	})
	refusing := portOf(refusingPort(t))
	command, addresses := forwardingBySSH(r, "0:db.internal:"+portOf(counter), "0:"+portOf(closesFirst), "0:"+refusing)

	atOnce(20, func(i int) {
		conn := awaitDial(t, "tcp", addresses[0])
		_, _ = io.WriteString(conn, rig.Noise(100<<10+i))
		must(t, conn.(*net.TCPConn).CloseWrite())
		answer, err := io.ReadAll(conn)
		rig.Same(t, fmt.Sprint(string(answer), err), fmt.Sprint(100<<10+i, "<nil>"))
	})
	late := awaitDial(t, "tcp", addresses[1])
	_, err := io.ReadAll(late)
	must(t, err)
	_, _ = io.WriteString(late, "after your end")
	must(t, late.Close())
	rig.Same(t, <-heard, "after your end")

	refused := awaitDial(t, "tcp", addresses[2])
	expectReset(t, refused, "")
	command.Err.Await(t, "closed the connection from "+refused.LocalAddr().String())
	command.Err.Await(t, "cannot connect to localhost:"+refusing)
	command.Signal(syscall.SIGINT)
	wantStatus(t, command.Wait(), 0)
	rig.Same(t, len(r.Sessions()), 1)
}

func TestALostLoginResetsItsConnectionsAndIsReplaced(t *testing.T) {
	r := parallel(t, behindSSHD())
	_, addresses := forwardingBySSH(r, "0:"+portOf(listen(t, echo)))
	cut := awaitDial(t, "tcp", addresses[0])
	roundTrip(t, cut, "before")
	successor, err := r.AddInstance(sandbox.InstanceSpec{Name: "bastion"})
	must(t, err)
	r.Instance.SetState(sandbox.Terminated)
	r.Sessions()[0].Close("")
	expectReset(t, cut, "")
	roundTrip(t, awaitDial(t, "tcp", addresses[0]), "after")
	rig.Same(t, r.OpenSessions()[0].Target(), successor.ID())
}

func TestOverSSHACommandsLastWriteIsDeliveredOrAFailure(t *testing.T) {
	r := parallel(t, behindSSHD())
	var received atomic.Int64
	sink := listen(t, func(conn net.Conn) {
		size, _ := io.Copy(io.Discard, conn)
		received.Store(size)
	})
	send := func(to string, size int) rig.Result {
		return r.Proxy("forward", "--via=ssh", "bastion", "-L", "0:"+portOf(to), "--", "bash", "-c",
			fmt.Sprintf("head -c %d /dev/zero >/dev/tcp/127.0.0.1/$SSM_PROXY_PORT; true", size)).Run()
	}
	wantStatus(t, send(sink, 5<<20), 0)
	rig.Await(t, "all of the upload", func() bool { return received.Load() == 5<<20 })
	for _, result := range []rig.Result{send(refusingPort(t), 10), send(listen(t, func(net.Conn) {}), 20<<20)} {
		wantStatus(t, result, 1)
		rig.Contains(t, result.Stderr, "one of its connections failed")
	}
}

func TestAProxyResolvesNamesOnTheInstance(t *testing.T) {
	tools.Need(t, "curl")
	tools.Need(t, "tofu")
	// The test server's certificate is for example.com.
	r := parallel(t, behindSSHD("example.com"))
	const state = `{"version": 4, "terraform_version": "1.0.0", "serial": 1, "lineage": "x", "resources": [],
		"outputs": {"greeting": {"value": "from the VPC", "type": "string"}}}`
	page := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, state) })
	secure, plain := httptest.NewTLSServer(page), httptest.NewServer(page)
	defer secure.Close()
	defer plain.Close()
	ca := r.Write("ca.pem", string(certificateOf(secure)))
	secureURL, plainURL := "https://example.com:"+portOf(secure.URL), "http://example.com:"+portOf(plain.URL)
	r.Write("main.tf", fmt.Sprintf("terraform {\n  backend \"http\" { address = %q }\n}\n", secureURL))

	const script = `curl -sS --cacert "$0" "$1" && curl -sS "$2" && curl -sS -x "$ALL_PROXY" --cacert "$0" "$1" &&
		export SSL_CERT_FILE=$0 && tofu init >/dev/null && tofu output -raw greeting &&
		! curl -sS https://absent.internal`
	output := r.Proxy("forward", "bastion", "-D", "0", "--", "sh", "-c", script, ca, secureURL, plainURL).
		With("no_proxy=example.com").Says("cannot connect to absent.internal:443")
	rig.Same(t, output, strings.Repeat(state, 3)+"from the VPC")
	rig.Same(t, len(r.Sessions()), 1)
	rig.Contains(t, r.Proxy("doctor", "--for=proxy", "bastion").OK(), "sshd forwards connections")
	r.Proxy("forward", "bastion", "-D", "*:1080").Fails("only on loopback")
	r.Proxy("forward", "bastion", "-D", "0", "--via=ssm").Fails("only over SSH")
}

func TestAnSSHDThatForbidsForwardsIsNamed(t *testing.T) {
	r := quick(t, sandbox.Options{Instances: []sandbox.InstanceSpec{{SSHDConfig: []string{"DisableForwarding yes"}}}})
	result := r.Proxy("doctor", "--for=proxy", r.Login).Run()
	wantStatus(t, result, 1)
	rig.Contains(t, result.Stdout, "sshd does not allow a forward", "AllowTcpForwarding")
}
