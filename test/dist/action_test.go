package dist

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/tools"
)

const (
	actionTag     = "v1.2.0-rc.1"
	actionFolder  = "ssm-proxy_1.2.0-rc.1_" + runtime.GOOS + "_" + runtime.GOARCH
	actionArchive = actionFolder + ".tar.gz"
)

type inputs map[string]string

type step struct {
	Run string
	Env map[string]string
}

// A job runs the step of action.yml as GitHub's runner would, in a rig, with a server that has one release.
type job struct {
	*rig.Rig
	t       *testing.T
	ref     string
	release map[string]string // by file name
	status  int               // for a file that the release lacks
}

// pack makes an archive whose program starts the one under test.
func pack(t *testing.T, greeting string) string {
	program := fmt.Sprintf("#!/bin/sh\n[ \"$1\" != --version ] || echo %s\nexec '%s/ssm-proxy' \"$@\"\n",
		greeting, rig.BinDir(t))
	var packed bytes.Buffer
	compressed := gzip.NewWriter(&packed)
	files := tar.NewWriter(compressed)
	header := tar.Header{Name: actionFolder + "/bin/ssm-proxy", Mode: 0o755, Size: int64(len(program))}
	must(t, files.WriteHeader(&header))
	_, err := io.WriteString(files, program)
	must(t, err)
	must(t, files.Close())
	must(t, compressed.Close())
	return packed.String()
}

func newJob(t *testing.T) *job {
	t.Parallel()
	tools.Need(t, "curl")
	j := &job{t: t, ref: actionTag, status: http.StatusNotFound}
	j.Rig = rig.New(t, sandbox.Options{Instances: []sandbox.InstanceSpec{{Name: "bastion"}}})
	packed := pack(t, "from-the-release")
	sum := sha256.Sum256([]byte(packed))
	j.release = map[string]string{
		actionArchive:   packed,
		"checksums.txt": fmt.Sprintf("%064d  %s.sig\n%x  %[2]s\n", 0, actionArchive, sum),
	}
	j.Instance.Serve(7, func(conn net.Conn) { _, _ = io.Copy(conn, conn) })
	j.Setenv("PATH", strings.TrimPrefix(j.Getenv("PATH"), rig.BinDir(t)+":"))
	j.Setenv("GITHUB_ACTION_PATH", rig.RepoPath("."))
	j.Setenv("RUNNER_TEMP", t.TempDir())
	t.Cleanup(func() { j.Proxy("down").Run() })
	return j
}

func readAction(t *testing.T) (defaults inputs, _ step) {
	var action struct {
		Inputs map[string]struct{ Default string }
		Runs   struct{ Steps []step }
	}
	must(t, yaml.Unmarshal([]byte(rig.ReadFile(t, rig.RepoPath("action.yml"))), &action))
	rig.Same(t, len(action.Runs.Steps), 1)
	defaults = inputs{}
	for name, input := range action.Inputs {
		defaults[name] = input.Default
	}
	return defaults, action.Runs.Steps[0]
}

// An outcome is what the runner makes of a step.
type outcome struct {
	code      int
	log       string
	commands  []string // those that it would obey
	variables []string
	path      string
}

