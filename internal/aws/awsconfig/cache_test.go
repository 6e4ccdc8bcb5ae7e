package awsconfig

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

const (
	roleFromBase = "[default]\nrole_arn = " + sandbox.RoleARN + "\nsource_profile = base\n"
	annAsBase    = "[profile base]\n{ann}\n"
)

func (w *world) assumed(want int) {
	w.t.Helper()
	if got := len(w.Calls(sandbox.AssumeRole)); got != want {
		w.t.Errorf("the role was assumed %d times, not %d", got, want)
	}
}

func TestTheCacheFollowsAHelperToAnotherAccount(t *testing.T) {
	w := newWorld(t)
	for _, name := range []string{"ann", "bob", "ann"} {
		w.use(running("{home}/by-variable"), "ACCOUNT="+name)
		isCalled(t, w.load(Options{}), name)
	}
	w.use(running("{home}/by-file"))
	for _, name := range []string{"ann", "bob", "ann"} {
		w.write("current", name)
		isCalled(t, w.load(Options{}), name)
	}
}

func TestThoseWhoWaitForAHelperShareItsAnswer(t *testing.T) {
	w := newWorld(t)
	w.use(running("{home}/slow 1"))
	var all sync.WaitGroup
	for range 5 {
		config := w.load(Options{})
		all.Go(func() { isCalled(t, config, "ann") })
	}
	all.Wait()
	isCalled(t, w.load(Options{ReuseCredentials: true}), "ann")
	if runs, _ := os.ReadFile(w.Home() + "/runs"); len(runs) != 1 {
		t.Errorf("the helper ran %d times", len(runs))
	}
}

func TestTheCacheServesOnlyTheSameRoleAndPerson(t *testing.T) {
	w := newWorld(t)
	otherAccount := strings.Replace(roleFromBase, sandbox.Account, "333333333333", 1)
	for _, step := range []struct {
		config, want string
		fetches      int
	}{
		{roleFromBase + annAsBase, "ann", 1},
		{roleFromBase + "output = json\n" + annAsBase, "ann", 1},
		{roleFromBase + "[profile base]\n{bob}", "bob", 2},
		{otherAccount + annAsBase, "ann", 3},
		{otherAccount + "external_id = xy\n" + annAsBase, "ann", 4},
		{otherAccount + "external_id = xy\nrole_session_name = me\n" + annAsBase, "me", 5},
	} {
		w.use(step.config)
		isCalled(t, w.load(Options{}), step.want)
		w.assumed(step.fetches)
	}
}

func TestAProcessKeepsItsSessionNameWhateverOthersCache(t *testing.T) {
	w := newWorld(t)
	w.use(roleFromBase + "[profile base]\ncredential_process = {home}/by-file")
	w.write("current", "ann")
	first := w.load(Options{})
	isCalled(t, first, "ann")
	cameFromCache := w.load(Options{})
	isCalled(t, cameFromCache, "ann")

	w.ExpireCredentials()
	w.write("current", "bob")
	must(t, os.RemoveAll(w.Home()+"/state"))
	isCalled(t, w.load(Options{}), "bob")
	isCalled(t, cameFromCache, "ann")
	isCalled(t, first, "ann")
}

func TestOldAndDamagedCacheFilesAreReplaced(t *testing.T) {
	w := newWorld(t)
	w.use(roleFromBase + annAsBase)
	firstFormat := fmt.Sprintf(`{"version":1,"record":{"source":"0123","access_key_id":"{bob.id}",`+
		`"secret_access_key":"{bob.secret}","session_token":"","expires":%q}}`,
		time.Now().Add(time.Hour).Format(time.RFC3339))
	for i, content := range []string{firstFormat, "", `{"version":99}`} {
		w.write("state/credentials/"+statedir.Name("default")+".json", content)
		isCalled(t, w.load(Options{}), "ann")
		isCalled(t, w.load(Options{}), "ann")
		w.assumed(i + 1)
	}
}

func TestCredentialsAboutToExpireAreNotServed(t *testing.T) {
	w := newWorld(t)
	w.use(roleFromBase + annAsBase)
	isCalled(t, w.load(Options{}), "ann")
	dir := statedir.Dir(w.Home() + "/state/credentials")
	name := statedir.Name("default") + ".json"
	stored, err := statedir.Load[cachedCredentials](dir, name)
	must(t, err)
	stored.Expires = time.Now().Add(expiryMargin / 2)
	must(t, statedir.Save(dir, name, stored))
	isCalled(t, w.load(Options{}), "ann")
	w.assumed(2)
}

func TestThePluginBorrowsTheCLIsCredentialsAndLeavesOurs(t *testing.T) {
	w := newWorld(t)
	w.use(roleFromBase + annAsBase)
	isCalled(t, w.load(Options{}), "ann")
	arn := w.askCLI([]cliRun{{Env: w.environment(), Args: []string{}}})[0].ARN
	name := arn[strings.LastIndex(arn, "/")+1:]

	isCalled(t, w.load(Options{SessionName: OwnerOf(name + "-0123456789abcdef0")}), name)
	w.assumed(2)
	isCalled(t, w.load(Options{SessionName: "another"}), "another")
	isCalled(t, w.load(Options{}), "ann")
	w.assumed(3)
}

func TestOneCodeServesEveryoneWithTheProfile(t *testing.T) {
	w := newWorld(t)
	w.use("[default]\nrole_arn = " + sandbox.MFARoleARN + "\nmfa_serial = " + sandbox.MFASerial +
		"\nsource_profile = base\n[profile base]\ncredential_process = {home}/pick")
	typeCode := func(context.Context, string) (string, error) { return sandbox.MFACode, nil }
	isCalled(t, w.load(Options{AskMFA: typeCode}), "ann")
	t.Setenv("ANSIBLE_FORKS", "50")
	isCalled(t, w.load(Options{}), "ann")
}

func TestSessionNames(t *testing.T) {
	w := newWorld(t)
	const fromTool = "{temp}\naws_session_token = {temp.token}"
	const fromToken = "role_arn = " + sandbox.RoleARN + "\nweb_identity_token_file = {home}/my token"
	for base, want := range map[string]string{
		"{ann}":           "ann",
		"{portal}\n{sso}": "sandbox@example.com",
		fromTool:          fitSessionName(localPerson()),
		fromToken:         "system-serviceaccount-ci-build-" + statedir.Name("system:serviceaccount:ci:build")[:8],
	} {
		w.use(roleFromBase + "[profile base]\n" + base)
		isCalled(t, w.load(Options{}), want)
	}

	seen := map[string]bool{}
	long := strings.Repeat("x", 70)
	for _, person := range []string{"", "a", "ann b", "ann:b", "ann-b", "安", "晏", long + "1", long + "2"} {
		name := fitSessionName(person)
		if seen[name] || len(name) < 2 || len(name) > 64 || notInSessionName.MatchString(name) {
			t.Errorf("%q became %q", person, name)
		}
		seen[name] = true
	}
	for id, want := range map[string]string{
		"botocore-session-17-0abc": "botocore-session-17", "ecs-execute-command-0abc": "", "s-1": "", "plain": "",
	} {
		if got := OwnerOf(id); got != want {
			t.Errorf("the owner of %s is %q, not %q", id, got, want)
		}
	}
}
