package gateway

import (
	"encoding/json"
	"io"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
)

// listedIDs returns the ids in `list --json`.
func listedIDs(t *testing.T, ran result) string {
	t.Helper()
	var listed []struct{ ID string }
	must(t, json.Unmarshal([]byte(ran.stdout), &listed))
	var ids []string
	for _, instance := range listed {
		ids = append(ids, instance.ID)
	}
	return strings.Join(ids, " ")
}

func TestAListingHasOnlyWhatTheUserMayReach(t *testing.T) {
	const rules = `
rules:
  - {name: login, users: [ann], targets: {tags: {Name: web-1}}, login: {as: [app]}}
  - {name: port, users: [ann, bob], targets: {tags: {Name: db-1}}, tunnel: {ports: [5432]}}
  - {name: behind, users: [ann], targets: {tags: {Name: "*"}}, tunnel: {remote_hosts: ["db:1"]}}`
	run(t, rules, func(t *testing.T, f *fixture) {
		list := func(key ssh.Signer) string { return listedIDs(t, execute(f.connect("me", key), "list --json", "")) }
		equal(t, "ann's", list(f.ann), dbID+" "+webID)
		equal(t, "bob's", list(f.bob), dbID)
		equal(t, "with no permit for tunnels", list(f.certify("ann")), webID)
		equal(t, "type", f.last(audit.Channel).Type, "list")

		f.reload(strings.Replace(rules, "[ann, bob]", "[ann]", 1))
		equal(t, "bob's after a reload", list(f.bob), "")
		equal(t, "lookups", f.aws.calls().lookups, 1)
	})
}

func TestListingsCannotDrainTheQuota(t *testing.T) {
	run(t, baseRules, func(t *testing.T, f *fixture) {
		client := f.connect("ann", f.ann)
		for range userListingBurst {
			equal(t, "status", execute(client, "list", "").status, 0)
		}
		contains(t, execute(client, "list", "").stderr, "too many listings")
		equal(t, "bob's status", execute(f.connect("bob", f.bob), "list", "").status, 0)
		equal(t, "lookups", f.aws.calls().lookups, 1)

		time.Sleep(cacheTTL + time.Second)
		equal(t, "status", execute(client, "list", "").status, 0)
		equal(t, "lookups", f.aws.calls().lookups, 2)
	})
}

func TestAPartialListingSaysSoAndFails(t *testing.T) {
	run(t, twoAccounts, func(t *testing.T, f *fixture) {
		f.addAPIs()
		f.aws.broken = map[string]bool{prodRole: true}
		ran := execute(f.connect("ann", f.ann), "list --json", "")
		contains(t, listedIDs(t, ran), devAPI)
		contains(t, ran.stderr, "cannot list the instances in us-east-1 of account prod")
		equal(t, "status", ran.status, statusFailed)
	})
}

func TestTheGatewaysAddressComesFromTheUserOrTheFile(t *testing.T) {
	run(t, baseRules+"public_address: ssh.example.test", func(t *testing.T, f *fixture) {
		client := f.connect("ann", f.ann)
		for command, want := range map[string]string{
			"ssh-config":                      "HostName ssh.example.test\n    Port 22\n    User ec2-user+" + webID,
			"ssh-config --address [::1]:2222": "HostName ::1\n    Port 2222\n",
			"ssh-config --suffix=work":        "Host web-1.work\n",
		} {
			ran := execute(client, command, "")
			contains(t, ran.stdout, want)
			equal(t, "stderr", ran.stderr, "")
		}
		for _, flag := range []string{"--address=a;b", "--address=%h", "--suffix=*", "--user=a+b", "--json", "web-1"} {
			ran := execute(client, "ssh-config "+flag, "")
			equal(t, flag, ran.status, statusUsage)
			equal(t, "stdout", ran.stdout, "")
		}
		contains(t, execute(client, "ssh-config --help", "").stdout, "--suffix ending")
		contains(t, execute(client, "help", "").stdout, "Approval Commands:")
		contains(t, execute(client, "help request", "").stdout, "--reason text")
		contains(t, execute(client, "ssh-cofnig", "").stderr, "Did you mean `ssh-config`?")
	})
}

