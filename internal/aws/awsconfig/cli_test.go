package awsconfig

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/tools"
)

// cliRun is an item of testdata/whoami.py's input.
type cliRun struct {
	Env  map[string]string
	Args []string
}

// cliAnswer is an item of its output.
type cliAnswer struct {
	ARN string
	// Host and Authorization are those of the last request.
	Host, Authorization string
}

// place is where the last request went, and the region that it was signed for.
func (a cliAnswer) place() string { return a.Host + " " + strings.Split(a.Authorization, "/")[2] }

// recorder notes our requests as whoami.py does the CLI's.
type recorder struct {
	aws.HTTPClient
	answer *cliAnswer
}

func (r recorder) Do(request *http.Request) (*http.Response, error) {
	r.answer.Host, r.answer.Authorization = request.URL.Host, request.Header.Get("Authorization")
	return r.HTTPClient.Do(request)
}

func askUs(t *testing.T, s setup) (answer cliAnswer, err error) {
	config, err := Load(t.Context(), Options{Profile: s.profile})
	if err != nil {
		return answer, err
	}
	config.HTTPClient = recorder{guarded(config).HTTPClient, &answer}
	answer.ARN, err = whoAmI(t, config)
	return answer, err
}

func TestWeAreWhoeverTheCLIIs(t *testing.T) {
	w := newWorld(t)
	w.addServers()
	w.addConsoleLogins()
	setups := slices.Concat(syntaxSetups, precedenceSetups, helperSetups, consoleSetups, variableSetups, trustSetups)
	var runs []cliRun
	for i, s := range setups {
		runs = append(runs, w.prepare(i, s))
	}
	theirs := w.askCLI(runs)
	theirCalls := w.Calls()

	for i, s := range setups {
		t.Run(s.name, func(t *testing.T) {
			want := s.want
			if s.lenient {
				want = ""
			}
			if got := identity(i, theirs[i].ARN, theirCalls); got != want {
				t.Errorf("the CLI is %q, not %q", got, want)
			}

			enter(t, runs[i].Env)
			ours, err := askUs(t, s)
			if s.refusal != "" {
				failsWith(t, err, s.refusal)
			} else if got := identity(i, ours.ARN, w.Calls()[len(theirCalls):]); got != s.want {
				t.Errorf("we are %q, not %q: %v", got, s.want, err)
			}
			if ours.ARN != "" && theirs[i].ARN != "" && ours.place() != theirs[i].place() {
				t.Errorf("we ask %s, and the CLI asks %s", ours.place(), theirs[i].place())
			}
		})
	}
}

// roleOf gives each set-up a role of its own, by which its calls are told apart.
func roleOf(i int) string { return fmt.Sprintf("role%03d", i) }

func (w *world) prepare(i int, s setup) cliRun {
	folder := fmt.Sprint("set-up ", i)
	arn := "arn:aws:iam::" + sandbox.Account + ":role/" + roleOf(i)
	expand := strings.NewReplacer(
		"{role}", "role_arn = "+arn, "{arn}", arn, "{folder}", folder, "{dir}", w.Home()+"/"+folder).Replace
	settings := []string{
		"AWS_CONFIG_FILE=" + w.write(folder+"/config", expand(s.config)),
		"AWS_SHARED_CREDENTIALS_FILE=" + w.write(folder+"/credentials", expand(s.credentials)),
	}
	for _, setting := range s.env {
		settings = append(settings, expand(setting))
	}
	run := cliRun{Env: w.environment(settings...), Args: []string{}}
	if s.profile != "" {
		run.Args = []string{"--profile", s.profile}
	}
	return run
}

func (w *world) askCLI(runs []cliRun) (answers []cliAnswer) {
	program, err := filepath.EvalSymlinks(tools.Need(w.t, "aws"))
	must(w.t, err)
	input, err := json.Marshal(runs)
	must(w.t, err)
	var complaints strings.Builder
	cmd := exec.Command(filepath.Join(filepath.Dir(program), "python"), "testdata/whoami.py")
	cmd.Env = w.Environ()
	cmd.Stdin = bytes.NewReader(input)
	cmd.Stderr = &complaints
	output, err := cmd.Output()
	if err != nil || json.Unmarshal(output, &answers) != nil || len(answers) != len(runs) {
		w.t.Fatalf("the CLI failed with %v:\n%s\n%s", err, output, complaints.String())
	}
	w.t.Log("The CLI said:", strings.Join(strings.Fields(complaints.String()), " "))
	return answers
}

// madeUpName matches a session name that no set-up gave, on which the two differ by design.
var madeUpName = regexp.MustCompile(`^(role(?:-hop)?)/.{3,}$`)

// identity names a set-up's final caller, and those who assumed roles on the way.
func identity(i int, arn string, calls []sandbox.Call) string {
	short := func(arn string) string {
		_, name, _ := strings.Cut(strings.ReplaceAll(arn, roleOf(i), "role"), "/")
		return madeUpName.ReplaceAllString(name, "$1")
	}
	if arn == "" {
		return ""
	}
	text := short(arn)
	for _, call := range calls {
		switch {
		case !strings.Contains(call.Target, roleOf(i)):
		case call.Operation == sandbox.AssumeRoleWithWebIdentity:
			text += " by a token"
		case call.ExternalID != "":
			text += " by " + short(call.Caller) + " with " + call.ExternalID
		default:
			text += " by " + short(call.Caller)
		}
	}
	return text
}
