package rig

import (
	"errors"
	"html"
	"io"
	"maps"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"strings"
	"testing"
)

// StartProvider runs an OpenID Connect provider that is not ours. Its clients also have these redirect URIs.
func (r *Rig) StartProvider(redirects ...string) (issuer string, provider *Command) {
	arguments := append([]string{RepoPath("test/e2e/testdata/provider.cjs")}, redirects...)
	provider = r.Command("node-oidc-provider", arguments...).Start()
	provider.Out.Await(r.T, " is ready")
	return regexp.MustCompile(`issuer (\S+) is ready`).FindStringSubmatch(provider.Out.String())[1], provider
}

// EnterCode does in the provider's pages what a person would, with what ssh shows.
func EnterCode(t testing.TB, screen *Output, email string) {
	t.Helper()
	screen.Await(t, "Never enter a code")
	shown := regexp.MustCompile(`(http://\S+)\s+and enter the code (\S+)`).FindStringSubmatch(screen.String())
	page, _ := browse(t, shown[1], url.Values{"user_code": {shown[2]}, "login": {email}})
	if !strings.Contains(page, "Success") {
		t.Fatalf("the provider's pages ended at:\n%s", page)
	}
}

// FollowLink logs in at the link that ssh shows, and returns the path and query that the browser is then sent to.
func FollowLink(t testing.TB, screen *Output, email string) (redirect string) {
	t.Helper()
	screen.Await(t, "If the provider shows an error")
	link := regexp.MustCompile(`http://127\S+`).FindString(screen.String())
	page, next := browse(t, link, url.Values{"login": {email}})
	redirect, isOurs := strings.CutPrefix(next, "http://localhost:8250")
	if !isOurs {
		t.Fatalf("the provider's pages ended at:\n%s", page)
	}
	return redirect
}

// browse fills in each form, until a page has none or a redirect leaves the provider.
func browse(t testing.TB, link string, answers url.Values) (page, next string) {
	t.Helper()
	must := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	jar, err := cookiejar.New(nil)
	must(err)
	browser := http.Client{Jar: jar, Transport: &http.Transport{DisableKeepAlives: true}}
	formAction := regexp.MustCompile(`<form[^>]* action="([^"]+)"`)
	hiddenField := regexp.MustCompile(`<input type="hidden" name="([^"]+)" value="([^"]*)"`)

	browser.CheckRedirect = func(request *http.Request, via []*http.Request) error {
		if request.URL.Host != via[0].URL.Host {
			return http.ErrUseLastResponse
		}
		return nil
	}
	response, err := browser.Get(link)
	for range 8 {
		must(err)
		content, readErr := io.ReadAll(response.Body)
		must(errors.Join(readErr, response.Body.Close()))
		page = string(content)
		action := formAction.FindStringSubmatch(page)
		if action == nil {
			return page, response.Header.Get("Location")
		}
		form := maps.Clone(answers)
		form.Set("password", "any")
		for _, field := range hiddenField.FindAllStringSubmatch(page, -1) {
			form.Set(field[1], html.UnescapeString(field[2]))
		}
		response, err = browser.PostForm(html.UnescapeString(action[1]), form)
	}
	return page, ""
}