func TestAPersonsOrAnAccountsNameIsNeverAnInstance(t *testing.T) {
	run(t, twoAccounts, func(t *testing.T, f *fixture) {
		f.aws.instances = append(f.aws.instances, instance(devAPI, "app"), instance(usAPI, "ann"))
		for _, name := range []string{"app", "ann", "nobody"} {
			contains(t, f.reach("ann", name), "nothing was run")
		}
		equal(t, "with a plus", f.reach("ann", "+app"), devAPI)
	})
}

// A menuUser is at the terminal of a bare ssh gateway.
type menuUser struct {
	*ssh.Session
	screen
	keyboard io.Writer
}

// A screen keeps all that a terminal has been sent.
type screen struct {
	mu    sync.Mutex // guards shown
	shown strings.Builder
}

func (s *screen) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.shown.Write(p)
}

func (s *screen) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.shown.String()
}

// press returns all that the terminal has been sent.
func (m *menuUser) press(keys string) string {
	_, _ = io.WriteString(m.keyboard, keys)
	synctest.Wait()
	return m.String()
}

func (f *fixture) openMenu(client *ssh.Client) *menuUser {
	user := &menuUser{Session: f.session(client)}
	user.Stdout = user
	user.Stderr = user
	keyboard, err := user.StdinPipe()
	must(f.t, err)
	user.keyboard = keyboard
	must(f.t, user.RequestPty("xterm", 24, 120, nil))
	must(f.t, user.Shell())
	synctest.Wait()
	return user
}

func TestTheMenuLogsInAsARouteWould(t *testing.T) {
	run(t, withLogin("record: true"), func(t *testing.T, f *fixture) {
		f.aws.instances[2].Name = "web-\x1b]0;owned\a"
		client := f.connect("ann", f.ann)
		shown := f.openMenu(client).press("web-1\r")
		if strings.Contains(shown, "db-1") || strings.Contains(shown, "\x1b]") {
			t.Errorf("the menu shows %q", shown)
		}
		opened := f.last(audit.Channel)
		equal(t, "event", opened.Type+" "+opened.OSUser+" "+opened.Instance, "shell ec2-user "+webID)
		equal(t, "recorded", opened.Recording != "", true)

		contains(t, execute(client, "echo hello", "").stderr, "nothing was run")
		contains(t, f.openMenu(client).press("twin\r"), "logged in elsewhere")
		equal(t, "sessions", len(f.aws.calls().streams), 1)

		f.reload("")
		time.Sleep(time.Minute)
		equal(t, "connected", isConnected(client), false)
	})
}

func TestAChoiceIsJudgedWhenItIsMade(t *testing.T) {
	run(t, baseRules, func(t *testing.T, f *fixture) {
		user := f.openMenu(f.connect("ann", f.ann))
		f.reload(strings.Replace(baseRules, "web-*", "db-*", 1))
		contains(t, user.press("web-1\r"), "may not log in")
		equal(t, "sessions", len(f.aws.calls().streams), 0)
	})
}

func TestAMenuStartsNothingOnceTheSignInHasExpired(t *testing.T) {
	runSSO(t, withSSO("valid_for: 1m"), func(t *testing.T, f *ssoFixture) {
		f.signIn(f.key)
		user := f.openMenu(f.connect("root", f.key))
		time.Sleep(time.Minute)
		contains(t, user.press("web-1\r"), "sign-in has expired")
		equal(t, "sessions", len(f.aws.calls().streams), 0)
	})
}

func TestAMenuEndsWithNoChoice(t *testing.T) {
	run(t, baseRules, func(t *testing.T, f *fixture) {
		client := f.connect("ann", f.ann)
		cancelled := f.openMenu(client)
		cancelled.press("\x03")
		contains(t, cancelled.Wait().Error(), "status 1")

		_ = f.openMenu(client).Close()
		abandoned := f.openMenu(client)
		contains(t, abandoned.Wait().Error(), "status 255")
		contains(t, abandoned.press(""), reasonMenuTimeout)
		f.wantMetric("channels 0")
		equal(t, "sessions", len(f.aws.calls().streams), 0)
	})
}

func TestOnlySoManyMenusStayOpen(t *testing.T) {
	run(t, baseRules, func(t *testing.T, f *fixture) {
		client := f.connect("ann", f.ann)
		first := f.openMenu(client)
		for range maxOpenListings - 1 {
			f.openMenu(client)
		}
		contains(t, f.openMenu(client).press(""), "too many listings or menus")
		first.press("web-1\r")
		contains(t, f.openMenu(client).press(""), "Search")
	})
}
