package awsconfig

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

const (
	asCyd        = "login_session = arn:aws:iam::" + sandbox.Account + ":user/cyd\n"
	asDi         = "login_session = arn:aws:iam::" + sandbox.Account + ":user/di\n"
	cydByDefault = "[default]\n" + asCyd
	roleFromCyd  = roleFromBase + "[profile base]\n" + asCyd
)

var consoleSetups = []setup{
	{name: "a console login", config: cydByDefault, want: "cyd"},
	{name: "a console login over a helper and keys", config: cydByDefault + "{bob}\ncredential_process = {home}/pick",
		want: "cyd"},
	{name: "keys in credentials over a console login", config: cydByDefault, credentials: "[default]\n{bob}",
		want: "bob"},
	{name: "SSO over a console login", config: cydByDefault + "{portal}\n{sso}", want: ssoUser},
	{name: "a role from a console login", config: "[default]\n" + fromAnn + "[profile ann]\n" + asCyd,
		want: "role by cyd"},
	{name: "AWS_LOGIN_CACHE_DIRECTORY", config: "[default]\n" + asDi,
		env: []string{"AWS_LOGIN_CACHE_DIRECTORY=~/moved"}, want: "di"},
	{name: "logged out", config: "[default]\n" + asDi + "{bob}", refusal: "console login is missing"},
}

// addConsoleLogins makes those of consoleSetups.
func (w *world) addConsoleLogins() {
	w.logIn(sandbox.ConsoleLogin{User: "di"})
	must(w.t, os.Rename(w.Home()+"/.aws/login/cache", w.Home()+"/moved"))
	w.logIn(sandbox.ConsoleLogin{User: "cyd"})
}

func (w *world) logIn(login sandbox.ConsoleLogin) (file string) {
	file, err := w.AddConsoleLogin(login)
	must(w.t, err)
	return file
}

// age makes a session's stored credentials end that long from now.
func (w *world) age(file string, left time.Duration) {
	content, err := os.ReadFile(file)
	must(w.t, err)
	expiry := `"expiresAt":"` + time.Now().Add(left).UTC().Format(time.RFC3339) + `"`
	content = regexp.MustCompile(`"expiresAt": ?"[^"]*"`).ReplaceAll(content, []byte(expiry))
	must(w.t, os.WriteFile(file, content, 0o600))
}

// renewedIn checks the regions that were asked to renew a session.
func (w *world) renewedIn(want ...string) {
	w.t.Helper()
	var got []string
	for _, call := range w.Calls(sandbox.CreateOAuth2Token) {
		got = append(got, call.Region)
	}
	if !slices.Equal(got, want) {
		w.t.Errorf("renewals were asked of %v, not %v", got, want)
	}
}

func hints(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(awsapi.Explain(err).Hint, want) {
		t.Errorf("got %v, want the hint %q", err, want)
	}
}

func TestAConsoleLoginIsRenewedInItsOwnRegion(t *testing.T) {
	const own, used = "eu-west-1", sandbox.DefaultRegion
	for name, c := range map[string]struct {
		config, variable string
		issuerNamesIt    bool
		tried            []string
	}{
		"the profile's":        {config: cydByDefault + "region = " + own, tried: []string{own}},
		"the variable's":       {config: cydByDefault, variable: own, tried: []string{own}},
		"the source profile's": {config: roleFromCyd + "region = " + own, tried: []string{own}},
		"the issuer's": {config: cydByDefault + "region = eu-west-3", issuerNamesIt: true,
			tried: []string{own}},
		"another profile's": {
			config: cydByDefault + "[profile a]\n" + asDi + "region = eu-west-3\n" +
				"[profile b]\n" + asCyd + "region = " + own,
			tried: []string{used, own},
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			file := w.logIn(sandbox.ConsoleLogin{User: "cyd", Region: own, IssuerNamesRegion: c.issuerNamesIt})
			w.use(c.config, with(byName, "AWS_REGION="+c.variable, "AWS_DEFAULT_REGION")...)
			isCalled(t, w.load(Options{Region: used}), "cyd")
			w.renewedIn(c.tried...)

			// From then on the file alone says where.
			w.age(file, 0)
			w.use(cydByDefault, byName...)
			isCalled(t, w.load(Options{}), "cyd")
			w.renewedIn(append(c.tried, own)...)
		})
	}
}

func TestARegionThatFailsDoesNotHideTheSessionsOwn(t *testing.T) {
	w := newWorld(t)
	w.logIn(sandbox.ConsoleLogin{User: "cyd"})
	w.use(cydByDefault+"region = eu-west-3", with(byName, "AWS_MAX_ATTEMPTS=1")...)
	w.Inject(sandbox.CreateOAuth2Token, sandbox.Fault{
		Region: "eu-west-3", Code: "InternalServerException", Status: http.StatusInternalServerError,
	})
	isCalled(t, w.load(Options{}), "cyd")
	w.renewedIn("eu-west-3", sandbox.DefaultRegion)
}

func TestASessionOfAnUnknownRegionSaysWhereItWasTried(t *testing.T) {
	w := newWorld(t)
	w.logIn(sandbox.ConsoleLogin{User: "cyd", Region: "eu-west-1"})
	w.use(cydByDefault+"region = eu-west-3", byName...)
	_, err := whoAmI(t, w.load(Options{}))
	failsWith(t, err, "a region other than eu-west-3 and us-east-1")
	hints(t, err, "`aws login --profile default`")
}

