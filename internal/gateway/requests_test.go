package gateway

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/approval"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/notify"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/store/storetest"
)

// incidentRules let ann ask, and the leads cy and di approve. Those two have certificates.
const incidentRules = `
  cy: {groups: [leads]}
  di: {groups: [leads]}
auditors: [leads]
rules:
  - name: incident
    users: [ann, cy]
    targets: {tags: {Name: "*-1"}}
    login: {as: [ec2-user]}
    tunnel: {ports: [7]}
    approval: {by: [leads], max: 4h}
`

// spreadPromise is how soon a decision counts on every replica.
const spreadPromise = 5 * time.Second

// own runs one of the gateway's own commands.
func (f *fixture) own(key ssh.Signer, command string) result {
	client := f.connect("root", key)
	defer func() { _ = client.Close() }()
	return execute(client, command, "")
}

func (f *fixture) ok(key ssh.Signer, command string) string {
	f.t.Helper()
	got := f.own(key, command)
	if got.status != 0 {
		f.t.Fatalf("%s: %+v", command, got)
	}
	return got.stdout
}

func (f *fixture) fails(key ssh.Signer, command, message string) {
	f.t.Helper()
	got := f.own(key, command)
	equal(f.t, command+" failed", got.status > 0, true)
	contains(f.t, got.stderr, message)
}

func (f *fixture) ask(key ssh.Signer, flags string) (id string) {
	f.t.Helper()
	var asked approval.Summary
	must(f.t, json.Unmarshal([]byte(f.ok(key, "request incident --json --reason it's down "+flags)), &asked))
	equal(f.t, "reason", asked.Reason, "it's down")
	return asked.ID
}

func (f *fixture) approved(flags string) (id string) {
	f.t.Helper()
	id = f.ask(f.ann, flags)
	f.ok(f.certify("cy"), "approve "+id)
	return id
}

func (f *fixture) mayLogIn(route string, key ssh.Signer) bool {
	client, err := f.tryConnect(route, key)
	if err != nil {
		return false
	}
	defer func() { _ = client.Close() }()
	return execute(client, "echo hello", "").stdout == "hello"
}

// replica starts another gateway with the same store and host key. The caller must stop it.
func (f *fixture) replica(settings string) *fixture {
	other := *f
	other.aws, other.dir = newFakeAWS(), f.t.TempDir()
	other.aws.hostKey = f.aws.hostKey
	key, err := os.ReadFile(filepath.Join(f.dir, "host_key"))
	must(f.t, err)
	must(f.t, os.WriteFile(filepath.Join(other.dir, "host_key"), key, 0o600))
	other.start(settings)
	return &other
}

