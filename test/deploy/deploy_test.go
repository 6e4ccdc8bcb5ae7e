// Package deploy checks the files in deploy/, as far as is possible offline.
package deploy

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/tools"
)

const (
	root   = "../.."
	module = "github.com/ssm-proxy/ssm-proxy"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// read takes a path from the repository's root.
func read(t *testing.T, name string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(root, name))
	must(t, err)
	return string(content)
}

func write(t *testing.T, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, []byte(content), 0o644))
	return path
}

// find returns the first group of a pattern, in which ^ and $ match at each line.
func find(t *testing.T, text, pattern string) string {
	t.Helper()
	match := regexp.MustCompile("(?m)" + pattern).FindStringSubmatch(text)
	if match == nil {
		t.Fatalf("nothing matches %s", pattern)
	}
	return match[1]
}

// tool prepares an outside program, without the user's settings or credentials.
func tool(t *testing.T, name string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), tools.Need(t, name), args...)
	cmd.Dir = root
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "AWS_EC2_METADATA_DISABLED=true"}
	return cmd
}

func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, out, &stderr)
	}
	return string(out)
}

// sources lists this module's files in a program, from the repository's root.
func sources(t *testing.T, program string) []string {
	t.Helper()
	const format = `{{if and .Module .Module.Main}}{{range .GoFiles}}{{$.ImportPath}}/{{.}} {{end}}{{end}}`
	cmd := exec.CommandContext(t.Context(), tools.Need(t, "go"), "list", "-deps", "-f", format, program)
	cmd.Dir = root
	return strings.Fields(strings.ReplaceAll(output(t, cmd), module+"/", ""))
}

func parse(t *testing.T, text string) *config.Config {
	t.Helper()
	cfg, err := config.Parse([]byte(text))
	must(t, err)
	return cfg
}

// drainFits allows for ending the SSM sessions, which follows the drain.
func drainFits(t *testing.T, cfg *config.Config, seconds string) {
	t.Helper()
	grace, err := time.ParseDuration(seconds + "s")
	must(t, err)
	if need := time.Duration(cfg.DrainDelay+cfg.DrainTimeout) + 20*time.Second; grace < need {
		t.Errorf("the gateway is killed after %v, but may need %v", grace, need)
	}
}

func portOf(address string) string { return address[strings.LastIndex(address, ":")+1:] }

func defaultConfigPath(t *testing.T) string {
	t.Helper()
	return find(t, read(t, "cmd/ssm-gatewayd/main.go"), `"config", "(.+?)"`)
}