func TestFiveAtOnceRenewAConsoleLoginOnce(t *testing.T) {
	w := newWorld(t)
	w.logIn(sandbox.ConsoleLogin{User: "cyd"})
	w.use(roleFromCyd + "[profile twin]\n" + asCyd)
	// The others arrive while the first has spent the refresh token, and has yet to store the next.
	w.Inject(sandbox.CreateOAuth2Token, sandbox.Fault{DelayReply: 200 * time.Millisecond})
	var all sync.WaitGroup
	for _, name := range []string{"base", "base", "twin", "twin", "default"} {
		config := w.load(Options{Profile: name})
		all.Go(func() { isCalled(t, config, "cyd") })
	}
	all.Wait()
	w.renewedIn(sandbox.DefaultRegion)
}

func TestTheCLIAndWeRenewAConsoleLoginInTurn(t *testing.T) {
	w := newWorld(t)
	file := w.logIn(sandbox.ConsoleLogin{User: "cyd"})
	w.use(cydByDefault, byName...)
	isCalled(t, w.load(Options{}), "cyd")
	var fields struct{ IDToken, TokenType string }
	content, err := os.ReadFile(file)
	must(t, err)
	must(t, json.Unmarshal(content, &fields))
	info, err := os.Stat(file)
	if err != nil || info.Mode().Perm() != 0o600 || fields.IDToken == "" || fields.TokenType == "" {
		t.Errorf("the renewal left %+v in %v, %v", fields, info, err)
	}

	w.age(file, 0)
	arn := w.askCLI([]cliRun{{Env: w.environment(byName...), Args: []string{}}})[0].ARN
	if !strings.HasSuffix(arn, "/cyd") {
		t.Errorf("the CLI is %q", arn)
	}
	isCalled(t, w.load(Options{}), "cyd")
	w.renewedIn(sandbox.DefaultRegion, sandbox.DefaultRegion)

	w.ExpireCredentials() // The file still calls them good.
	isCalled(t, w.load(Options{}), "cyd")
	w.renewedIn(sandbox.DefaultRegion, sandbox.DefaultRegion, sandbox.DefaultRegion)
}

func TestAnEndedConsoleLoginNamesAWSLogin(t *testing.T) {
	denied := func(reason string) func(*world, string) {
		return func(w *world, _ string) {
			w.Inject(sandbox.CreateOAuth2Token,
				sandbox.Fault{Code: "AccessDeniedException/" + reason, Status: http.StatusForbidden})
		}
	}
	holding := func(content string) func(*world, string) {
		return func(w *world, file string) { w.write(".aws/login/cache/"+filepath.Base(file), content) }
	}
	for want, end := range map[string]func(w *world, file string){
		"is missing":               func(w *world, file string) { must(w.t, os.Remove(file)) },
		"has expired":              func(w *world, _ string) { w.EndConsoleLogins() },
		"password":                 denied("USER_CREDENTIALS_CHANGED"),
		"has ended":                denied("SOMETHING_NEW"),
		"signin:CreateOAuth2Token": denied("INSUFFICIENT_PERMISSIONS"),
		"is damaged":               holding("null"),
		"damaged key":              holding(`{"refreshToken":"x","dpopKey":"x"}`),
	} {
		t.Run(want, func(t *testing.T) {
			w := newWorld(t)
			end(w, w.logIn(sandbox.ConsoleLogin{User: "cyd"}))
			w.use(roleFromCyd)
			for _, name := range []string{"base", "default"} {
				_, err := whoAmI(t, w.load(Options{Profile: name}))
				failsWith(t, err, want)
				hints(t, err, "`aws login --profile base`")
			}
		})
	}
}

func TestAnOutageDoesNotEndAConsoleLogin(t *testing.T) {
	for code, status := range map[string]int{
		"InternalServerException": http.StatusInternalServerError, "TooManyRequestsError": http.StatusTooManyRequests,
	} {
		w := newWorld(t)
		file := w.logIn(sandbox.ConsoleLogin{User: "cyd"})
		w.use(cydByDefault, "AWS_MAX_ATTEMPTS=1")
		isCalled(t, w.load(Options{}), "cyd")

		w.Inject(sandbox.CreateOAuth2Token, sandbox.Fault{Code: code, Status: status})
		w.age(file, expiryMargin-time.Second)
		isCalled(t, w.load(Options{}), "cyd")
		w.age(file, -time.Second)
		_, err := whoAmI(t, w.load(Options{}))
		failsWith(t, err, "cannot get AWS credentials")

		w.Clear(sandbox.CreateOAuth2Token)
		isCalled(t, w.load(Options{}), "cyd")
	}
}

func TestALogoutEndsTheRoleThatWasAssumedWithIt(t *testing.T) {
	w := newWorld(t)
	file := w.logIn(sandbox.ConsoleLogin{User: "cyd"})
	w.use(roleFromCyd)
	isCalled(t, w.load(Options{}), "cyd")
	must(t, os.Remove(file))
	_, err := whoAmI(t, w.load(Options{}))
	failsWith(t, err, "console login is missing")
}