func TestAnApprovalRunsFromItsMomentAndEndsWithAWarning(t *testing.T) {
	run(t, incidentRules, func(t *testing.T, f *fixture) {
		const command = "ssh GATEWAY request incident --for 1h --instance " + webID + " --reason TEXT\n"
		contains(t, execute(f.connect(webRoute, f.ann), "echo hello", "").stderr, command)
		equal(t, "advice for bob", strings.Contains(execute(f.connect(webRoute, f.bob), "id", "").stderr, "request"), false)
		have, mayAsk, _ := strings.Cut(f.ok(f.ann, "list"), "You may ask")
		equal(t, "listed", fmt.Sprint(strings.Contains(have, "web-1"), strings.Contains(mayAsk, "web-1")), "false true")
		equal(t, "in the inventory", strings.Contains(f.ok(f.ann, "inventory"), "web-1"), false)

		id := f.ask(f.ann, "--for 1h --instance web-1")
		time.Sleep(2 * time.Hour)
		equal(t, "pending", f.mayLogIn(webRoute, f.ann), false)
		contains(t, f.ok(f.certify("cy"), "requests"),
			"for incident on web-1 ("+webID+") in eu-west-1, for 1h\n  Reason: it's down\n")
		equal(t, "bob's view", f.ok(f.bob, "requests --json"), "[]\n")
		f.ok(f.certify("cy"), "approve "+id)
		equal(t, "another instance", f.mayLogIn("ec2-user+db-1", f.ann), false)

		client, idle := f.connect(webRoute, f.ann), f.connect("root", f.ann)
		session, stderr := f.session(client), &strings.Builder{}
		session.Stderr = stderr
		_, _ = session.StdinPipe()
		must(t, session.RequestPty("xterm", 24, 80, nil))
		must(t, session.Start("cat"))
		equal(t, "audited", f.last(audit.Channel).Request, id)
		contains(t, f.aws.calls().reasons[0], " request="+id)
		time.Sleep(time.Hour - time.Second)
		equal(t, "connected before the end", isConnected(client), true)
		time.Sleep(time.Second)
		equal(t, "connected", fmt.Sprint(isConnected(client), isConnected(idle)), "false true")
		equal(t, "warnings", strings.Count(stderr.String(), "ends in 5 min"), 1)
		contains(t, stderr.String(), "request "+id+" is ended")

		time.Sleep(time.Hour)
		equal(t, "open requests", len(f.gateway.access.Requests.Open()), 0)
		contains(t, f.ok(f.ann, "requests"), id+" is ended")
		contains(t, f.ok(f.certify("cy"), "history"), "under request "+id)
		contains(t, f.ok(f.certify("cy"), "who-can web-1 --at 2000-01-01"), "by request "+id)
		equal(t, "too early", strings.Contains(f.ok(f.certify("cy"), "who-can web-1 --at 2000-01-01T01:00:00Z"), id), false)
		f.fails(f.certify("cy"), "who-can web-1 --at 1999-12-31", "no configuration")
		f.ok(f.certify("cy"), "verify")
	})
}

func TestWhoMayDecideARequest(t *testing.T) {
	twice := strings.Replace(incidentRules, "max: 4h", "max: 4h, count: 2", 1)
	run(t, "  cy@example.test: {groups: [leads]}"+twice, func(t *testing.T, f *fixture) {
		own := f.ask(f.certify("cy"), "--for 1h")
		f.fails(f.certify("cy"), "approve "+own, "their own request")
		f.fails(f.certify("cy@example.test"), "approve "+own, "their own request")
		f.fails(f.ann, "revoke "+own, "no open request")
		f.ok(f.certify("di"), "deny "+own)
		f.fails(f.certify("di"), "approve "+own, "already denied")

		id := f.approved("--for 1h")
		f.fails(f.certify("cy@example.test"), "approve "+id, "needs someone else")
		equal(t, "with one of two", f.mayLogIn(webRoute, f.ann), false)
		f.ok(f.certify("di"), "approve "+id)
		equal(t, "with both", f.mayLogIn(webRoute, f.ann), true)

		late := f.ask(f.ann, "--for 1h")
		time.Sleep(24 * time.Hour)
		f.fails(f.certify("di"), "approve "+late, "already expired")
	})
}

func TestABadRequestIsRefused(t *testing.T) {
	run(t, incidentRules, func(t *testing.T, f *fixture) {
		for arguments, message := range map[string]string{
			"other --for 1h --reason x":                      "not among the rules",
			"incident --for 5h --reason x":                   "1s to 4h",
			"incident --for -1h --reason x":                  "1s to 4h",
			"incident --reason x":                            "needs --for",
			"incident --for 1m --reason x --for 50m":         "needs --for once",
			"incident --for 1h":                              "needs a reason",
			"incident --for 1h --reason a\x1b[2Jb":           "plain text",
			"incident --for 1h --reason a\nb":                "plain text",
			"incident --for 1h --reason x --instance absent": "not exactly one",
		} {
			f.fails(f.ann, "request "+arguments, message)
		}
		contains(t, f.ok(f.ann, `request incident --reason "wait --for me" --for 1h`), "Reason: wait --for me\n")
		for range 19 {
			time.Sleep(time.Second)
			f.ask(f.ann, "--for 1h")
		}
		f.fails(f.ann, "request incident --for 1h --reason x", "you have 20 requests")
	})
}

