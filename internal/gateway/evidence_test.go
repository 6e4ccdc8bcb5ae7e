package gateway

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/auth"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/history"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/migrate"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/operate"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/pins"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/signed"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/store"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/store/storetest"
)

// withRoles has ann's logins recorded, and makes the provider's team auditors.
const withRoles = `
rules: [{name: logins, users: [ann], targets: {tags: {Name: "web-*"}}, login: {as: [ec2-user], record: true}}]
sso: {issuer: ` + issuer + `, client_id: gateway, flow: device}
auditors: ["Web Team"]
`

// operate runs a command as from another machine.
func (f *fixture) operate(out io.Writer, words ...string) result {
	records := signed.NewStore(f.objects, f.gateway.records.Keys, f.dir+"/nowhere")
	site := &operate.Site{Config: f.gateway.config.Load(), Records: records, By: "root@laptop"}
	site.Note = func(ctx context.Context, notice history.Order) error {
		notice.By = site.By
		_, err := history.Notices.Give(ctx, f.objects, notice)
		return err
	}
	var stdout, stderr strings.Builder
	status := operate.Run(f.t.Context(), site, words, operate.Output{Out: io.MultiWriter(&stdout, out), Err: &stderr})
	return result{stdout.String(), stderr.String(), status}
}

func TestAnAuditorAsksOverSSHAndIsAudited(t *testing.T) {
	runSSO(t, withRoles, func(t *testing.T, f *ssoFixture) {
		ann := f.connect(webRoute, f.ann)
		execute(ann, "echo Drop Table", "")
		id := f.last(audit.Channel).Connection + "-1"
		contains(t, f.signIn(f.key), "see every connection")
		time.Sleep(2 * history.PollInterval)
		auditor := f.connect("cat", f.key)
		ask := func(command string, want ...string) {
			t.Helper()
			ran := execute(auditor, command, "")
			equal(t, command+": "+ran.stderr, ran.status, 0)
			for _, part := range want {
				contains(t, ran.stdout+ran.stderr, part)
			}
		}
		ask("status", "runs the file")
		ask("connections", "ann")
		ask("sign-ins --user cat.o\\'neil", fingerprint(f.key))
		ask("history --instance ec2-user+web-1.eu-west-1",
			"ec2-user@web-1 ("+webID+") in "+ownAccount+" by login", "is complete from")
		ask("changes", "+ rules.logins.login.record: true", "+ users.ann.keys: "+fingerprint(f.ann))
		ask("search 'drop t'", "command  "+id, "output   "+id)
		equal(t, "searched", f.last(audit.Search).By+" "+f.last(audit.Search).Text, cat+" drop t")
		ask("recording "+id, `"o", "Drop Table"`)
		equal(t, "read", f.last(audit.Read).By+" "+f.last(audit.Read).Recording, cat+" "+id)
		ask("verify", "1 recording")

		contains(t, execute(auditor, "verify --audit /etc/passwd", "").stderr, "not for ssh")
		contains(t, execute(auditor, "disconnect ann", "").stderr, "is for the groups in operators")
		contains(t, execute(f.connect("ann", f.ann), "history", "").stderr, "is for the groups in auditors")
		// An instance's name keeps its meaning.
		equal(t, "on the instance", execute(f.connect("web-1", f.ann), "history", "").status, 127)

		f.reload(withRoles + `operators: ["Web Team"]`)
		ask("disconnect ann", "Ended 3 connections")
		equal(t, "by", f.last(audit.Disconnect).By, cat)
		ask("changes --since 1m", "+ operators: Web Team")
	})
}

// A stopwatch notes when some text is first written to it.
type stopwatch struct {
	text string
	at   time.Time
}

func (s *stopwatch) Write(p []byte) (int, error) {
	if s.at.IsZero() && bytes.Contains(p, []byte(s.text)) {
		s.at = time.Now()
	}
	return len(p), nil
}

func TestALiveSessionIsFollowedInTime(t *testing.T) {
	for _, offset := range []time.Duration{100 * time.Millisecond, 4 * time.Second, 9900 * time.Millisecond} {
		runOn(t, storetest.NewRemote(t), withRoles, func(t *testing.T, base *fixture) {
			f := withProvider(base)
			f.signIn(f.key)
			input := f.startCat(f.connect(webRoute, f.ann))
			id := f.last(audit.Channel).Connection
			here, elsewhere := &stopwatch{text: "typed"}, &stopwatch{text: "typed"}
			watcher := f.session(f.connect("cat", f.key))
			watcher.Stdout = here
			must(t, watcher.Start("recording --follow "+id))
			ended := make(chan result)
			go func() { ended <- f.operate(elsewhere, "recording", "--follow", id) }()

			time.Sleep(time.Minute + offset)
			typed := time.Now()
			_, _ = io.WriteString(input, "typed")
			time.Sleep(time.Minute)
			_, _ = io.WriteString(input, "last")
			must(t, errors.Join(input.Close(), watcher.Wait()))
			far := <-ended
			equal(t, "elsewhere: "+far.stderr, far.status+strings.Count(far.stdout, `"o"`), 2)
			if here.at.Before(typed) || here.at.Sub(typed) > 3*time.Second || elsewhere.at.Sub(typed) > 15*time.Second {
				t.Errorf("it was seen after %v here, and %v elsewhere", here.at.Sub(typed), elsewhere.at.Sub(typed))
			}
			equal(t, "readings", len(f.events(audit.Read)), 2)
		})
	}
}

