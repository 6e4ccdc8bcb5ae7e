package wsstream_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http/httptest"

	"github.com/ssm-proxy/ssm-proxy/test/sandbox/channel"
	"github.com/ssm-proxy/ssm-proxy/wsstream"
)

func Example() {
	// A stand-in for AWS, whose agent leads to an echo server. With a real account,
	// the ticket comes from StartSession.
	service := channel.NewService(channel.Options{})
	server := httptest.NewServer(service)
	defer server.Close()
	defer service.Close()
	session := service.Start(channel.SessionSpec{Dial: func(context.Context) (net.Conn, error) {
		agent, echo := net.Pipe()
		go func() { _, _ = io.Copy(echo, echo) }()
		return agent, nil
	}})
	ticket := wsstream.Ticket{URL: "ws://" + server.Listener.Addr().String() + session.Path(), Token: session.Token()}

	conn, err := wsstream.Dial(context.Background(), ticket, wsstream.Config{
		Resume: func(context.Context) (wsstream.Ticket, error) {
			token, err := service.Resume(session.ID())
			return wsstream.Ticket{Token: token}, err
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = conn.Close() }()

	session.Reset() // the stream outlives its websocket
	_, _ = io.WriteString(conn, "hello")
	reply := make([]byte, 5)
	_, err = io.ReadFull(conn, reply)
	fmt.Println(string(reply), err)
	// Output: hello <nil>
}
