package gateway

import (
	"errors"
	"net/http"
	"runtime/pprof"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/store/storetest"
)

func TestOnlyARuleForBrowsersGivesATerminalButAnyCanDemandARecording(t *testing.T) {
	const settings = `
rules:
  - {name: plain, users: [ann], targets: {tags: {Name: "*"}}, login: {as: [ec2-user], record: true}}
  - {name: web, users: [ann], targets: {tags: {Name: "web-*"}}, login: {as: [ec2-user], browser: true}}
` + withConsole
	run(t, settings, func(t *testing.T, f *fixture) {
		b := f.browserOf(f.ann)
		equal(t, "the page", b.get("/terminal?as=ec2-user&instance="+dbID).status, http.StatusNotFound)
		received, _ := b.mustOpen(terminalTo(dbID)).state()
		contains(t, received, "no rule allows that login from a browser")
		equal(t, "keys pushed", len(f.aws.calls().pushes), 0)
		_, status := b.open(terminalTo("web-1"))
		equal(t, "by name", status, http.StatusBadRequest)

		overSSH, terminal := f.connect(webRoute, f.ann), b.mustOpen(terminalTo(webID))
		received, _ = terminal.state()
		contains(t, received, "this session is recorded")
		started := f.last(audit.Channel)
		equal(t, "audited", started.Browser && started.Type == "shell" && started.Recording != "", true)

		f.reload(strings.Replace(settings, ", browser: true", "", 1))
		received, reason := terminal.state()
		contains(t, received, "the configuration no longer allows it")
		equal(t, "reason", reason, "The session was cut off.")
		equal(t, "output", execute(overSSH, "echo hello", "").stdout, "hello")
	})
}

func TestAnApprovalDoesNotWidenToTheBrowser(t *testing.T) {
	run(t, incidentRules+withConsole, func(t *testing.T, f *fixture) {
		f.approved("--for 1h")
		f.reload(strings.Replace(incidentRules, "[ec2-user]", "[ec2-user], browser: true", 1) + withConsole)
		b := f.browserOf(f.ann)
		received, _ := b.mustOpen(terminalTo(webID)).state()
		contains(t, received, "no rule allows that login from a browser")
		id := f.approved("--for 1h")
		terminal := b.mustOpen(terminalTo(webID))
		equal(t, "sessions", f.aws.calls().openStreams(), 1)
		contains(t, b.post("/requests/"+id, "decision", "revoke").header.Get("Location"), id)
		received, _ = terminal.state()
		contains(t, received, "is revoked")
	})
}

func TestTerminalsAndWatchersCountAgainstTheUsersBudget(t *testing.T) {
	run(t, consoleRules+"limits: {connections_per_user: 3}", func(t *testing.T, f *fixture) {
		b := f.browserOf(f.ann)
		connection, _, _ := f.startRecorded(f.ann)
		watch, before := "/recordings/"+connection+"-1/socket", f.held().Fixed
		watcher := b.mustOpen(watch)
		equal(t, "the watcher's memory", f.held().Fixed-before, mib)
		terminal := b.mustOpen(terminalTo(webID))
		for _, path := range []string{watch, terminalTo(webID)} {
			_, reason := b.mustOpen(path).state()
			contains(t, reason, "too many connections")
		}
		equal(t, "pages", b.isSignedIn(), true)
		must(t, errors.Join(watcher.Close(), terminal.Close()))
		time.Sleep(spreadPromise)
		equal(t, "memory afterwards", f.held().Fixed, before)
	})
}