func TestAnApprovalIsHeldToTheRuleOfThenAndOfToday(t *testing.T) {
	narrow := strings.Replace(incidentRules, "*-1", "web-1", 1)
	run(t, narrow, func(t *testing.T, f *fixture) {
		f.approved("--for 4h")
		f.reload(strings.NewReplacer("[ec2-user]", "[ec2-user, root], local_forwarding: true", "[7]", "[7, 22]").
			Replace(incidentRules))
		equal(t, "wider", f.mayLogIn("root+web-1", f.ann) || f.mayLogIn("ec2-user+db-1", f.ann), false)
		for route, address := range map[string]string{"root": "web-1:22", webRoute: "localhost:80"} {
			_, err := f.connect(route, f.ann).Dial("tcp", address)
			wantRejection(t, err, ssh.Prohibited, "denied")
		}

		for _, change := range [][2]string{
			{"name: incident", "name: other"}, {"[ann, cy]", "[cy]"}, {"max: 4h", "max: 1h"}, {"by: [leads]", "by: [x]"},
			{"web-1", "db-1"},
		} {
			f.reload(narrow)
			f.approved("--for 4h")
			time.Sleep(time.Hour)
			client := f.connect(webRoute, f.ann)
			wantWorks(t, client)
			f.reload(strings.Replace(narrow, change[0], change[1], 1))
			equal(t, change[1], isConnected(client) || f.mayLogIn(webRoute, f.ann), false)
			f.reload(narrow)
			equal(t, "after a rollback of "+change[1], f.mayLogIn(webRoute, f.ann), false)
		}
		equal(t, "revoked by", f.last(audit.Revoke).By, approval.ByConfiguration)

		f.approved("--for 1h")
		client, pending := f.connect(webRoute, f.ann), f.ask(f.ann, "--for 1h")
		wantWorks(t, client)
		f.reload(narrow + "deny: [{name: none, users: [ANN], targets: {ids: [" + webID + "]}}]")
		equal(t, "connected under a deny", isConnected(client), false)
		f.reload(strings.Replace(narrow, "web-1", "db-1", 1))
		synctest.Wait()
		f.fails(f.certify("cy"), "approve "+pending, "already revoked")
	})
}

func TestAskingOnlyForATunnelShedsNoRecording(t *testing.T) {
	const watched = `  - {name: watched, users: [ann], targets: {tags: {Name: "*"}}, login: {as: [me], record: true},
     approval: {by: [leads], max: 1h}}`
	run(t, strings.Replace(incidentRules, "[7]", "[22]", 1)+watched, func(t *testing.T, f *fixture) {
		f.approved("--for 1h")
		_, err := f.connect("root", f.ann).Dial("tcp", "web-1:22")
		wantRejection(t, err, ssh.Prohibited, "your logins are recorded")
	})
}

