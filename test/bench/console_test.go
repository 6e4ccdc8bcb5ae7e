package bench

import (
	"compress/gzip"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/approval"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/history"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/recording"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/signed"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/store"
	"github.com/ssm-proxy/ssm-proxy/test/browser"
	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

// consoleConfig has 100 users with a rule for each, and an operator who may reach every instance.
func consoleConfig(stateDir string) string {
	users := strings.Replace(usersInTeams(100), "users:\n", "users:\n  me: {keys: [<me>], groups: [platform]}\n", 1)
	return users + fmt.Sprintf(`  - name: all
    users: [me]
    targets: {tags: {Env: prod}}
    login: {as: [ec2-user], record: true, browser: true}
operators: [platform]
console: {listen: "127.0.0.1:0", url: "http://localhost:0"}
state_dir: %s
audit_log: %[1]s.jsonl`, stateDir)
}

// writeChanges makes a start and a new configuration for each day.
func (p madeUpPast) writeChanges(days int) {
	file, digest := rig.ReadFile(p.Rig.T, p.ConfigFile), ""
	reconfigure := func(n int) {
		text := strings.Replace(file, "user00000:", fmt.Sprintf("newcomer%d:", n), 1)
		digest = fmt.Sprintf("%x", sha256.Sum256([]byte(text)))
		p.save(history.ConfigsPrefix+digest+".json", struct {
			Version int    `json:"version"`
			Text    string `json:"text"`
		}{1, text})
	}
	take := func(at time.Time, run string) {
		key := history.ChangesPrefix + at.Format("2006-01-02/150405.000000000-") + run + ".json"
		p.save(key, history.Change{Version: 1, Time: at, Replica: run, Digest: digest, By: "root"})
	}
	reconfigure(0)
	for day := range days {
		start := time.Now().AddDate(0, 0, day-days).UTC()
		take(start, runOfDay(day))
		reconfigure(day + 1)
		take(start.Add(12*time.Hour), runOfDay(day))
	}
}

// unsyncedFolder is a state folder that does not wait for the disk.
type unsyncedFolder struct {
	store.Folder
	t testing.TB
}

func (f unsyncedFolder) Put(_ context.Context, key string, content io.ReadSeeker) error {
	text, err := io.ReadAll(content)
	rig.WriteFile(f.t, filepath.Join(string(f.Folder), key), string(text))
	return err
}

// writeRequests makes 20 closed requests a day.
func (p madeUpPast) writeRequests(days int) {
	const perDay = 20
	records := signed.NewStore(unsyncedFolder{store.Folder(p.dir), p.Rig.T}, p.keys, p.dir)
	for n := range days * perDay {
		at := time.Now().Add(-2*time.Hour - time.Duration(n)*24*time.Hour/perDay)
		act := approval.Act{At: at, User: fmt.Sprint("user", n%100)}
		if err := approval.SaveClosed(p.Rig.T.Context(), records, approval.Request{
			ID: approval.NewID(), Asked: act, Rule: "r0", Seconds: 3600, Reason: "an incident",
			Approvals: []approval.Act{{At: at, User: "lead"}}, Approved: at,
		}); err != nil {
			p.Rig.T.Fatal(err)
		}
	}
}

// recordInParts stores a cast as a bucket has it.
func (p madeUpPast) recordInParts(summary *history.Summary, cast string) {
	const partSize = 1 << 20
	for n, rest := 1, cast; rest != ""; n++ {
		size, position := len(rest), fmt.Sprintf("%06d-last", n)
		if end := partSize + strings.IndexByte(rest[min(size, partSize):], '\n') + 1; end < size {
			size, position = end, fmt.Sprintf("%06d", n)
		}
		var packed strings.Builder
		compressor := gzip.NewWriter(&packed)
		_, _ = io.WriteString(compressor, rest[:size])
		_ = compressor.Close()
		key := recording.Prefix + recording.ID(summary.Connection, 1) + "/" + position + ".cast.gz"
		rig.WriteFile(p.Rig.T, filepath.Join(p.dir, key), packed.String())
		rest = rest[size:]
	}
	p.seal(summary, cast, "")
}

// A console is a gateway with a past and a fleet of its own, and a browser's tab on it.
type console struct {
	madeUpPast
	tab *browser.Page
	url string
	// old is the path of a connection from halfway through the past.
	old string
}

// newConsole records one connection in five. Before that, each is offered to special, with its number.
func newConsole(b *testing.B, days, instances int, special func(madeUpPast, int, *history.Summary)) *console {
	fleet := make([]sandbox.InstanceSpec, instances)
	for n := range fleet {
		fleet[n].Name = fmt.Sprintf("web-%04d", n*7919%instances) // AWS lists in no order.
		fleet[n].Tags = map[string]string{"Env": "prod", "Team": fmt.Sprint("team", n%100)}
	}
	c := &console{madeUpPast: newPast(rig.New(b, sandbox.Options{Instances: fleet, RTT: roundTrip}), "gateway", days)}
	c.restarts, c.Timeout = true, time.Hour
	c.Configure(consoleConfig(c.dir))
	n := 0
	c.writeHistory(days, func(summary *history.Summary) {
		if n++; n%5 == 0 {
			c.record(summary, 4<<10)
		}
		if special(c.madeUpPast, n, summary); n == days*1000/2 {
			c.old = fmt.Sprintf("/connections/%s?at=%d", summary.Connection, summary.Started.Unix())
		}
	})
	c.writeChanges(days)
	c.writeRequests(days)
	return c
}

// start signs in, which leads to Machines. It returns that view, and how long after the start it was asked for.
func (c *console) start(tab *browser.Page) (_ view, after time.Duration) {
	c.Serve()
	started := time.Now()
	link := c.As("me", "ssh", "-q", "gateway", "console").OK()
	link = regexp.MustCompile(`http://localhost\S+`).FindString(link)
	c.tab = tab
	c.url, _, _ = strings.Cut(link, "/link")
	tab.Go(link)
	tab.ClickText("Sign in")
	after = time.Since(started)
	tab.Await("Listed at")
	return c.shown("Listed at"), after
}

// A view has the seconds from a navigation until the page was there, and from its request until the first byte.
type view struct{ Whole, FirstByte float64 }

// shown waits for a text, and returns the latest of the page's load, its first paint and its verdict's arrival. These
// are by the browser's clock, so that the cost of driving it does not flatter a ratio.
func (c *console) shown(text string) view {
	c.tab.Await(text)
	if problem := browser.Eval[string](c.tab, `document.querySelector(".note.problem")?.innerText ?? ""`); problem != "" {
		c.Rig.T.Fatalf("%s: %s", c.tab.URL(), problem)
	}
	return browser.Eval[view](c.tab, `(async () => {
		const page = () => performance.getEntriesByType("navigation")[0];
		const paint = () => performance.getEntriesByName("first-contentful-paint")[0];
		while (!paint() || !page().loadEventEnd) await new Promise(requestAnimationFrame);
		const fetched = performance.getEntriesByType("resource").filter((e) => e.name.includes("/verdict"));
		return {
			Whole: Math.max(page().loadEventEnd, paint().startTime, ...fetched.map((e) => e.responseEnd)) / 1000,
			FirstByte: (page().responseStart - page().requestStart) / 1000,
		};
	})()`)
}

// open starts from an empty page, after a pause that keeps within a user's 5 requests a second.
func (c *console) open(path string) {
	c.tab.Go("about:blank")
	time.Sleep(150 * time.Millisecond)
	c.tab.Go(c.url + path)
}

// linkOn returns where the first match on a page leads.
func (c *console) linkOn(path, css string) string {
	c.open(path)
	return browser.Eval[string](c.tab, fmt.Sprintf(`document.querySelector(%q).getAttribute("href")`, css))
}

// play returns the seconds from the navigation until the player has drawn output.
func (c *console) play(path string) float64 {
	c.open(path)
	return browser.Eval[float64](c.tab, `(async () => {
		const screen = document.getElementById("screen");
		while (!screen.textContent.includes("compiled")) await new Promise(requestAnimationFrame);
		return performance.now() / 1000;
	})()`)
}

// BenchmarkConsole compares each page of a gateway with a year's records and 5,000 instances with that of one with a
// week's and 50. It then plays the largest recording that there can be.
func BenchmarkConsole(b *testing.B) {
	var cast string
	var length int
	var whole, inParts history.Summary
	year := newConsole(b, 365, 5000, func(p madeUpPast, n int, summary *history.Summary) {
		switch n {
		case 300_001:
			cast, length = p.cast(summary.Started, 256<<20)
			p.recordWhole(summary, cast)
			whole = *summary
		case 300_002:
			p.recordInParts(summary, cast)
			inParts, cast = *summary, ""
		}
	})
	week := newConsole(b, 7, 50, func(madeUpPast, int, *history.Summary) {})
	chromium := browser.Start(b)
	weekFirst, _ := week.start(chromium.NewPage(b))
	yearFirst, after := year.start(chromium.NewPage(b))
	compare("Machines, straight after the start", "s", yearFirst.Whole, weekFirst.Whole,
		fmt.Sprintf("none; asked %.1f s after the start", after.Seconds()))

	comparePages([2]*console{year, week})

	for _, r := range []struct {
		how string
		history.Summary
	}{{"whole", whole}, {"in parts", inParts}} {
		path := fmt.Sprintf("/recordings/%s?at=%d", r.Recordings[0], r.Started.Unix())
		var start, end []float64
		for range 3 {
			start = append(start, year.play(path))
			end = append(end, year.play(fmt.Sprint(path, "&t=", length-60)))
		}
		fmt.Printf("%-34s %9.3f s at its start, %.3f s near its end   target: 2 s or less\n",
			"playing 256 MiB, "+r.how, median(start), median(end))
		year.tab.Await("The records verify.")
	}
}

func comparePages(sides [2]*console) {
	at := func(path string) func(*console) string { return func(*console) string { return path } }
	for _, page := range []struct {
		name, text string
		path       func(*console) string
	}{
		{"Machines", "web-0007", at("/machines")},
		{"Requests", "an incident", at("/requests")},
		{"Live", "Nobody is connected", at("/live")},
		{"History", "Connections per", at("/history")},
		{"a connection", "The records verify.", func(c *console) string { return c.linkOn("/history", "tbody a") }},
		{"an old connection", "The records verify.", func(c *console) string { return c.old }},
		{"Access, for a machine", "log in as ec2-user", at("/access?instance=web-0007")},
		{"Access, for a person", "log in as ec2-user", at("/access?user=me")},
		{"Changes", "newcomer", at("/access/changes")},
		{"Replicas", "runs the file", at("/access/replicas")},
		{"Terminal", "Not connected.", func(c *console) string { return c.linkOn("/machines", "a[href^='/terminal']") }},
	} {
		paths := [2]string{page.path(sides[0]), page.path(sides[1])}
		var whole, firstByte [2][]float64
		for range 5 {
			for i, c := range sides {
				c.open(paths[i])
				seen := c.shown(page.text)
				whole[i], firstByte[i] = append(whole[i], seen.Whole), append(firstByte[i], seen.FirstByte)
			}
		}
		compare(page.name, "s", median(whole[0]), median(whole[1]),
			fmt.Sprintf("2 or less   first byte: %.3f against %.3f s", median(firstByte[0]), median(firstByte[1])))
	}
}