func TestStatusShowsAFailedReloadAndAnotherFile(t *testing.T) {
	run(t, baseRules, func(t *testing.T, f *fixture) {
		want := func(status int, text string) {
			t.Helper()
			time.Sleep(2 * history.PollInterval)
			ran := f.operate(io.Discard, "status")
			equal(t, "status", ran.status, status)
			contains(t, ran.stdout, text)
			equal(t, "connections warns", f.operate(io.Discard, "connections").stderr != "", status != 0)
		}
		want(0, f.gateway.config.Load().File.Digest[:12])
		f.gateway.Reload(func() (*config.Config, error) { return nil, os.ErrPermission })
		want(1, "its last reload failed: permission denied")
		contains(t, f.last(audit.Failure).Reason, "permission denied")
		f.reload(baseRules + "host_key: other")
		want(1, "needs a restart for host_key")

		// A file that is missing must not hold a revocation up.
		ann := f.connect(webRoute, f.ann)
		wantWorks(t, ann)
		f.reload("host_certificate: missing")
		equal(t, "connected", isConnected(ann), false)
		want(1, "host_certificate")
		f.reload(baseRules)
		want(0, "runs the file")
		equal(t, "configurations", len(f.events(audit.Config)), 4)

		other, err := f.parse(baseRules + "max_connection_age: 1h")
		must(t, err)
		f.gateway.config.Store(other)
		want(1, "runs another configuration")
	})
}

func TestOnlyTheGatewaysOwnSignInsAndPinsAreBelieved(t *testing.T) {
	unsign := func(f *ssoFixture, prefix string) {
		entries, err := f.objects.List(f.t.Context(), prefix)
		must(f.t, err)
		for _, entry := range entries {
			content, _, err := f.objects.Get(f.t.Context(), entry.Key)
			content, _, _ = bytes.Cut(content, []byte(`,"signature":`))
			must(f.t, errors.Join(err, f.objects.Put(f.t.Context(), entry.Key, bytes.NewReader(append(content, '}')))))
		}
	}
	runSSO(t, withSSO(""), func(t *testing.T, f *ssoFixture) {
		f.signIn(f.key)
		wantWorks(t, f.connect(webRoute, f.key))
		unsign(f, "signins/")
		unsign(f, "pins/")
		wantRefusals := func() {
			t.Helper()
			contains(t, f.refusal(webRoute, f.key), "does not have the gateway's signature")
			shown := execute(f.connect(webRoute, f.ann), "echo hello", "").stderr
			contains(t, shown, "cannot check its host key")
			equal(t, "the user learns of the store", strings.Contains(shown, "pins/"), false)
		}
		wantRefusals()
		contains(t, f.last(audit.Failure).Reason, "has no signature")
		refused := 0
		must(t, migrate.Sign(t.Context(), f.gateway.records, func(_ string, refusal error) {
			if signed.IsFault(refusal) {
				refused++
			}
		}))
		equal(t, "refused by migrate", refused, 3)

		// Nor does a start without the origin make them old.
		must(t, errors.Join(f.gateway.Drain(t.Context()), os.Remove(filepath.Join(f.dir, signed.OriginKey))))
		f.start(withSSO(""))
		f.gateway.sshd.ProviderTransport = f.provider
		wantRefusals()
		f.signIn(f.key)
		accepted, err := migrate.Accept(t.Context(), f.gateway.records)
		must(t, err)
		equal(t, "accepted", accepted, 1)
		wantWorks(t, f.connect(webRoute, f.key))
	})
}

func TestAMigrationThatIsShownAnEmptyStoreSignsNobodyIn(t *testing.T) {
	bucket := storetest.NewRemote(t)
	runOn(t, bucket, withSSO(""), func(t *testing.T, base *fixture) {
		f, emptied := withProvider(base), storetest.NewRemote(t)
		object := auth.Objects(cat, fingerprint(f.key), false)[0]
		forged := policy.SignIn{
			Provider: f.gateway.config.Load().SSO.Provider(), User: "ann", Since: time.Now(), Until: time.Now().Add(time.Hour),
		}
		must(t, store.Save(t.Context(), emptied, object, struct {
			Version int `json:"version"`
			policy.SignIn
		}{1, forged}))
		migrateIn := func(stateDir string) error {
			return migrate.Sign(t.Context(), signed.NewStore(emptied, f.gateway.records.Keys, stateDir), func(string, error) {})
		}
		equal(t, "on a replica", migrateIn(f.dir), signed.ErrOriginRemoved)
		must(t, migrateIn(t.TempDir()))

		for _, key := range []string{object, signed.OriginKey} {
			content, _, err := emptied.Get(t.Context(), key)
			must(t, errors.Join(err, bucket.Put(t.Context(), key, bytes.NewReader(content))))
			time.Sleep(time.Minute)
			contains(t, f.refusal(webRoute, f.key), "does not have the gateway's signature")
		}
		contains(t, f.operate(io.Discard, "verify").stdout, "origin.json was replaced")
	})
}