func TestNobodyIsWatchedUntilTheyHaveBeenTold(t *testing.T) {
	runOn(t, storetest.NewRemote(t), consoleRules, func(t *testing.T, f *fixture) {
		other := f.replica(consoleRules)
		defer other.stop()
		connection, keyboard, told := f.startRecorded(f.ann)
		_, _ = keyboard.Write([]byte("earlier"))
		time.Sleep(time.Minute)
		watcher := other.browserOf(f.certify("cy")).mustOpen("/recordings/" + connection + "-1/socket")
		for !strings.Contains(told.String(), "ssm-gatewayd: cy is watching this session.") {
			received, _ := watcher.state()
			equal(t, "before the notice", received, "")
			time.Sleep(100 * time.Millisecond)
		}
		time.Sleep(spreadPromise)
		for _, text := range []string{"first", "second"} {
			_, _ = keyboard.Write([]byte(text))
			time.Sleep(2500 * time.Millisecond)
			received, _ := watcher.state()
			contains(t, received, `"output":"earlier"`)
			contains(t, received, text)
		}

		contains(t, other.browserOf(f.certify("di")).post("/recordings/"+connection+"-1/reel").text, "second")
		contains(t, told.String(), "di is watching")
		equal(t, "an export of what has no end", f.browserOf(f.ann).get("/history.csv?q=first").status, http.StatusConflict)
		go execute(other.connect("root", f.certify("di")), "recording --follow "+connection, "")
		time.Sleep(spreadPromise)
		equal(t, "notices", strings.Count(told.String(), "di is watching"), 2)
	})
}

func TestAnOperatorEndsOneConnectionOnAnotherReplica(t *testing.T) {
	runOn(t, storetest.NewRemote(t), consoleRules, func(t *testing.T, f *fixture) {
		other := f.replica(consoleRules)
		defer other.stop()
		kept, ann := f.connect(webRoute, f.ann), f.browserOf(f.ann)
		connection, _, told := f.startRecorded(f.ann)
		operator := other.browserOf(f.certify("di"))
		contains(t, operator.post("/live/end", "user", "bob", "connection", connection).text, "has no open connection")
		equal(t, "neither", operator.post("/live/end", "user", "ann").status, http.StatusBadRequest)
		contains(t, operator.post("/live/end", "user", "ann", "connection", connection).text, "Ended 1 connection of ann")
		contains(t, told.String(), "an operator ended the connection")
		equal(t, "by", f.last(audit.End).By, "di")
		equal(t, "output", execute(kept, "echo hello", "").stdout, "hello")
		equal(t, "her session", ann.isSignedIn(), true)
		other.fails(f.certify("di"), "disconnect ann --connection "+connection, "has no open connection")
	})
}

func TestADrainSendsLivePagesElsewhereAndLetsATerminalFinish(t *testing.T) {
	run(t, consoleRules, func(t *testing.T, f *fixture) {
		terminal := f.browserOf(f.ann).mustOpen(terminalTo(webID))
		live := f.browserOf(f.certify("cy")).mustOpen("/live/socket")
		drained := f.drain(t.Context())
		time.Sleep(time.Second)
		received, _ := live.state()
		contains(t, received, `"again":true`)
		_, reason := terminal.state()
		equal(t, "the terminal's end", reason, "")
		<-drained
		_, reason = terminal.state()
		equal(t, "the terminal's end", reason, "The gateway is shutting down.")
		equal(t, "audited", f.last(audit.Close).Reason, "the gateway is shutting down")
	})
}

func TestNoticesDoNotPileUpForAClientThatHasStoppedReading(t *testing.T) {
	run(t, consoleRules, func(t *testing.T, f *fixture) {
		session := f.session(f.connect(webRoute, f.ann))
		_, err := session.StderrPipe()
		must(t, errors.Join(err, session.RequestPty("xterm", 24, 80, nil), session.Start("complain")))
		connection := f.last(audit.Channel).Connection
		for range 1000 {
			equal(t, "told", f.gateway.access.Watched("ann", connection, "cy"), 1)
		}
		var stacks strings.Builder
		synctest.Wait()
		must(t, pprof.Lookup("goroutine").WriteTo(&stacks, 2))
		equal(t, "waiting", strings.Count(stacks.String(), "(*disconnectNotices).warn.func1("), 16)
	})
}