func TestReplicasAgreeOnEachDecision(t *testing.T) {
	bucket := storetest.NewRemote(t)
	runOn(t, bucket, incidentRules, func(t *testing.T, f *fixture) {
		other := f.replica(incidentRules)
		defer other.stop()
		waiting := f.session(f.connect("root", f.ann))
		must(t, waiting.Start("request incident --for 1h --reason x --wait"))
		id := f.last(audit.Request).Request

		var deciding sync.WaitGroup
		var errs [2]error
		for n, session := range []*ssh.Session{
			f.session(f.connect("root", f.certify("cy"))), f.session(other.connect("root", f.certify("di"))),
		} {
			deciding.Go(func() { errs[n] = session.Run("approve " + id) })
		}
		deciding.Wait()
		equal(t, "one approval", (errs[0] == nil) != (errs[1] == nil), true)
		equal(t, "events", len(f.events(audit.Approve))+len(other.events(audit.Approve)), 1)
		must(t, waiting.Wait())
		equal(t, "on the first", f.mayLogIn(webRoute, f.ann), true)
		client := other.connect("root", f.ann)
		wantEcho(t, other.tunnel(client, "web-1:7"))

		bucket.Down.Store(true)
		time.Sleep(time.Minute)
		contains(t, execute(f.connect(webRoute, f.ann), "id", "").stderr, "approvals cannot be checked")
		_, err := client.Dial("tcp", "web-1:7")
		wantRejection(t, err, ssh.Prohibited, "approvals cannot be checked")
		equal(t, "connected in an outage", isConnected(client), true)
		bucket.Down.Store(false)
		time.Sleep(spreadPromise)

		before, _, err := bucket.Get(t.Context(), approval.OpenKey)
		must(t, err)
		f.ok(f.certify("di"), "revoke "+id)
		equal(t, "connected after revoke", isConnected(client), false)
		f.ok(f.ann, "revoke "+id)
		equal(t, "revocations", len(f.events(audit.Revoke)), 1)

		for _, forged := range []string{string(before), strings.Replace(string(before), `"sequence":`, `"sequence":9`, 1)} {
			must(t, bucket.Put(t.Context(), approval.OpenKey, strings.NewReader(forged)))
			time.Sleep(spreadPromise)
			equal(t, "with a forged record", other.mayLogIn(webRoute, f.ann), false)
			got := f.own(f.certify("cy"), "verify")
			equal(t, "verify's status", got.status, 1)
			contains(t, got.stdout+got.stderr, "request "+id+" was removed, or an older state")
		}
		f.approved("--for 1h")
		time.Sleep(spreadPromise)
		equal(t, "with a new approval", other.mayLogIn(webRoute, f.ann), true)
	})
}

// A webhook hangs on its first post, and fails its second.
type webhook struct {
	mu       sync.Mutex
	attempts int
	messages []notify.Message
}

func (w *webhook) RoundTrip(request *http.Request) (*http.Response, error) {
	w.mu.Lock()
	w.attempts++
	attempt := w.attempts
	w.mu.Unlock()
	body, _ := io.ReadAll(request.Body)
	signature, response := hmac.New(sha256.New, []byte("secret")), httptest.NewRecorder()
	signature.Write(body)
	var message notify.Message
	switch {
	case attempt == 1:
		<-request.Context().Done()
		return nil, request.Context().Err()
	case attempt == 2:
		response.WriteHeader(http.StatusServiceUnavailable)
	case request.Header.Get(notify.SignatureHeader) == fmt.Sprintf("sha256=%x", signature.Sum(nil)):
		_ = json.Unmarshal(body, &message)
		w.mu.Lock()
		defer w.mu.Unlock()
		w.messages = append(w.messages, message)
	}
	return response.Result(), nil
}

func TestTheWebhookGetsPlainSignedTextAndDelaysNobody(t *testing.T) {
	secret := filepath.Join(t.TempDir(), "secret")
	must(t, os.WriteFile(secret, []byte("secret\r\n"), 0o600))
	settings := incidentRules + "notify: {webhook: 'https://hooks.example.test/T0KEN', secret_file: " + secret + "}"
	run(t, settings, func(t *testing.T, f *fixture) {
		hook, began := &webhook{}, time.Now()
		f.gateway.access.Notifier.Transport = hook
		const reason = "<!channel> *now* [see](https://evil.example) `x` & @here"
		f.ok(f.ann, "request incident --for 1h --reason "+reason)
		f.ok(f.certify("cy"), "deny "+f.last(audit.Request).Request)
		equal(t, "delay", time.Since(began), 0)
		time.Sleep(time.Minute)
		synctest.Wait()

		hook.mu.Lock()
		defer hook.mu.Unlock()
		equal(t, "messages", len(hook.messages), 2)
		equal(t, "reason", hook.messages[0].Request.Reason, reason)
		_, shown, _ := strings.Cut(hook.messages[0].Text, "Their reason: ")
		contains(t, shown, "channel")
		equal(t, "markup", regexp.MustCompile("[<>*`&@\\[\\]:.]").FindString(shown), "")
		contains(t, hook.messages[1].Text, "was denied by cy.")
		equal(t, "the address is kept", strings.Contains(f.ok(f.certify("cy"), "changes"), "T0KEN"), false)
		f.ok(f.certify("cy"), "who-can web-1 --at 2000-01-01")
	})
}
