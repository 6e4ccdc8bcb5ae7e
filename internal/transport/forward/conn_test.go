package forward

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/datachannel"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/channel"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/memnet"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// dialSole returns both ends of a connection through the sandbox's agent, in memory.
func dialSole(t *testing.T) (client *soleConn, server net.Conn, session *channel.Session) {
	t.Parallel()
	service := channel.NewService(channel.Options{})
	listener := memnet.Listen()
	web := &http.Server{Handler: service}
	go func() { _ = web.Serve(listener) }()
	agentEnd, server := memnet.Pipe()
	session = service.Start(channel.SessionSpec{
		Port:       5432,
		Forwarding: &channel.Forwarding{},
		Dial:       func(context.Context) (net.Conn, error) { return agentEnd, nil },
	})
	t.Cleanup(func() {
		_ = web.Close()
		_ = server.Close()
		service.Close()
	})

	ticket := datachannel.Ticket{URL: "ws://127.0.0.1" + session.Path(), Token: session.Token()}
	config := datachannel.Config{Transport: &http.Transport{DialContext: listener.DialContext}}
	stream, err := datachannel.Dial(t.Context(), ticket, config)
	must(t, err)
	tunnel, err := NewTunnel(stream, &Refusals{}, 0)
	must(t, err)
	conn, err := tunnel.Conn(t.Context())
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(time.Minute))) // turns a hang into a failure
	return conn.(*soleConn), server, session
}

// leaveUnread leaves the relay in the middle of handing "unread" to the client.
func leaveUnread(t *testing.T, client, server net.Conn) {
	t.Helper()
	_, err := io.WriteString(server, ">unread")
	must(t, err)
	_, err = client.Read(make([]byte, 1))
	must(t, err)
}

func TestWritesFailOnceTheSessionHasEndedThoughAReplyIsUnread(t *testing.T) {
	client, server, session := dialSole(t)
	leaveUnread(t, client, server)
	session.Close("an administrator ended it")
	<-client.tunnel.Done()

	_, err := client.Write(make([]byte, 1<<20))
	if _, ok := errors.AsType[*datachannel.ClosedError](err); !ok {
		t.Errorf("Write returned %v", err)
	}
	if reply, err := io.ReadAll(client); string(reply) != "unread" || err == nil {
		t.Errorf("read %q, %v", reply, err)
	}
}

func TestCloseReportsALastWriteThatWasLost(t *testing.T) {
	client, server, session := dialSole(t)
	leaveUnread(t, client, server)
	session.Close("an administrator ended it")
	<-client.tunnel.Done()

	_, writeErr := io.WriteString(client, "lost")
	if closeErr := client.Close(); writeErr == nil && closeErr == nil {
		t.Error("neither Write nor Close reported the loss")
	}
}

func TestAConnectionThatTheServerClosedIsStillOpenToItsCaller(t *testing.T) {
	client, server, _ := dialSole(t)
	leaveUnread(t, client, server)
	must(t, server.Close())
	if reply, err := io.ReadAll(client); string(reply) != "unread" || err != nil {
		t.Errorf("read %q, %v", reply, err)
	}
	must(t, client.SetDeadline(time.Now().Add(time.Minute)))
	if _, err := client.Write(make([]byte, 1<<20)); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("Write returned %v", err)
	}
	must(t, client.Close())
}

func TestAConnectionThatItsCallerClosedSaysSo(t *testing.T) {
	client, server, _ := dialSole(t)
	leaveUnread(t, client, server)
	must(t, client.Close())
	_, readErr := client.Read(make([]byte, 1))
	_, writeErr := client.Write(make([]byte, 1))
	for _, err := range []error{readErr, writeErr, client.SetDeadline(time.Now())} {
		if !errors.Is(err, net.ErrClosed) {
			t.Errorf("got %v", err)
		}
	}
}
