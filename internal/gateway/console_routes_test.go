package gateway

import (
	"encoding/csv"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/history"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/web"
)

// whoMay is written apart from the table, so that a new route, or a changed permission, must be stated twice. Each
// letter is someone who gets past the permission: nobody, a stranger, the owner, an auditor, or an operator (p).
var whoMay = map[string]string{
	"GET /static/{file...}": "nsoap", "GET /link": "nsoap", "POST /link": "nsoap", "POST /signin": "nsoap",
	"GET /callback": "nsoap", "POST /signout": "nsoap", "/": "",

	"GET /{$}": "soap", "GET /machines": "soap", "GET /terminal": "soap", "GET /terminal/socket": "soap",
	"GET /requests": "soap", "POST /requests": "soap", "GET /history": "soap", "GET /history.csv": "soap",

	"GET /requests/{id}": "oap", "POST /requests/{id}": "oap",
	"GET /connections/{id}": "oap", "GET /connections/{id}/verdict": "oap",
	"GET /recordings/{id}": "oap", "GET /recordings/{id}/verdict": "oap",
	"POST /recordings/{id}/reel": "oap", "GET /recordings/{id}/socket": "oap",

	"GET /live": "ap", "GET /live/socket": "ap", "GET /access": "ap", "GET /access/changes": "ap",
	"GET /access/replicas": "ap",

	"GET /live/end": "p", "POST /live/end": "p",
}

// walk calls visit with a request for each route, about ann's connection, recording and request.
func (f *fixture) walk(visit func(route web.Route, try func(*browser) answer)) {
	connection, keyboard, _ := f.startRecorded(f.ann)
	_, _ = keyboard.Write([]byte("a secret of ann's"))
	ids := strings.NewReplacer("requests/{id}", "requests/"+f.ask(f.ann, "--for 1h"), "{$}", "",
		"connections/{id}", "connections/"+connection, "recordings/{id}", "recordings/"+connection+"-1",
		"{file...}", "console.css", "GET /live/end", "GET /live/end?connection="+connection)
	for _, route := range web.Routes() {
		method, path, hasMethod := strings.Cut(ids.Replace(route.Pattern), " ")
		if !hasMethod {
			method, path = http.MethodGet, "/no/such/page"
		}
		visit(route, func(b *browser) answer {
			time.Sleep(time.Second) // This keeps within the rates.
			if !route.IsSocket() {
				return b.twin().do(method, path)
			}
			opened, status := b.open(path)
			if opened != nil {
				_ = opened.Close()
			}
			return answer{status: status}
		})
	}
}

func TestEveryRouteHasItsPermission(t *testing.T) {
	run(t, consoleRules, func(t *testing.T, f *fixture) {
		people := map[string]*browser{
			"n": f.newBrowser(), "s": f.browserOf(f.certify("Ann")), "o": f.browserOf(f.ann),
			"a": f.browserOf(f.certify("cy")), "p": f.browserOf(f.certify("di")),
		}
		equal(t, "routes", len(web.Routes()), len(whoMay))
		f.walk(func(route web.Route, try func(*browser) answer) {
			allowed, isListed := whoMay[route.Pattern]
			equal(t, route.Pattern+" is listed", isListed, true)
			for _, who := range strings.Split("nsoap", "") {
				if route.Pattern == "POST /signout" && who != "n" {
					continue
				}
				got := try(people[who])
				isRefused := slices.Contains([]int{401, 403, 404}, got.status)
				if route.May == web.Anyone && route.Pattern != "/" {
					isRefused = got.status == http.StatusUnauthorized // A sign-in with no proof gets 403.
				}
				if isRefused == strings.Contains(allowed, who) || got.status >= 500 {
					t.Errorf("%s as %s: status %d\n%s", route.Pattern, who, got.status, got.text)
				}
				if who == "n" || who == "s" {
					lacks(t, got.text, "a secret of")
					lacks(t, got.text, "it's down")
					lacks(t, got.text, fingerprint(f.ann))
				}
				if got.header != nil {
					contains(t, got.header.Get("Content-Security-Policy"), "default-src 'none'; script-src 'self'")
					lacks(t, got.body, "<script>")
				}
			}
		})
	})
}

func TestAnotherSiteCanNeitherPostNorOpenAWebsocket(t *testing.T) {
	run(t, consoleRules, func(t *testing.T, f *fixture) {
		operator := f.browserOf(f.certify("di"))
		f.walk(func(route web.Route, try func(*browser) answer) {
			headers := []http.Header{
				{"Origin": {"http://localhost:8081"}, "Sec-Fetch-Site": {"same-site"}},
				{"Origin": {"https://example.test"}}, {"Origin": {"null"}},
			}
			if route.IsSocket() {
				headers = append(headers, http.Header{}, http.Header{"Origin": {consoleURL + ".example.test"}})
			} else if !strings.HasPrefix(route.Pattern, "POST") {
				return
			}
			for _, operator.header = range headers {
				equal(t, fmt.Sprint(route.Pattern, operator.header), try(operator).status, http.StatusForbidden)
			}
		})
	})
}

