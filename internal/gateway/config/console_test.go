package config

import (
	"strings"
	"testing"
)

func TestTheConsoleServesPlainHTTPOnlyWhereThatIsSafe(t *testing.T) {
	const tls = `, tls_certificate: a, tls_key: b}`
	for console, want := range map[string]string{
		`{listen: ":443", url: "HTTPS://Gateway.Example.com:443/"` + tls:                     "https://gateway.example.com",
		`{listen: "[::1]:80", url: "http://[::1]:8080"}`:                                     "http://[::1]:8080",
		`{listen: ":80", url: "https://example.com:8443"}` + "\ntrusted_proxies: [10.0.0.1]": "https://example.com:8443",

		`{listen: ":80", url: "https://example.com"}`:                      "line 4: console needs tls_certificate",
		`{listen: ":80", url: "http://localhost"}`:                         "must listen on loopback",
		`{listen: "127.0.0.1:80", url: "http://example.com"}`:              "http is for loopback only",
		`{listen: "127.0.0.1:80", url: "http://localhost"` + tls:           "needs an https url",
		`{listen: ":443", url: "https://example.com/console"` + tls:        "no path",
		`{listen: ":443", url: "https://me@example.com"` + tls:             "no path",
		`{listen: ":443", url: "https://example.com?a"` + tls:              "no path",
		`{listen: ":443", url: "https://example.com", tls_certificate: a}`: "both tls_certificate and tls_key",
		`{listen: ":22", url: "https://example.com"` + tls:                 "another address",
		`{url: "https://example.com"` + tls:                                "console needs listen",
	} {
		cfg, err := Parse([]byte("listen: \":22\"\nstate_dir: s\naudit_log: a\nconsole: " + console))
		if err == nil && cfg.Console.URL != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %+v and %v, want %q", console, cfg, err, want)
		}
	}
}

func TestReplicasMayDifferInTheConsolesAddressAlone(t *testing.T) {
	shared := func(console string) string { return newFile([]byte("console: " + console)).Shared() }
	if shared("{listen: a, url: u}") != shared("{listen: b, url: u}") {
		t.Error("listen counts")
	}
	if shared("{listen: a, url: u}") == shared("{listen: a, url: v}") {
		t.Error("url does not count")
	}
}
