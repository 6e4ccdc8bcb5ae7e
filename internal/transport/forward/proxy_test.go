package forward

import (
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ssm-proxy/ssm-proxy/test/sandbox/memnet"
)

const socksHello = "\x05\x01\x00"

// askProxy returns where a request leads, and the input that follows it.
func askProxy(request string) (to, rest, answer string, took time.Duration) {
	client, local := memnet.PipeSize(1 << 20)
	_, _ = io.WriteString(client, request)
	c, began := Connection{Local: &resetting{Conn: local}}, time.Now()
	answered := make(chan []byte)
	go func() {
		answer, _ := io.ReadAll(client)
		_ = client.Close()
		answered <- answer
	}()
	if c.AcceptProxy() == nil {
		c.Answer(nil)
		endCleanly(c.Local)
		_ = client.CloseWrite()
		input, _ := io.ReadAll(c.Input)
		to, rest = c.To, string(input)
	}
	return to, rest, string(<-answered), time.Since(began)
}

func TestAProxyTakesBothKindsOfRequestAndKeepsWhatFollows(t *testing.T) {
	for request, want := range map[string]string{
		socksHello + "\x05\x01\x00\x03\x02db\x15\x38":                                 "db:5432",
		"\x05\x02\x02\x00\x05\x01\x00\x01\x0a\x00\x00\x07\x00\x50":                    "10.0.0.7:80",
		socksHello + "\x05\x01\x00\x04" + strings.Repeat("\x00", 15) + "\x01\x00\x50": "[::1]:80",
		"CONNECT db.internal:443 HTTP/1.1\r\nHost: other:1\r\n\r\n":                   "db.internal:443",
		"CONNECT [fd00::1]:443 HTTP/1.0\n\n":                                          "[fd00::1]:443",
	} {
		synctest.Test(t, func(t *testing.T) {
			early := strings.Repeat("early", maxRequestSize)
			if to, rest, answer, _ := askProxy(request + early); to != want || rest != early || answer == "" {
				t.Errorf("%q leads to %q, with %d bytes after it", request, to, len(rest))
			}
		})
	}
}

func TestAProxyRefusesPagesAndBadOrSlowRequests(t *testing.T) {
	for request, want := range map[string]string{
		"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n":                      "405",
		"POST http://db/ HTTP/1.1\r\n\r\nCONNECT db:80 HTTP/1.1\r\n\r\n": "405",
		"\x16\x03\x01":                  "405",
		"\x04\x01\x00\x50":              "405",
		"COPY db:80 HTTP/1.1\r\n\r\n":   "400",
		"CONNECT db HTTP/1.1\r\n\r\n":   "400",
		"CONNECT db:0 HTTP/1.1\r\n\r\n": "400",
		"CONNECT db:80 HTTP/1.1\r\nX: " + strings.Repeat("x", maxRequestSize): "400",
		"\x05\x01\x02": "\x05\xff",
		socksHello + "\x05\x02\x00\x03\x02db\x00\x50":     "\x05\x07",
		socksHello + "\x05\x01\x00\x03\x03d\x00b\x00\x50": "\x05\x08",
		socksHello + "\x05\x01\x00\x09":                   "\x05\x08",
		"":                                                "", "CONNECT db:80": "", socksHello + "\x05\x01": "",
	} {
		synctest.Test(t, func(t *testing.T) {
			to, _, answer, took := askProxy(request)
			if to != "" || !strings.Contains(answer, want) || took > requestTimeout || (took == 0) != (want != "") {
				t.Errorf("%.50q leads to %q, and got %q after %v", request, to, answer, took)
			}
		})
	}
}