func TestNoLinkActsByBeingOpened(t *testing.T) {
	run(t, consoleRules, func(t *testing.T, f *fixture) {
		connection, _, told := f.startRecorded(f.ann)
		id, token := f.ask(f.ann, "--for 1h"), f.linkOf(f.bob)
		before := len(f.events(audit.Login))
		ann, lead, operator := f.browserOf(f.ann), f.browserOf(f.certify("ed")), f.browserOf(f.certify("di"))
		ann.get("/terminal?as=ec2-user&instance=" + webID)
		ann.get("/requests?rule=incident&for=1h&reason=why")
		ann.get("/signout")
		lead.get("/requests/" + id + "?decision=approve")
		lead.post("/requests/" + id + "?decision=approve")
		operator.get("/live/end?user=ann&all=1&connection=" + connection)
		operator.get("/recordings/" + connection + "-1")
		operator.get("/link?token=" + token)
		time.Sleep(spreadPromise)
		equal(t, "logins", len(f.events(audit.Login)), before+3)
		equal(t, "requests", len(f.events(audit.Request)), 1)
		equal(t, "acts", len(f.events(audit.Approve, audit.End, audit.Disconnect, audit.Watch, audit.Read)), 0)
		lacks(t, told.String(), "watching")
		equal(t, "ann is signed in", ann.isSignedIn(), true)
		equal(t, "the link", f.newBrowser().post("/link", "token", token).status, http.StatusSeeOther)
	})
}

func TestAUserIsShownNothingOfOthersHistory(t *testing.T) {
	run(t, consoleRules, func(t *testing.T, f *fixture) {
		execute(f.connect(webRoute, f.ann), "echo hunter2", "")
		connection := f.last(audit.Channel).Connection
		namesake := f.browserOf(f.certify("Ann"))
		for _, query := range []string{"", "user=ann", "q=hunter", "q=hunter&user=ann", "instance=web-2"} {
			for _, page := range []string{"/history?", "/history.csv?"} {
				got := namesake.get(page + query)
				equal(t, "status", got.status, http.StatusOK)
				for _, others := range []string{connection, "hunter2", "web-1"} {
					lacks(t, got.text, others)
				}
			}
		}
		equal(t, "a missing connection and another's",
			namesake.get("/connections/aaaaaaaaaaaaaaaa").body, namesake.get("/connections/"+connection).body)
		namesake.get("/requests/none")
		equal(t, "denials", len(f.events(audit.Denial)), 3)
		contains(t, f.browserOf(f.ann).get("/history?q=hunter").text, "echo hunter2")
	})
}

func TestNoCellOfAnExportCanBeAFormula(t *testing.T) {
	run(t, consoleRules, func(t *testing.T, f *fixture) {
		client := f.connect(webRoute, f.ann)
		want := map[string]string{
			"=1+1 zz": "'=1+1 zz", "+1 zz": "'+1 zz", "-1 zz": "'-1 zz", "@SUM(A1) zz": "'@SUM(A1) zz", "＝1 zz": "'＝1 zz",
			"  =1 zz": "'  =1 zz", "\t=1 zz": `\t=1 zz`, "a\n=1 zz": `a\n=1 zz`, "a;=1 zz": "a;'=1 zz", `a,"b-c zz`: `a,"b-c zz`,
		}
		for command := range want {
			execute(client, command, "")
		}
		got := f.browserOf(f.ann).get("/history.csv?q=zz")
		rows, err := csv.NewReader(strings.NewReader(got.body)).ReadAll()
		must(t, err)
		var cells []string
		for _, row := range rows[1:] {
			cells = append(cells, row[8])
		}
		slices.Sort(cells)
		equal(t, "cells", strings.Join(cells, "|"), strings.Join(slices.Sorted(maps.Values(want)), "|"))
	})
}

func TestAnEditedHistoryIsNeitherExportedNorVerifiedAsWhole(t *testing.T) {
	run(t, consoleRules, func(t *testing.T, f *fixture) {
		client := f.connect(webRoute, f.ann)
		equal(t, "output", execute(client, "echo hello", "").stdout, "hello")
		path := fmt.Sprintf("/connections/%s/verdict?at=%d", f.last(audit.Channel).Connection, time.Now().Unix())
		time.Sleep(10 * time.Minute)
		must(t, client.Close())
		time.Sleep(10 * time.Minute)
		ann, auditor := f.browserOf(f.ann), f.browserOf(f.certify("cy"))
		contains(t, ann.get(path).text, "The records verify.")

		batches, err := f.objects.List(t.Context(), history.Prefix)
		must(t, errors.Join(err, f.objects.Delete(t.Context(), batches[0].Key)))
		contains(t, auditor.get(path).text, "its batches up to 1 are missing")
		own := ann.get(path).text
		contains(t, own, "The records do not verify.")
		lacks(t, own, "batches")
		equal(t, "an export", auditor.get("/history.csv").status, http.StatusConflict)
		contains(t, auditor.get("/history.csv?incomplete=1").header.Get("Content-Disposition"), "-incomplete.csv")

		must(t, f.objects.Delete(t.Context(), batches[1].Key))
		recordings := strings.NewReplacer("/connections/", "/recordings/", "/verdict", "-1/verdict")
		contains(t, auditor.get(recordings.Replace(path)).text, "is of a connection that the history lacks")
	})
}

