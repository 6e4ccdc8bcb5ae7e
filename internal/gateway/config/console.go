package config

import (
	"net"
	"net/netip"
	"net/url"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config/value"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
)

// Console is the web console.
type Console struct {
	// Listen and URL are its address, and the URL at which browsers reach it. Required.
	//
	// After Parse, URL is in the form of a browser's Origin header.
	Listen string `yaml:"listen"`
	URL    string `yaml:"url"`
	// TLSCertificate and TLSKey are PEM files, unless a proxy ends TLS.
	TLSCertificate string `yaml:"tls_certificate"`
	TLSKey         string `yaml:"tls_key"`
}

// HasTLS reports whether the gateway ends TLS itself.
func (c *Console) HasTLS() bool { return c.TLSCertificate != "" }

// IsLocal reports whether the console is only for browsers on the gateway's own machine, or behind a tunnel to it.
func (c *Console) IsLocal() bool { return strings.HasPrefix(c.URL, "http:") }

// originOf is false for a URL that has more than a scheme, a host and a port.
func originOf(text string) (origin string, ok bool) {
	address, err := url.Parse(strings.ToLower(strings.TrimSuffix(text, "/")))
	if err != nil || !policy.IsSecure(address) {
		return "", false
	}
	_, isHost := value.ParseAddress(address.Hostname())
	origin = address.Scheme + "://" + address.Host
	usualPort := map[string]string{"http": ":80", "https": ":443"}[address.Scheme]
	return strings.TrimSuffix(origin, usualPort), isHost && origin == address.String() && !strings.HasSuffix(origin, ":")
}

func isLoopback(listen string) bool {
	host, _, _ := net.SplitHostPort(listen)
	ip, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && ip.IsLoopback()
}

func (c *Config) validateConsole(at place) error {
	console := c.Console
	if console == nil {
		return nil
	}
	var isOrigin bool
	console.URL, isOrigin = originOf(console.URL)
	isTaken := console.Listen == c.Listen || console.Listen == c.AdminListen
	switch {
	case !validAddress(console.Listen):
		return at.key("listen").errorf("console needs listen, an address such as 0.0.0.0:8443")
	case isTaken && !strings.HasSuffix(console.Listen, ":0"):
		return at.key("listen").errorf("the console needs another address than listen and admin_listen")
	case !isOrigin:
		return at.key("url").errorf("console needs a url with no path, such as https://gateway.example.com:8443; " +
			"http is for loopback only")
	case console.HasTLS() != (console.TLSKey != ""):
		return at.errorf("console needs both tls_certificate and tls_key, or neither")
	case console.IsLocal() && console.HasTLS():
		return at.key("url").errorf("a console with tls_certificate needs an https url")
	case console.IsLocal() && !isLoopback(console.Listen):
		return at.key("listen").errorf("a console with an http url must listen on loopback, such as 127.0.0.1:8080")
	case !console.IsLocal() && !console.HasTLS() && len(c.TrustedProxies) == 0:
		return at.errorf("console needs tls_certificate and tls_key, or else trusted_proxies that end TLS")
	}
	return nil
}
