package netdial

import (
	"net/url"
	"os"
	"strings"

	"golang.org/x/net/http/httpproxy"

	"github.com/ssm-proxy/ssm-proxy/internal/hint"
)

// proxyFor returns the web proxy for an http or https address, or nil if there is none.
func proxyFor(scheme, address string) (*url.URL, error) {
	name, setting := proxyVariable(scheme + "_proxy")
	if setting == "" {
		return nil, nil
	}
	if !strings.Contains(setting, "://") {
		setting = "http://" + strings.TrimPrefix(setting, "//")
	}
	// httpproxy takes a malformed setting for none, or quotes it, password and all.
	if u, err := url.Parse(setting); err != nil || u.Host == "" || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
		return nil, &hint.Error{
			Problem: name + " is not a URL",
			Hint:    "Write it as http://USER:PASSWORD@HOST:PORT, with special characters in the password %-encoded.",
		}
	}
	_, exceptions := proxyVariable("no_proxy")
	config := httpproxy.Config{HTTPProxy: setting, HTTPSProxy: setting, NoProxy: exceptions}
	return config.ProxyFunc()(&url.URL{Scheme: scheme, Host: address})
}

// proxyVariable follows the AWS CLI: the lower-case name wins, even if it is empty, and any other case will do.
func proxyVariable(lowerCase string) (name, value string) {
	for _, setting := range os.Environ() {
		switch spelled, text, _ := strings.Cut(setting, "="); {
		case spelled == lowerCase:
			return spelled, text
		case strings.EqualFold(spelled, lowerCase) && text != "":
			name, value = spelled, text
		}
	}
	return name, value
}