func TestRequestsToTheConsoleHaveLimits(t *testing.T) {
	run(t, consoleRules, func(t *testing.T, f *fixture) {
		for range 200 {
			f.newBrowser().get("/callback") // Any site can have a browser ask for this.
		}
		ann, bob, long := f.browserOf(f.ann), f.browserOf(f.bob), strings.Repeat("a", 9<<10)
		equal(t, "a large form", ann.post("/requests", "reason", long).status, http.StatusRequestEntityTooLarge)
		equal(t, "a long address", ann.get("/history?q="+long).status, http.StatusRequestURITooLong)
		untilRefused := func(try func() int) (count int) {
			for count < 1000 && try() != http.StatusTooManyRequests {
				count++
			}
			return count
		}
		equal(t, "pages", untilRefused(func() int { return ann.get("/").status }), 100)
		equal(t, "another user", bob.isSignedIn(), true)
		time.Sleep(time.Minute)
		equal(t, "websockets", untilRefused(func() int {
			_, status := ann.open(terminalTo(webID))
			return status
		}), 16)
		equal(t, "guesses", untilRefused(func() int { return f.newBrowser().post("/link", "token", "x").status }), 100)
		equal(t, "a colleague at that address", bob.isSignedIn(), true)
	})
}

func TestPlainHTTPIsOnlyForAProxyThatNamesTheClient(t *testing.T) {
	behind := func(proxy string) string {
		return withHTTPS + "trusted_proxies: [" + proxy + "]"
	}
	run(t, behind("10.0.0.1"), func(t *testing.T, f *fixture) {
		token, b := f.linkOf(f.ann), f.newBrowser()
		b.header.Set("X-Forwarded-For", "192.0.2.1")
		contains(t, b.post("/link", "token", token).text, "only for the gateway's trusted_proxies")

		f.reload(behind("127.0.0.1"))
		contains(t, f.newBrowser().get("/link").text, "must say who the client is")
		b.header["X-Forwarded-For"] = []string{"10.9.9.9", "10.8.8.8, 192.0.2.7"}
		b.header.Set("X-Forwarded-Host", "example.test")
		equal(t, "redirect", b.post("/link", "token", token).header.Get("Location"), "https://gateway.example.test/")
		equal(t, "source", f.last(audit.Console).Source, "192.0.2.7")
	})
}

func TestMachinesComeFromARecentListingAndSayWhenThatFails(t *testing.T) {
	run(t, consoleRules, func(t *testing.T, f *fixture) {
		b := f.browserOf(f.ann)
		time.Sleep(time.Minute)
		f.aws.instances = append(f.aws.instances, instance("i-0000000000000000f", "web-9"))
		lacks(t, b.get("/machines").text, "web-9")
		contains(t, b.get("/machines?fresh=1").text, "ec2-user+i-0000000000000000f@localhost")
		found := b.get("/machines?q=Name%3DDB-1").text
		contains(t, found, "Ask for incident")
		lacks(t, found, webID)
		contains(t, b.get("/machines?q=Name%3DDB").text, "No machine of yours matches")

		f.aws.record(func(*calls) { f.aws.lookupErr = errors.New("AWS is down") })
		time.Sleep(5 * time.Minute)
		failed := b.get("/machines").text
		contains(t, failed, "Cannot list the instances")
		lacks(t, failed, "No machine is open to you")
	})
}

func TestAFilterThatCannotBeUnderstoodIsNotAnAnswerOfNothing(t *testing.T) {
	run(t, consoleRules, func(t *testing.T, f *fixture) {
		f.startRecorded(f.ann)
		auditor := f.certify("cy")
		b := f.browserOf(auditor)
		for filter, doubt := range map[string]string{
			"Env%3Ddev": "give an id", "i-0000": "not a whole instance id", "web-1.staging": `"staging" is no account`,
		} {
			for _, page := range []string{"/live?", "/history?", "/history?q=cat&"} {
				contains(t, b.get(page+"instance="+filter).text, doubt)
			}
			lacks(t, b.get("/live?instance="+filter).text, "No open connection")
		}
		f.fails(auditor, "history --instance web-1.staging", "no account")
		f.ok(auditor, "history --instance web-1.eu-west-3")
	})
}
