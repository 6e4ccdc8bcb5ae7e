package console

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/test/browser"
	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/s3server"
)

// These scripts' pauses are what is recorded. Each follows an answer, so that load cannot join two outputs.
const (
	story = `echo the prologue; read -r _; sleep 1
printf '\033[2J\033[Hthe setting\nthe needle\n'; read -r _; sleep 0.1
echo the epilogue`
	// A NUL takes six bytes in a cast, and no time to draw.
	saga = `sleep 0.1; echo the overture; read -r _; sleep 0.1; head -c 450000 /dev/zero; echo the finale`
)

func testHistory(s *site) {
	s.serve(team)
	s.perform(0, webID, "story.sh", story, "the prologue", "the needle")
	s.perform(1, twinID, "saga.sh", saga, "the overture")
	s.Write("notes.txt", "content")
	s.replicas[0].As("ann", "scp", "notes.txt", login(webID)+":").Says()
	for i := range 52 {
		client, err := s.replicas[i%2].Dial("bob", s.Key("bob"))
		s.must(err)
		s.must(client.Close())
	}
	p := s.signIn("olga")
	p.follow("History")
	pageAndFilter(s, p)
	playAHit(s, p)
	playOnIntoTheSecondPart(s, p)
	inspectAConnection(s, p)
}

// perform runs a script as Ann, and presses Enter at each of its cues.
func (s *site) perform(replica int, id, name, script string, cues ...string) {
	rig.WriteFile(s.T, s.remote(id, name), script)
	running := s.begin(replica, "ann", id, "sh "+name)
	for _, cue := range cues {
		running.Out.Await(s.T, cue)
		s.enter(running, "")
	}
	rig.Same(s.T, running.Wait().Code, 0)
}

func pageAndFilter(s *site, p tab) {
	p.submit("user", "bob")
	p.reloadFor("1–50 of 52")
	const links = `[...document.querySelectorAll("tbody th a")].map((a) => a.pathname)`
	first := browser.Eval[[]string](p.Page, links)
	rig.Same(s.T, len(first), 50)
	p.follow("Next")
	p.shows("51–52 of 52")
	second := browser.Eval[[]string](p.Page, links)
	rig.Same(s.T, len(second), 2)
	rig.Lacks(s.T, strings.Join(first, " "), second...)
	p.follow("Newest")

	const charted = `[...document.querySelectorAll(".chart a")].reduce(
		(sum, bar) => sum + Number(bar.ariaLabel.split(": ")[1]), 0)`
	p.shows("Connections per day")
	rig.Same(s.T, browser.Eval[int](p.Page, charted), 52)
	p.followFirst(".chart a[href]")
	p.shows("Connections per hour")

	p.open("/history")
	p.submit("instance", twinID)
	p.reloadFor("ec2-user@shop")
	rig.Same(s.T, p.count("tbody tr"), 1)
	p.submit("from", "2020-01-01", "to", "2020-01-02", "user", "ann")
	p.shows("Nothing matches from 2020-01-01 to 2020-01-02")

	p.open("/history?instance=" + twinID)
	const layout = "2 Jan 2006, 15:04:05"
	started, err := time.Parse(layout, strings.TrimSpace(p.Text("tbody th")))
	s.must(err)
	p.Zone("Asia/Kathmandu")
	// The page then reloads itself once more, which Reload would not expect.
	browser.Eval[any](p.Page, "setTimeout(() => location.reload())")
	p.Await("Times are in Asia/Kat") // Browsers differ in its spelling.
	rig.Same(s.T, strings.TrimSpace(p.Text("tbody th")), started.Add(5*time.Hour+45*time.Minute).Format(layout))
}

func openHit(p tab, text string) (second string) {
	p.site.T.Helper()
	p.open("/history")
	p.submit("q", text)
	p.reloadUntil("a hit", func(string) bool { return p.count("tbody tr") == 1 })
	second = p.site.find(`at (\d+:\d\d)`, p.Text("[data-label=In]"))
	p.followFirst("tbody a")
	return second
}

func playAHit(s *site, p tab) {
	second := openHit(p, "the needle")
	rig.Lacks(s.T, second, "0:00")
	p.Await("Paused at " + second)
	p.Await("the needle")
	rig.Contains(s.T, p.Text("#screen"), "the setting")
	rig.Lacks(s.T, p.Text("#screen"), "the prologue", "the epilogue")
	p.Click(".ap-playback-button")
	p.Await("the epilogue")
}

func playOnIntoTheSecondPart(s *site, p tab) {
	p.open("/history?q=the+finale")
	p.reloadUntil("the whole recording", func(string) bool { return p.count("tbody tr") == 1 })
	openHit(p, "the overture")
	p.Await("Part 1 is from")
	p.Await("the overture")
	rig.Lacks(s.T, p.Text("#screen"), "the finale")
	p.Click(".ap-playback-button")
	p.Await("Part 2 is from")
	p.Await("the finale")
}

func inspectAConnection(s *site, p tab) {
	p.open("/connections/" + s.event(audit.File, func(e audit.Event) bool { return e.User == "ann" }).Connection)
	p.reloadFor("notes.txt")

	id := s.event(audit.Channel, func(e audit.Event) bool { return e.Command == "sh story.sh" }).Connection
	p.open("/connections/" + id)
	p.reloadUntilVerified()
	p.shows("Connection of ann", "sh story.sh", "Play "+id+"-1", "the recording matches its seal")
	s.editRecording(id+"-1", "the needle", "the noodle")
	p.Reload()
	rig.Same(s.T, p.verdict(), "The records do not verify.")
	p.follow("Play " + id)
	rig.Same(s.T, p.verdict(), "The records do not verify.")
}

// editRecording does what anyone could who may write to the bucket.
func (s *site) editRecording(id, old, replacement string) {
	listed := s.callS3(http.MethodGet, fmt.Sprintf("?list-type=2&prefix=%s/recordings/%s/", s.prefix, id), nil)
	for _, key := range regexp.MustCompile(`<Key>([^<]+\.cast\.gz)`).FindAllSubmatch(listed, -1) {
		object := "/" + string(key[1])
		unpacker, err := gzip.NewReader(bytes.NewReader(s.callS3(http.MethodGet, object, nil)))
		s.must(err)
		cast, err := io.ReadAll(unpacker)
		s.must(err)
		if !bytes.Contains(cast, []byte(old)) {
			continue
		}
		var packed bytes.Buffer
		packer := gzip.NewWriter(&packed)
		_, err = packer.Write(bytes.ReplaceAll(cast, []byte(old), []byte(replacement)))
		s.must(err)
		s.must(packer.Close())
		s.callS3(http.MethodPut, object, packed.Bytes())
		return
	}
	s.T.Fatalf("no part of %s has %q", id, old)
}

func (s *site) callS3(method, path string, body []byte) []byte {
	request, err := http.NewRequest(method, s.s3.URL+"/"+s3server.Bucket+path, bytes.NewReader(body))
	s.must(err)
	request.Header.Set("Authorization", "AWS4-HMAC-SHA256 Credential=test/20260101/us-east-1/s3/aws4_request, Signature=0")
	response, err := s.s3.AWSConfig().HTTPClient.Do(request)
	s.must(err)
	defer func() { _ = response.Body.Close() }()
	rig.Same(s.T, response.StatusCode, http.StatusOK)
	content, err := io.ReadAll(response.Body)
	s.must(err)
	return content
}
