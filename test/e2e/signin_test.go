package e2e

import (
	"crypto/sha1"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/tools"
)

const (
	ssoRole    = "sso_account_id = " + sandbox.Account + "\nsso_role_name = Dev\n"
	ssoPortal  = "sso_start_url = " + sandbox.StartURL + "\nsso_region = us-east-1\n"
	ssoSession = "[sso-session corp]\n" + ssoPortal
	runLogin   = "Run `ssm-proxy login --profile work`"
)

// ssoRig has the profiles work, legacy and admin, and curl for a browser. That runs in the
// background, since the AWS CLI serves no redirect until the browser's command has ended.
func ssoRig(t *testing.T) *rig.Rig {
	r := quick(t, sandbox.Options{})
	useProfile(r, "sso_session = corp\n"+ssoRole+ssoSession+
		"[profile legacy]\n"+ssoPortal+ssoRole+
		"[profile admin]\nsource_profile = work\nrole_arn = arn:aws:iam::"+sandbox.Account+":role/Admin\n")
	r.Setenv("BROWSER", r.Script("browser", fmt.Sprintf(
		`case $1 in %s/*) echo "$1" >>%s; '%s' -sL "$1" >/dev/null 2>&1 & esac`,
		r.URL(), r.Path("pages"), tools.Need(t, "curl"))))
	r.Write("pages", "")
	t.Cleanup(func() {
		log, _ := os.ReadFile(filepath.Join(r.StateDir, "ssm-proxy.log"))
		showsNoSecret(t, string(log)+rig.ReadFile(t, r.Path("pages")))
	})
	return r
}

func showsNoSecret(t *testing.T, text string) {
	t.Helper()
	if strings.Contains(text, sandbox.SecretMark) {
		t.Errorf("a secret shows in:\n%s", text)
	}
}

func tokenFile(r *rig.Rig) string {
	return fmt.Sprintf("%s/.aws/sso/cache/%x.json", r.Home(), sha1.Sum([]byte("corp")))
}

// ageToken makes the stored access token look expired.
func ageToken(r *rig.Rig) {
	expiry := regexp.MustCompile(`"expiresAt": ?"\d{4}`)
	rig.WriteFile(r.T, tokenFile(r), expiry.ReplaceAllString(rig.ReadFile(r.T, tokenFile(r)), `"expiresAt":"2001`))
}

func wantCount(t *testing.T, what string, got, want int) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %d, want %d", what, got, want)
	}
}

func pagesOpened(r *rig.Rig) int { return strings.Count(rig.ReadFile(r.T, r.Path("pages")), "\n") }

func tokensGranted(r *rig.Rig, grantType string) (count int) {
	for _, call := range r.Calls(sandbox.CreateToken) {
		if call.Target == grantType && call.Outcome == sandbox.OK {
			count++
		}
	}
	return count
}

// shownPage waits for the address that the user is told to open.
func shownPage(t *testing.T, screen *rig.Output) string {
	address := regexp.MustCompile(`  (http://127\.0\.0\.1:\S+)\s`)
	rig.Await(t, "a page's address", func() bool { return address.MatchString(screen.String()) })
	return address.FindStringSubmatch(screen.String())[1]
}

func visit(t *testing.T, address string, wantStatus int) string {
	t.Helper()
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get(address)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = response.Body.Close() }()
	page, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != wantStatus {
		t.Fatalf("%s gave %s, %q, %v", address, response.Status, page, err)
	}
	return string(page)
}

func TestLogin(t *testing.T) {
	for name, c := range map[string]struct {
		profile, grantType string
		flags              []string
	}{
		"redirect":        {"work", sandbox.CodeGrant, nil},
		"device code":     {"work", sandbox.DeviceGrant, []string{"--use-device-code"}},
		"no sso-session":  {"legacy", sandbox.DeviceGrant, nil},
		"a role from SSO": {"admin", sandbox.CodeGrant, nil},
	} {
		t.Run(name, func(t *testing.T) {
			r := ssoRig(t)
			r.Setenv("AWS_PROFILE", c.profile)
			r.Proxy("list").Fails("SSO login has expired", "Run `ssm-proxy login --profile "+c.profile+"`")
			said := r.Proxy(append([]string{"login", "-vv"}, c.flags...)...).OK()
			rig.Contains(t, said, "Signed in to "+sandbox.StartURL)
			showsNoSecret(t, said)
			wantCount(t, "tokens", tokensGranted(r, c.grantType), 1)
			rig.Contains(t, r.Proxy("list").OK(), r.Instance.ID())
		})
	}
}

func TestLoginToAnSSOSessionThatNoProfileNames(t *testing.T) {
	r := ssoRig(t)
	useProfile(r, ssoSession+"[sso-session other]\n"+ssoPortal)
	r.Proxy("login").Fails("--sso-session, such as corp or other")
	rig.Contains(t, r.Proxy("__complete", "login", "--sso-session", "").Run().Stdout, "corp\nother\n")
	r.Proxy("login", "--sso-session", "corp").OK()
	useProfile(r, "sso_session = corp\n"+ssoRole+ssoSession)
	rig.Contains(t, r.Proxy("list").OK(), r.Instance.ID())
	r.Proxy("login", "--sso-session", "").Fails("--sso-session")
}

