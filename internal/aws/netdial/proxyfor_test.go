package netdial

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/test/sandbox/tools"
)

// chosenProxy makes the settings the only ones about proxies.
func chosenProxy(t *testing.T, settings []string, address string) string {
	for _, setting := range os.Environ() {
		if name, _, _ := strings.Cut(setting, "="); strings.HasSuffix(strings.ToLower(name), "_proxy") {
			t.Setenv(name, "")
			_ = os.Unsetenv(name)
		}
	}
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		t.Setenv(name, value)
	}
	via, err := proxyFor("https", address)
	if err != nil {
		t.Fatal(err)
	}
	if via == nil {
		return ""
	}
	return via.String()
}

func TestWeChooseTheCLIsProxy(t *testing.T) {
	const address, proxied = "ssm.aws.test:443", "HTTPS_PROXY=a.test:3128"
	environments := [][]string{
		{proxied},
		{proxied, "https_proxy=https://me:secret@b.test"},
		{proxied, "https_proxy="},
		{"HTTPS_PROXY=", "https_proxy=//b.test:1"},
		{"Https_Proxy=b.test:1"},
		{"HTTP_PROXY=b.test:1", "ALL_PROXY=b.test:1"},
		{proxied, "NO_PROXY=*"},
		{proxied, "NO_PROXY=localhost, .AWS.test"},
		{proxied, "NO_PROXY=aws.test:443"},
		{proxied, "NO_PROXY=ws.test,aws.test:80"},
		{proxied, "NO_PROXY=aws.test", "no_proxy=localhost"},
		{proxied, "NO_PROXY=aws.test", "no_proxy="},
	}
	program, err := filepath.EvalSymlinks(tools.Need(t, "aws"))
	if err != nil {
		t.Fatal(err)
	}
	input, _ := json.Marshal(environments)
	cmd := exec.Command(filepath.Join(filepath.Dir(program), "python"), "testdata/proxyfor.py", "https://"+address)
	cmd.Stdin = bytes.NewReader(input)
	cmd.Stderr = os.Stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	theirs := strings.Split(string(output), "\n")
	for i, settings := range environments {
		if ours := chosenProxy(t, settings, address); ours != theirs[i] {
			t.Errorf("%q: we choose %q, and the CLI %q", settings, ours, theirs[i])
		}
	}
}

func TestNoProxyAlsoTakesRangesAndWildcards(t *testing.T) {
	settings := []string{"HTTPS_PROXY=proxy.test:3128", "NO_PROXY=*.vpce.test,10.0.0.0/8"}
	for address, want := range map[string]string{
		"ssm.aws.test:443":  "http://proxy.test:3128",
		"ssm.vpce.test:443": "",
		"10.1.2.3:443":      "",
	} {
		if got := chosenProxy(t, settings, address); got != want {
			t.Errorf("%s: got %q, want %q", address, got, want)
		}
	}
}
