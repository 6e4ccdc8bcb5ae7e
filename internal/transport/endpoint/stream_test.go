package endpoint

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/gorilla/websocket"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/datachannel"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/memnet"
)

const token = "secret/session+token"

// openTo opens a tunnel to a handler, in memory.
func openTo(t *testing.T, lifetime time.Duration, handle http.HandlerFunc) (*stream, error) {
	listener := memnet.Listen()
	server := &http.Server{Handler: handle, ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	config := aws.Config{
		Region:      "us-east-1",
		Credentials: credentials.NewStaticCredentialsProvider("key", "secret", token),
		HTTPClient: awshttp.NewBuildableClient().WithTransportOptions(func(transport *http.Transport) {
			transport.DialContext = listener.DialContext
			transport.Proxy = nil
		}),
	}
	route := Route{EndpointID: "eice-1", Address: "10.0.0.1", origin: url.URL{Scheme: "ws", Host: "localhost"}}
	return open(t.Context(), config, tunnel{route: route, port: 22, lifetime: lifetime})
}

func pair(t *testing.T) (near *stream, far *websocket.Conn) { return pairLasting(t, maxLifetime) }

func pairLasting(t *testing.T, lifetime time.Duration) (near *stream, far *websocket.Conn) {
	accepted := make(chan *websocket.Conn, 1)
	near, err := openTo(t, lifetime, func(w http.ResponseWriter, r *http.Request) {
		ws, _ := new(websocket.Upgrader).Upgrade(w, r, nil)
		accepted <- ws
	})
	if err != nil {
		t.Fatal(err)
	}
	far = <-accepted
	t.Cleanup(func() {
		near.Abort()
		_ = far.Close()
	})
	return near, far
}

func closing(code int, reason string) func(*websocket.Conn) error {
	return func(ws *websocket.Conn) error {
		return ws.WriteMessage(websocket.CloseMessage, websocket.FormatCloseMessage(code, reason))
	}
}

func TestOnlyAnOrderlyCloseWithinTheHourIsACleanEnd(t *testing.T) {
	text := func(ws *websocket.Conn) error { return ws.WriteMessage(websocket.TextMessage, []byte("x")) }
	for _, c := range []struct {
		after time.Duration
		end   func(*websocket.Conn) error
		want  string
	}{
		{59 * time.Minute, closing(websocket.CloseNormalClosure, ""), ""},
		{time.Hour, closing(websocket.CloseNormalClosure, ""), "limit of one hour"},
		{time.Hour - time.Second, (*websocket.Conn).Close, "limit of one hour"},
		{0, (*websocket.Conn).Close, "was cut"},
		{0, closing(websocket.CloseGoingAway, "bye "+token), "code 1001 bye ...)"},
		{0, closing(websocket.CloseNormalClosure, "Max duration reached"), "Max duration reached"},
		{0, text, "sent text"},
	} {
		synctest.Test(t, func(t *testing.T) {
			near, far := pair(t)
			_ = far.WriteMessage(websocket.BinaryMessage, []byte("data"))
			time.Sleep(c.after)
			_ = c.end(far)
			data, err := io.ReadAll(near)
			isClean := c.want == "" && err == nil
			isExplained := c.want != "" && errors.Is(err, datachannel.ErrIncomplete) && strings.Contains(err.Error(), c.want)
			if string(data) != "data" || !isClean && !isExplained {
				t.Errorf("got %q, %v; want %q", data, err, c.want)
			}
		})
	}
}

func TestACloseAtAShorterLifetimeIsNoCleanEnd(t *testing.T) {
	for after, isLimit := range map[time.Duration]bool{50 * time.Second: false, 59 * time.Second: true} {
		synctest.Test(t, func(t *testing.T) {
			near, far := pairLasting(t, time.Minute)
			_ = far.WriteMessage(websocket.BinaryMessage, []byte("data"))
			time.Sleep(after)
			_ = closing(websocket.CloseNormalClosure, "")(far)
			_, err := io.ReadAll(near)
			isExplained := errors.Is(err, datachannel.ErrIncomplete) && strings.Contains(err.Error(), "limit of 60 s")
			if isLimit && !isExplained || !isLimit && err != nil {
				t.Errorf("after %v: got %v", after, err)
			}
		})
	}
}

func TestAnEndWithNoAnswerIsNeverClean(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := pair(t)
		_, _ = near.Write([]byte("request"))
		_ = closing(websocket.CloseNormalClosure, "")(far)
		if _, err := io.ReadAll(near); !errors.Is(err, errMayBeBooting) {
			t.Errorf("got %v", err)
		}
	})
}