func TestAnOlderRecordThatIsPutBackIsFound(t *testing.T) {
	bucket := storetest.NewRemote(t)
	runOn(t, bucket, withRoles, func(t *testing.T, base *fixture) {
		f := withProvider(base)
		f.signIn(f.key)
		client := f.connect(webRoute, f.ann)
		input := f.startCat(client)
		id := f.last(audit.Channel).Connection + "-1"
		time.Sleep(history.PollInterval + time.Second)
		earlier := store.Folder(t.TempDir())
		must(t, os.CopyFS(string(earlier), os.DirFS(string(bucket.Folder))))

		_, _ = io.WriteString(input, "hidden")
		must(t, input.Close())
		time.Sleep(2 * time.Minute)
		equal(t, "disconnect", f.operate(io.Discard, "disconnect", cat).status, 0)
		must(t, pins.New(f.gateway.records).Forget(t.Context(), webID))
		f.aws.hostKey = newSigner()
		time.Sleep(time.Minute)
		equal(t, "with a new pin", execute(f.connect(webRoute, f.ann), "echo", "").status, 0)
		must(t, errors.Join(client.Close(), f.gateway.Drain(t.Context())))
		time.Sleep(2 * time.Minute)
		equal(t, "before", f.operate(io.Discard, "verify").status, 0)

		putBack := func(prefix string) {
			entries, err := earlier.List(t.Context(), prefix)
			content, _, getErr := earlier.Get(t.Context(), entries[0].Key)
			must(t, errors.Join(err, getErr, bucket.Put(t.Context(), entries[0].Key, bytes.NewReader(content))))
		}
		want := func(command, text string) {
			t.Helper()
			ran := f.operate(io.Discard, strings.Fields(command)...)
			equal(t, command, ran.status, 1)
			contains(t, ran.stdout+ran.stderr, text)
		}
		putBack("signins/keys/")
		want("verify", "was voided")
		putBack("pins/")
		want("verify", "is an older pin")
		putBack("seals/")
		for _, command := range []string{"verify", "recording " + id, "search hidden"} {
			want(command, id+" was cut short")
		}
		must(t, os.RemoveAll(filepath.Join(string(bucket.Folder), "history")))
		want("history", "has a gap")
		putBack("replicas/")
		want("verify", "stopped in good order")
	})
}

func TestAProviderCannotVouchForAUserWithKeysUnlessTheEntrySaysSo(t *testing.T) {
	for entry, allowed := range map[string]bool{
		"{groups: [a]}": true, "{keys: [KEY]}": false, "{keys: []}": false, "{keys: }": false,
		"{keys: [KEY], sso: true}": true,
	} {
		user := "  ci: " + strings.Replace(entry, "KEY", keyText(newSigner()), 1)
		runSSO(t, user+withSSO(""), func(t *testing.T, f *ssoFixture) {
			f.provider.become("ci", "Web Team")
			equal(t, entry, f.begin(f.key).wait().status == 0, allowed)
		})
	}
}

func TestAConnectionEndsADayAfterItsSignInUnlessThatIsRenewed(t *testing.T) {
	runSSO(t, withSSO("valid_for: 1h"), func(t *testing.T, f *ssoFixture) {
		f.gateway.stopWriters() // Two days of reports would take seconds.
		f.signIn(f.key)
		client := f.connect(webRoute, f.key)
		session := f.session(client)
		var shown screen
		session.Stderr = &shown
		_, err := session.StdinPipe()
		must(t, errors.Join(err, session.RequestPty("xterm", 24, 80, ssh.TerminalModes{}), session.Start("cat")))
		pass := func(d time.Duration, warnings int, connected bool) {
			t.Helper()
			time.Sleep(d)
			equal(t, "connected", isConnected(client), connected)
			equal(t, "warnings", strings.Count(shown.String(), "ssh signin@"), warnings)
		}
		pass(24*time.Hour-time.Second, 0, true)
		pass(56*time.Minute, 2, true)
		contains(t, shown.String(), "ends in 60 minutes")
		contains(t, shown.String(), "ends in 5 minutes")
		f.signIn(f.key)
		pass(25*time.Hour-time.Second, 4, true)
		pass(time.Second, 4, false)
		contains(t, shown.String(), "has not been renewed")
	})
}

func TestADeletedAuditLogIsMadeAgainAndSaysSo(t *testing.T) {
	run(t, baseRules, func(t *testing.T, f *fixture) {
		synctest.Wait()
		must(t, os.Remove(f.auditPath()))
		wantWorks(t, f.connect(webRoute, f.ann))
		equal(t, "command", f.last(audit.Channel).Command, "echo hello")
		contains(t, f.last(audit.Failure).Reason, "was deleted")
		var report struct{ Faults []string }
		must(t, json.Unmarshal([]byte(f.operate(io.Discard, "verify", "--json").stdout), &report))
		contains(t, strings.Join(report.Faults, "\n"), "lines 1 to 3 of chain")
	})
}