// run also applies the step's changes of the environment to the rig's later commands.
func (j *job) run(with inputs) outcome {
	j.t.Helper()
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		dir, name := path.Split(request.URL.Path)
		if content, ok := j.release[name]; ok && dir == "/ann/proxy/releases/download/"+actionTag+"/" {
			_, _ = io.WriteString(w, content)
		} else {
			w.WriteHeader(j.status)
		}
	}))
	defer server.Close()
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})

	values, step := readAction(j.t)
	maps.Copy(values, with)
	if values["mode"] == "setup" && values["ssh-config"] == "" {
		values["ssh-config"] = j.SSHConfig // The default is the real one, whatever HOME is.
	}
	context := map[string]string{"${{ github.action_ref }}": j.ref, "${{ github.action_repository }}": "ann/proxy"}
	for name, value := range values {
		context["${{ inputs."+name+" }}"] = strings.ReplaceAll(value, "SERVER", server.URL)
	}
	command := j.Command("bash", "--noprofile", "--norc", "-eo", "pipefail", j.Write("step", step.Run)).With(
		"GITHUB_SERVER_URL="+server.URL, "CURL_CA_BUNDLE="+j.Write("authority", string(authority)),
		"GITHUB_ENV="+j.Write("env", ""), "GITHUB_PATH="+j.Write("path", ""))
	for name, expression := range step.Env {
		value, ok := context[expression]
		if !ok {
			j.t.Fatalf("%s is not known", expression)
		}
		command.With(name + "=" + value)
	}
	result := command.Run()
	rig.Same(j.t, result.Stderr, "")

	o := outcome{code: result.Code, path: strings.TrimSpace(rig.ReadFile(j.t, j.Path("path")))}
	resume := ""
	for line := range strings.Lines(result.Stdout) {
		line = strings.TrimSpace(line)
		token, stops := strings.CutPrefix(line, "::stop-commands::")
		switch {
		case resume != "" && line == resume:
			resume = ""
		case resume == "" && stops:
			resume = "::" + token + "::"
		case resume == "" && (strings.HasPrefix(line, "::") || strings.Contains(line, "##[")):
			o.commands = append(o.commands, strings.ReplaceAll(line, "%25", "%"))
		default:
			o.log += line + "\n"
		}
	}
	rig.Same(j.t, resume, "")
	for line := range strings.Lines(rig.ReadFile(j.t, j.Path("env"))) {
		name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "=")
		o.variables = append(o.variables, name)
		j.Setenv(name, value)
	}
	slices.Sort(o.variables)
	if o.path != "" {
		j.Setenv("PATH", o.path+":"+j.Getenv("PATH"))
	}
	return o
}

func (j *job) succeeds(with inputs) outcome {
	j.t.Helper()
	o := j.run(with)
	if o.code != 0 {
		j.t.Fatalf("%q: %+v", with, o)
	}
	return o
}

// fails demands one error for the runner to show, and nothing else for it to obey.
func (j *job) fails(with inputs, want string) outcome {
	j.t.Helper()
	o := j.run(with)
	if o.code == 0 || len(o.commands) != 1 || len(o.variables) > 0 {
		j.t.Fatalf("%q: %+v", with, o)
	}
	rig.Contains(j.t, o.commands[0], "::error::", want)
	rig.Lacks(j.t, o.log, "The tunnels are up")
	return o
}

func (j *job) later(script string) string { return j.Command("bash", "-c", script).OK() }

func (j *job) hasNoTunnel() {
	j.t.Helper()
	rig.Lacks(j.t, j.Proxy("status", "--json").OK(), `"idle"`, `"connected"`, `"failing"`)
}

func TestTheActionsSetupLetsALaterStepLogIn(t *testing.T) {
	j := newJob(t)
	j.Write("config", j.Isolation())
	o := j.succeeds(inputs{"region": sandbox.DefaultRegion})
	rig.Contains(t, j.later("ssm-proxy --version"), "from-the-release")
	rig.Contains(t, rig.ReadFile(t, j.Path("ssm-proxy/config")), "--region", sandbox.DefaultRegion)
	rig.Same(t, len(o.commands)+len(o.variables), 0)
	rig.Same(t, j.SSH(j.Login, "echo $((6 * 7))").OK(), "42\n")
}

func TestTheActionBuildsItsCheckoutWithoutARelease(t *testing.T) {
	j := newJob(t)
	for _, name := range []string{"GOCACHE", "GOMODCACHE"} {
		value, err := exec.Command(tools.Need(t, "go"), "env", name).Output()
		must(t, err)
		j.Setenv(name, strings.TrimSpace(string(value)))
	}
	j.Setenv("GOPROXY", "off")
	j.Setenv("GOOS", "plan9") // The job may build for anything.
	j.Setenv("GOFLAGS", "-mod=vendor")
	j.Write("config", j.Isolation())
	j.ref = "v9.9.9"
	o := j.succeeds(nil)
	rig.Contains(t, fmt.Sprint(o.commands), "::notice::v9.9.9 has no release")
	rig.Contains(t, rig.ReadFile(t, j.Path("ssm-proxy/config")), o.path+"/ssm-proxy")
	rig.Same(t, j.SSH(j.Login, "echo $((6 * 7))").OK(), "42\n")

	j.Setenv("PATH", filepath.Dir(j.Script("broken/go", "exit 1"))+":"+j.Getenv("PATH"))
	j.ref = actionTag
	j.fails(inputs{"version": "source"}, "Cannot build")
	j.ref = "main"
	j.fails(nil, "Cannot build")
	rig.Contains(t, j.succeeds(inputs{"mode": "install", "version": actionTag}).log, "from-the-release")
}