func TestSyncAndCloseWaitForTheEndpoint(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := pair(t)
		_ = near.SetReadDeadline(time.Now().Add(time.Second))
		if _, err := near.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("a read past its deadline gave %v", err)
		}
		got := make(chan string, 1)
		go func() {
			var all []byte
			for {
				_, data, err := far.ReadMessage()
				if err != nil {
					got <- string(all)
					return
				}
				all = append(all, data...)
				time.Sleep(time.Minute)
			}
		}()
		began := time.Now()
		_, _ = near.Write([]byte("first"))
		if err := near.Sync(); err != nil || time.Since(began) != time.Minute {
			t.Errorf("Sync gave %v after %v", err, time.Since(began))
		}
		_, _ = near.Write([]byte(" last"))
		if err := near.Close(); !errors.Is(err, datachannel.ErrIncomplete) {
			t.Errorf("a close that was not confirmed gave %v", err)
		}
		if all := <-got; all != "first last" {
			t.Errorf("got %q", all)
		}
	})
}

func TestSyncDoesWithoutPongs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := pair(t)
		far.SetPingHandler(func(string) error { return nil })
		go func() { _, _, _ = far.ReadMessage() }()
		if err := errors.Join(near.Sync(), near.Close()); err != nil {
			t.Error(err)
		}
	})
}

func TestNoErrorQuotesTheSignedURL(t *testing.T) {
	inBody := func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, r.URL.Query().Get("X-Amz-Signature")+" "+r.RequestURI, http.StatusForbidden)
	}
	asStatus := func(w http.ResponseWriter, r *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		_, _ = fmt.Fprintf(conn, "GET %s\r\n\r\n", r.RequestURI)
		_ = conn.Close()
	}
	for _, echo := range []http.HandlerFunc{inBody, asStatus} {
		var signature string
		_, err := openTo(t, maxLifetime, func(w http.ResponseWriter, r *http.Request) {
			signature = r.URL.Query().Get("X-Amz-Signature")
			echo(w, r)
		})
		text := fmt.Sprint(err)
		if err == nil || strings.Contains(text, signature) || strings.Contains(text, "X-Amz") {
			t.Errorf("got %v", err)
		}
	}
}

func TestTLSIsLeftOutOnlyOnLoopback(t *testing.T) {
	for _, c := range []struct{ api, name, want string }{
		{"http://127.0.0.1:1", "127.0.0.1:1", "ws://127.0.0.1:1"},
		{"https://127.0.0.1:1", "127.0.0.1:1", "wss://127.0.0.1:1"},
		{"http://127.0.0.1:1", "eice.example", "wss://eice.example"},
		{"http://127.0.0.1:1", "localhost@eice.example", ""},
		{"http://127.0.0.1:1", "", ""},
	} {
		origin, err := originOf(&types.Ec2InstanceConnectEndpoint{DnsName: &c.name}, ec2.Options{BaseEndpoint: &c.api})
		if origin.String() != c.want || (err != nil) != (c.want == "") {
			t.Errorf("%q: got %v, %v", c.name, origin, err)
		}
	}
}

func TestFIPSNeverFallsBack(t *testing.T) {
	var options ec2.Options
	options.EndpointOptions.UseFIPSEndpoint = aws.FIPSEndpointStateEnabled
	found := &types.Ec2InstanceConnectEndpoint{DnsName: new("plain.example")}
	if origin, err := originOf(found, options); err == nil {
		t.Errorf("got %v", origin)
	}
	found.FipsDnsName = new("fips.example")
	if origin, err := originOf(found, options); origin.Host != "fips.example" {
		t.Errorf("got %v, %v", origin, err)
	}
}
