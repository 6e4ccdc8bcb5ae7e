package rig

import (
	"crypto/ed25519"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
)

// Key returns the key with a name, which it makes in Dir on first use.
func (r *Rig) Key(name string) ssh.Signer {
	if !Exists(r.Path(name)) {
		_, key, _ := ed25519.GenerateKey(nil)
		block, _ := ssh.MarshalPrivateKey(key, "")
		r.Write(name, string(pem.EncodeToMemory(block)))
	}
	signer, err := ssh.ParsePrivateKey([]byte(ReadFile(r.T, r.Path(name))))
	if err != nil {
		r.T.Fatal(err)
	}
	return signer
}

// KeyLine returns a key as authorized_keys has it.
func KeyLine(key ssh.PublicKey) string {
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key)))
}

// Gateway is an ssm-gatewayd. Its audit log goes to stdout unless its configuration says otherwise.
type Gateway struct {
	*Command
	Rig            *Rig
	Address, Admin string
	ConfigFile     string
}

// NewGateway prepares a gateway. In config, <NAME> stands for the public key NAME.
func (r *Rig) NewGateway(name, config string) *Gateway {
	g := &Gateway{Rig: r, ConfigFile: r.Path(name + ".yaml")}
	g.Configure(config)
	g.Command = r.Command(filepath.Join(BinDir(r.T), "ssm-gatewayd"), "serve", "--config", g.ConfigFile)
	return g
}

// Configure rewrites the file, with defaults for the addresses and paths.
func (g *Gateway) Configure(config string) {
	r := g.Rig
	for _, setting := range []string{
		"listen: 127.0.0.1:0", "admin_listen: 127.0.0.1:0", "state_dir: " + r.Path("gateway"), `audit_log: "-"`,
	} {
		if key, _, _ := strings.Cut(setting, " "); !strings.Contains("\n"+config, "\n"+key) {
			config += "\n" + setting
		}
	}
	WriteFile(r.T, g.ConfigFile, regexp.MustCompile(`<\w+>`).ReplaceAllStringFunc(config, func(name string) string {
		return strconv.Quote(KeyLine(r.Key(strings.Trim(name, "<>")).PublicKey()))
	})+"\n")
}

// Serve starts the gateway, and makes it the host "gateway" for clients with no AWS credentials.
func (g *Gateway) Serve() *Gateway {
	r := g.Rig
	// A first start would make three keys, of which the one for RSA takes seconds.
	config := ReadFile(r.T, g.ConfigFile)
	if !strings.Contains(config, "host_key: /") && strings.Contains(config, "state_dir: "+r.Path("gateway")+"\n") {
		r.Key("gateway/host_key")
	}
	g.Start().Err.Await(r.T, `"listening"`)
	addresses := regexp.MustCompile(`"ssh":"([^"]+)","admin":"([^"]+)"`).FindStringSubmatch(g.Err.String())
	g.Address, g.Admin = addresses[1], addresses[2]
	r.T.Cleanup(func() {
		g.Signal(syscall.SIGTERM)
		g.Signal(syscall.SIGINT) // ends the drain
		<-g.Exited()
		if r.T.Failed() {
			r.T.Logf("gateway:\n%.3000s\naudit:\n%.6000s", g.Err.String(), g.Out.String())
		}
	})
	if !Exists(r.Path("gateway_config")) {
		r.PointAt(g.Address)
	}
	return g
}

// Operate is an operator's command, with the gateway's program and configuration.
func (g *Gateway) Operate(arguments ...string) *Command {
	return g.Rig.Command(g.Path, append(arguments, "--config", g.ConfigFile)...)
}

// PointAt makes an address the host "gateway".
func (r *Rig) PointAt(address string) {
	host, port, _ := net.SplitHostPort(address)
	r.Write("gateway_config", fmt.Sprintf("Host gateway\nHostName %s\nPort %s\nHost *\nStrictHostKeyChecking accept-new\n"+
		"IdentitiesOnly yes\nIdentityFile %s/${GATEWAY_KEY}\n%s", host, port, r.Dir, r.Isolation()))
}

// As is a program whose ssh has one user's key, and no way to AWS but the gateway.
func (g *Gateway) As(user, program string, arguments ...string) *Command {
	if program == "ssh" || program == "scp" || program == "sftp" {
		arguments = append([]string{"-F", g.Rig.Path("gateway_config")}, arguments...)
	}
	command := g.Rig.Command(program, arguments...).With("GATEWAY_KEY="+user, "AWS_ACCESS_KEY_ID=")
	command.throughGateway = true
	return command
}

var recordingNotice = regexp.MustCompile(`ssm-gatewayd: this session is recorded\.\r?\n`)

// WithoutNotice takes the gateway's notice of a recording out of a session's output.
func WithoutNotice(output string) string { return recordingNotice.ReplaceAllString(output, "") }

// Dial connects with Go's client.
func (g *Gateway) Dial(route string, keys ...ssh.Signer) (*ssh.Client, error) {
	client, err := ssh.Dial("tcp", g.Address, &ssh.ClientConfig{
		User: route, Auth: []ssh.AuthMethod{ssh.PublicKeys(keys...)}, HostKeyCallback: ssh.InsecureIgnoreHostKey(),
	})
	if err == nil {
		g.Rig.T.Cleanup(func() { _ = client.Close() })
	}
	return client, err
}

// Reload sends SIGHUP with a new configuration, and waits until it has been read.
func (g *Gateway) Reload(config string) {
	reloads := func() int {
		return strings.Count(g.Err.String(), "reloaded") + strings.Count(g.Err.String(), "keeping the old")
	}
	before := reloads()
	g.Configure(config)
	g.Signal(syscall.SIGHUP)
	Await(g.Rig.T, "the reload", func() bool { return reloads() > before })
}

// Events returns the audit log's events of a kind.
func (g *Gateway) Events(kind audit.Kind) (events []audit.Event) {
	for line := range strings.Lines(g.Out.String()) {
		var event audit.Event
		if err := json.Unmarshal([]byte(line), &event); err != nil && strings.HasSuffix(line, "\n") {
			g.Rig.T.Fatalf("%v in %q", err, line)
		}
		if event.Kind == kind {
			events = append(events, event)
		}
	}
	return events
}

// Event waits for the nth event of a kind, from 0.
func (g *Gateway) Event(kind audit.Kind, n int) audit.Event {
	g.Rig.T.Helper()
	Await(g.Rig.T, "an audit event", func() bool { return len(g.Events(kind)) > n })
	return g.Events(kind)[n]
}

// Get fetches a route of the admin port. The status is 0 if nothing listens.
func (g *Gateway) Get(route string) (status int, body string) {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + g.Admin + route)
	if err != nil {
		return 0, ""
	}
	defer func() { _ = response.Body.Close() }()
	content, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(content)
}

// Metric returns a metric's value.
func (g *Gateway) Metric(name string) (value float64) {
	_, metrics := g.Get("/metrics")
	_, rest, _ := strings.Cut(metrics, "\n"+name+" ")
	if _, err := fmt.Sscan(rest, &value); err != nil {
		g.Rig.T.Fatalf("no metric %s", name)
	}
	return value
}