func TestLoginIsSharedWithTheAWSCLI(t *testing.T) {
	for _, profile := range []string{"work", "legacy"} {
		t.Run("from it to us, "+profile, func(t *testing.T) {
			r := ssoRig(t)
			r.Setenv("AWS_PROFILE", profile)
			r.Command("aws", "sso", "login").OK()
			r.SSH(r.Login, "true").OK()
			if profile == "work" {
				ageToken(r)
				r.Proxy("list").OK()
				wantCount(t, "renewals", tokensGranted(r, sandbox.RefreshGrant), 1)
			}
		})
		t.Run("from us to it, "+profile, func(t *testing.T) {
			r := ssoRig(t)
			r.Setenv("AWS_PROFILE", profile)
			r.Proxy("login").OK()
			renewals := 0
			if profile == "work" {
				// The CLI has to use every field of the file.
				ageToken(r)
				renewals = 1
			}
			rig.Contains(t, r.Command("aws", "sts", "get-caller-identity").OK(), "AWSReservedSSO_Dev")
			wantCount(t, "renewals", tokensGranted(r, sandbox.RefreshGrant), renewals)
		})
	}
}

func TestLoginIsRenewed(t *testing.T) {
	r := ssoRig(t)
	r.Proxy("login").OK()
	r.Proxy("login").OK()
	wantCount(t, "registrations", len(r.Calls(sandbox.RegisterClient)), 1)
	if info, err := os.Stat(tokenFile(r)); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the token's file: %v, %v", info, err)
	}
	rig.Contains(t, r.Proxy("doctor").Run().Stdout, "corp, renewed for as long")

	// The sandbox's refresh tokens work once.
	ageToken(r)
	var lists []*rig.Command
	for _, profile := range []string{"work", "admin", "work", "admin"} {
		lists = append(lists, r.Proxy("list", "--profile", profile).Start())
	}
	for _, list := range lists {
		list.OK()
	}
	wantCount(t, "tokens asked for", len(r.Calls(sandbox.CreateToken)), 3)

	r.RevokeAccessTokens()
	r.ExpireCredentials()
	r.Proxy("list").OK()
	wantCount(t, "renewals", tokensGranted(r, sandbox.RefreshGrant), 2)

	ageToken(r)
	r.Setenv("AWS_MAX_ATTEMPTS", "1")
	r.Inject(sandbox.CreateToken, sandbox.Fault{Code: "InternalServerException", Status: 500})
	if said := r.Proxy("list").Fails("CreateToken").Stderr; strings.Contains(said, "expired") {
		t.Errorf("an outage is taken for an expired login: %s", said)
	}
	r.Clear(sandbox.CreateToken)
	r.EndSSOSessions()
	r.Proxy("list").Fails(runLogin)
}

func TestLoginFails(t *testing.T) {
	for name, flags := range map[string][]string{"redirect": {"login"}, "device code": {"login", "--use-device-code"}} {
		t.Run(name, func(t *testing.T) {
			r := ssoRig(t)
			r.Proxy("login").OK()
			before := rig.ReadFile(t, tokenFile(r))
			r.SetConsent(sandbox.Refuses)
			r.Proxy(flags...).Fails("cannot sign in to corp", "denied")
			r.SetConsent(sandbox.ApprovesTooLate)
			showsNoSecret(t, r.Proxy(flags...).Fails("not approved in time").Stderr)
			if rig.ReadFile(t, tokenFile(r)) != before {
				t.Error("a failed sign-in changed the earlier login")
			}
		})
	}
	t.Run("settings", func(t *testing.T) {
		r := ssoRig(t)
		for config, want := range map[string]string{
			"region = us-east-1\n[profile other]\n" + ssoPortal:                    "such as other",
			"role_arn = arn:aws:iam::1:role/x\nsource_profile = work":              "does not use IAM Identity Center",
			"sso_session = typo\n" + ssoSession:                                    `"typo", which does not exist`,
			"sso_start_url = " + sandbox.StartURL:                                  "has no sso_region",
			strings.Replace(ssoPortal, "sandbox", "misspelt", 1):                   "Check sso_start_url",
			"sso_session = corp\n" + ssoSession + "sso_registration_scopes = a, b": `scopes ["a" "b"]`,
		} {
			useProfile(r, config)
			r.Proxy("login").Fails(want)
		}
		wantCount(t, "pages", pagesOpened(r), 0)
	})
	t.Run("nowhere to store it", func(t *testing.T) {
		r := ssoRig(t)
		rig.WriteFile(t, r.Home()+"/.aws/sso", "") // Modes would not stop root.
		r.Proxy("login").Fails("cannot be stored in", "writable")
		var screen rig.Output
		list := r.Proxy("list")
		list.StartOnTerminal(&screen)
		list.Fails("cannot be stored in")
		wantCount(t, "calls", len(r.Calls()), 0)
	})
}

func TestLoginWithNoBrowser(t *testing.T) {
	r := ssoRig(t)
	// With no profile selected, the only portal will do.
	useProfile(r, "sso_session = corp\n"+ssoRole+ssoSession)
	login := r.Proxy("login", "--no-browser").With("AWS_PROFILE=").Start()
	page := shownPage(t, &login.Out)
	parsed, err := url.Parse(page)
	if err != nil {
		t.Fatal(err)
	}
	callback := parsed.Query().Get("redirect_uri")
	visit(t, callback+"?code=old&state=of-an-old-tab", http.StatusBadRequest)
	visit(t, callback+"?error=access_denied&state=of-an-old-tab", http.StatusBadRequest)
	visit(t, callback+"?code=old", http.StatusBadRequest)
	visit(t, callback, http.StatusNotFound)
	rig.Contains(t, visit(t, page, http.StatusOK), "You can close this page")

	rig.Contains(t, login.OK(), "from another sign-in", "Signed in")
	wantCount(t, "tokens asked for", len(r.Calls(sandbox.CreateToken)), 1)
	wantCount(t, "pages", pagesOpened(r), 0)
}