func TestTheActionInstallsOnlyWhatMatchesItsChecksum(t *testing.T) {
	j := newJob(t)
	refused := func(with inputs, why string) {
		t.Helper()
		o := j.fails(with, why)
		rig.Lacks(t, o.log, "from-")
		programs, _ := filepath.Glob(j.Getenv("RUNNER_TEMP") + "/*/*")
		rig.Same(t, fmt.Sprint(o.path, programs), "[]")
	}
	refused(inputs{"version": "v9.9.9"}, "checksums.txt of v9.9.9 (HTTP status 404)")
	refused(inputs{"version": actionTag, "releases-url": "SERVER/elsewhere"}, "HTTP status 404")
	j.release[actionArchive] = pack(t, "from-someone-else")
	refused(nil, "does not match checksums.txt")
	refused(inputs{"releases-url": "SERVER/ann/proxy/releases/download/"}, "does not match checksums.txt")
	delete(j.release, actionArchive)
	refused(nil, "Cannot download "+actionArchive)
	j.release["checksums.txt"] = ""
	refused(nil, "does not list "+actionArchive)
	// Only "not found" means that there is no release.
	j.release, j.status = nil, http.StatusForbidden
	refused(nil, "HTTP status 403")
}

const echoTunnels = `tunnels:
  echo-1: {target: bastion, port: 0, to: 7}
  echo-2: {target: bastion, port: 0, to: 7}
`

func TestTheActionGivesLaterStepsItsTunnels(t *testing.T) {
	j := newJob(t)
	j.AddDatabase(sandbox.Database{Name: "orders", Port: 5432})
	j.Write("ssm-proxy.yaml", echoTunnels+"  orders: {target: bastion, port: 0, to: 'rds:orders', db_user: app}\n")
	j.Setenv("UNRELATED", "one\nPGHOST=two")
	o := j.succeeds(inputs{"mode": "up", "tunnels": "echo-1\n orders\n"})
	rig.Same(t, strings.Join(o.variables, " "), "PGDATABASE PGHOST PGHOSTADDR PGPASSWORD PGPORT PGSSLMODE PGUSER "+
		"SSM_PROXY_PORT SSM_PROXY_PORT_ECHO_1 SSM_PROXY_PORT_ORDERS")
	rig.Contains(t, j.Getenv("PGPASSWORD"), "DBUser=app", "X-Amz-Signature=")
	rig.Same(t, strings.Join(o.commands, "\n"), "::add-mask::"+j.Getenv("PGPASSWORD"))
	rig.Lacks(t, o.log, "X-Amz-Signature", sandbox.SecretAccessKey)

	// A second use leaves the first one's tunnels and variables alone.
	o = j.succeeds(inputs{"mode": "up", "tunnels": "echo-2"})
	rig.Same(t, strings.Join(o.variables, " "), "SSM_PROXY_PORT SSM_PROXY_PORT_ECHO_2")
	rig.Same(t, j.later(`for port in $SSM_PROXY_PORT_ECHO_{1,2}; do
		exec 3<>/dev/tcp/127.0.0.1/$port; echo hello >&3; head -1 <&3; done`), "hello\nhello\n")
}

func TestTheActionEmptiesNoProxyForAProxy(t *testing.T) {
	j := newJob(t)
	j.Write("ssm-proxy.yaml", "tunnels:\n  vpc: {target: bastion, port: 0, proxy: true}\n")
	rig.Contains(t, fmt.Sprint(j.succeeds(inputs{"mode": "up"}).variables), " NO_PROXY ")
	rig.Same(t, j.later(`echo "$HTTPS_PROXY,$NO_PROXY"`), "http://127.0.0.1:"+j.Getenv("SSM_PROXY_PORT_VPC")+",\n")
}

