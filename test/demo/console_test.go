package demo

import (
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/test/browser"
	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/tools"
)

var signInLink = regexp.MustCompile(`(?m)^  (http://localhost:[1-9]\d*/\S+)$`)

func TestTheConsoleDemoPrintsLinksUntilItIsStopped(t *testing.T) {
	r := rig.New(t, sandbox.Options{Instances: sandbox.MessyFleet(0)})
	tools.Need(t, "sftp")
	tools.NeedWebLibraries(t)
	chromium := browser.Start(t)
	// Outside the checkout, the script finds the programs under test, and not those of an earlier build.
	script := r.Script("test/demo/console.sh", rig.ReadFile(t, rig.RepoPath("test/demo/console.sh")))
	demo := r.Command(script).With("SANDBOX_INSTANCE="+r.Instance.ID(), "SANDBOX_USER="+sandbox.DefaultUser)
	keyboard := demo.StartPiped()
	await := func(text string, times int) {
		t.Helper()
		rig.Await(t, text, func() bool {
			return strings.Count(demo.Out.String(), text) == times || demo.Err.String() != ""
		})
		if complaint := demo.Err.String(); complaint != "" {
			t.Fatal(complaint)
		}
	}
	awaitLinks := func(rounds int) {
		t.Helper()
		await("Press Enter", rounds)
		links := signInLink.FindAllString(demo.Out.String(), -1)
		slices.Sort(links)
		rig.Same(t, len(slices.Compact(links)), 3*rounds)
	}

	await("The contractor runs", 1)
	await("The developer asks", 1)
	awaitLinks(1)
	rig.Contains(t, demo.Out.String(), "\ndeveloper: ", "\nlead: ", "\noperator: ")
	_, err := io.WriteString(keyboard, "\n")
	must(t, err)
	must(t, keyboard.Close())
	awaitLinks(2)
	visit(t, chromium, signInLink.FindAllStringSubmatch(demo.Out.String(), -1)[3:])

	var story strings.Builder
	for line := range strings.Lines(rig.ReadFile(t, filepath.Join(r.Home(), "audit.jsonl"))) {
		var event struct{ Event, User string }
		if json.Unmarshal([]byte(line), &event) == nil { // The last line may be half written.
			story.WriteString(event.User + " " + event.Event + "\n")
		}
	}
	rig.Contains(t, story.String(), "developer file\n", "contractor channel\n", "contractor denial\n",
		"lead approve\n", "on-call channel\n", "developer request\n")
	rig.Await(t, "only the live session to be open", func() bool { return len(r.OpenSessions()) == 1 })

	demo.Signal(syscall.SIGTERM)
	result := demo.Wait()
	rig.Same(t, result.Code, 0)
	rig.Same(t, result.Stderr, "")
	rig.Same(t, r.Running("ssm-gatewayd") || r.Running("ssh"), false)
}

// visit opens each link, and finds what the demo has promised that person. `make pictures` takes the manual's here.
func visit(t *testing.T, chromium *browser.Browser, links [][]string) {
	var pages []*browser.Page
	for i, person := range []string{"developer", "lead", "operator"} {
		p := chromium.NewPage(t)
		p.Resize(1100, 640)
		p.Go(links[i][1])
		p.ClickText("Sign in")
		rig.Same(t, p.Text(".me bdi"), person)
		pages = append(pages, p)
	}
	developer, lead, operator := pages[0], pages[1], pages[2]
	console, _, _ := strings.Cut(links[0][1], "/link")
	save := func(p *browser.Page, name string) {
		if folder := os.Getenv("SSM_PROXY_TEST_PICTURES"); folder != "" {
			p.Screenshot(filepath.Join(folder, name))
		}
	}

	rig.Contains(t, developer.Text("tbody"), "@gateway.example.com", "Terminal", "Ask for prod-incident")
	save(developer, "console-machines.png")

	lead.Go(console + "/requests")
	rig.Contains(t, lead.Text(".request"), "developer asks for prod-incident", "Approve")

	operator.Dark(true)
	operator.Go(console + "/live")
	operator.Await("Watch")
	operator.Go(console + "/history?q=is+live")
	operator.Click("tbody a")
	operator.Await("Paused at")
	operator.Await("shop 2.4.1 is live.")
	operator.Await("The records verify.")
	save(operator, "console-recording.png")
}
