package rig

import (
	"html"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"strings"
	"testing"
)

// StartProvider runs an OpenID Connect provider that is not ours.
func (r *Rig) StartProvider() (issuer string, provider *Command) {
	provider = r.Command("node-oidc-provider", RepoPath("test/e2e/testdata/provider.cjs")).Start()
	provider.Out.Await(r.T, " is ready")
	return regexp.MustCompile(`issuer (\S+) is ready`).FindStringSubmatch(provider.Out.String())[1], provider
}

// EnterCode does in the provider's pages what a person would, with what ssh shows.
func EnterCode(t testing.TB, screen *Output, email string) {
	t.Helper()
	must := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	screen.Await(t, "Never enter a code")
	shown := regexp.MustCompile(`(http://\S+)\s+and enter the code (\S+)`).FindStringSubmatch(screen.String())
	jar, err := cookiejar.New(nil)
	must(err)
	browser := http.Client{Jar: jar, Transport: &http.Transport{DisableKeepAlives: true}}
	formAction := regexp.MustCompile(`<form[^>]* action="([^"]+)"`)
	hiddenField := regexp.MustCompile(`<input type="hidden" name="([^"]+)" value="([^"]*)"`)

	response, err := browser.Get(shown[1])
	var page []byte
	for range 8 {
		must(err)
		page, err = io.ReadAll(response.Body)
		must(err)
		must(response.Body.Close())
		if strings.Contains(string(page), "Sign-in Success") {
			return
		}
		action := formAction.FindSubmatch(page)
		if action == nil {
			break
		}
		form := url.Values{"user_code": {shown[2]}, "login": {email}, "password": {"any"}}
		for _, field := range hiddenField.FindAllStringSubmatch(string(page), -1) {
			form.Set(field[1], html.UnescapeString(field[2]))
		}
		response, err = browser.PostForm(html.UnescapeString(string(action[1])), form)
	}
	t.Fatalf("the provider's pages ended at:\n%s", page)
}