func TestTheActionLeavesNoTunnelAfterAFailure(t *testing.T) {
	j := newJob(t)
	up := inputs{"mode": "up"}
	j.fails(up, "could not be brought up")
	j.Write("ssm-proxy.yaml", echoTunnels+"  lost: {target: nowhere, port: 0, to: 7}\n")
	rig.Contains(t, j.fails(up, "could not be brought up").log, "nowhere")
	j.hasNoTunnel()

	j.AddDatabase(sandbox.Database{Name: "orders", Port: 5432})
	j.Write("ssm-proxy.yaml", `tunnels:
  one: {target: bastion, port: 0, to: 'rds:orders', db_user: app}
  two: {target: bastion, port: 0, to: 'rds:orders', db_user: app}`)
	rig.Contains(t, j.fails(up, "set the input variables to false").log, "would both set")
	j.hasNoTunnel()
	j.Setenv("PGSERVICE", "elsewhere")
	o := j.run(inputs{"mode": "up", "tunnels": "one"})
	rig.Same(t, fmt.Sprint(o.code, o.variables), "1 []")
	rig.Contains(t, fmt.Sprint(o.commands), "::error::PGSERVICE")
	j.hasNoTunnel()

	rig.Same(t, len(j.succeeds(inputs{"mode": "up", "variables": "false"}).variables), 0)
	rig.Same(t, strings.Count(j.Proxy("status", "--json").OK(), `"idle"`), 2)
}

func TestTheActionsInputsStayText(t *testing.T) {
	j := newJob(t)
	j.Write("ssm-proxy.yaml", echoTunnels)
	defaults, step := readAction(t)
	rig.Lacks(t, step.Run, "${{")
	const odd = "$(touch ran) `touch ran`; touch ran '\" * ##[warning]x"
	for name := range defaults {
		for _, text := range []string{odd, "-- touch ran", "--help", "x\n::warning::x", "x\rA=b", "v1.2.0/../x"} {
			with := inputs{"mode": "up", name: text}
			j.fails(with, "")
		}
	}
	j.fails(inputs{"tunnels": "echo-1"}, "tunnels does not go with mode setup")
	j.fails(inputs{"releases-url": "http://127.0.0.1:1"}, "must start with https://")
	j.hasNoTunnel()

	// Such text is a sound name for a file.
	file := j.Write(odd, echoTunnels)
	t.Cleanup(func() { j.Proxy("down", "--file", file).Run() })
	j.succeeds(inputs{"mode": "up", "file": odd})
	rig.Lacks(t, j.Proxy("status", "--json", "--file", file).OK(), `"down"`)
	j.succeeds(inputs{"ssh-config": j.Write("ssh "+odd, "")})
	rig.Contains(t, rig.ReadFile(t, j.Path("ssh "+odd)), "Include")
	rig.Same(t, rig.Exists(j.Path("ran")), false)
}

func TestWorkflowsRunNoExpressionAndKeepNoCredentials(t *testing.T) {
	files, _ := filepath.Glob(rig.RepoPath(".github/workflows/*.yml"))
	makefile, targets := rig.ReadFile(t, rig.RepoPath("Makefile")), 0
	for _, file := range files {
		var workflow struct {
			Permissions map[string]string
			Jobs        map[string]struct {
				Steps []struct {
					Uses, Run string
					With      map[string]any
				}
			}
		}
		must(t, yaml.Unmarshal([]byte(rig.ReadFile(t, file)), &workflow))
		rig.Same(t, fmt.Sprint(workflow.Permissions), "map[contents:read]")
		for _, job := range workflow.Jobs {
			for _, step := range job.Steps {
				rig.Lacks(t, step.Run, "${{")
				if strings.HasPrefix(step.Uses, "actions/checkout@") {
					rig.Same(t, step.With["persist-credentials"], any(false))
				}
				if target := regexp.MustCompile(`^make (\S+)`).FindStringSubmatch(step.Run); target != nil {
					rig.Contains(t, makefile, "\n"+target[1]+":")
					targets++
				}
			}
		}
	}
	if targets == 0 {
		t.Error("no workflow calls make")
	}
}
