package console

import (
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
	"github.com/ssm-proxy/ssm-proxy/test/browser"
	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

const (
	// markup has no slash, so that it can be in a file's name.
	markup   = `"'><img id=evil src=x onerror=alert(1)><a href=evil>`
	override = "\u202e"
	// escapes repeat a letter two thousand million times, set the clipboard, and make a link.
	escapes = "x\x1b[2000000000b\x1b]52;c;ZXZpbA==\a\x1b]8;;https:evil.test\aclick here\x1b]8;;\a"
)

// EC2 answers in XML, which cannot hold an escape character.
var hostileFleet = []sandbox.InstanceSpec{
	{ID: oddID, Name: "name" + markup + override + strings.Repeat("w", 80), Tags: map[string]string{
		"Role": "web", "key" + markup: "value" + markup + override,
	}},
	{ID: dbID, Name: "db" + markup + override, Tags: map[string]string{"Role": "db"}},
}

// isHarmless demands that the page shows each label's markup as text, has made nothing of any, and fits.
func (p tab) isHarmless(labels ...string) {
	t := p.site.T
	t.Helper()
	for _, label := range labels {
		p.Await(label + markup)
	}
	const made = `#evil, [onerror], a[href=evil], a[href^="https:evil"], .screen a, [class*=xterm-underline]`
	if p.count(made) > 0 {
		t.Errorf("%s has made an element or a link of hostile text", p.URL())
	}
	const outsideScreens = `((copy) => {
		copy.querySelector(".screen")?.remove();
		return copy.outerHTML;
	})(document.documentElement.cloneNode(true))`
	rig.Lacks(t, browser.Eval[string](p.Page, outsideScreens), override, "\x1b", "\a")
	p.fitsItsWidth()
}

// showsHostileOutput has the page start a terminal or a player, and demands that the output is only drawn.
func (p tab) showsHostileOutput(start func()) {
	p.site.T.Helper()
	browser.Eval[any](p.Page, `window.writes = 0;
		navigator.clipboard.write = navigator.clipboard.writeText = async () => { writes++ }; 0`)
	start()
	p.Await("the end of it")
	// A narrow screen breaks lines anywhere.
	drawn := strings.Join(strings.Fields(p.Text("#screen")), "")
	rig.Contains(p.site.T, drawn, "clickhere", strings.ReplaceAll("output"+markup, " ", ""))
	rig.Same(p.site.T, browser.Eval[int](p.Page, "writes"), 0)
	p.isHarmless()
}

// This goes through the pages on a phone, where long text is the most likely not to fit.
func testHostileText(s *site) {
	s.serve(team)
	output := "\n" + escapes + "\noutput" + markup + "\n" + override + "\nthe end of it\n"
	rig.WriteFile(s.T, s.remote(oddID, "odd"), output)
	file := "file" + markup + override + escapes
	rig.WriteFile(s.T, s.Path("folder/"+file), "content")
	s.replicas[0].As("ann", "scp", "-r", "folder", login(oddID)+":").Says()
	running := s.begin(1, "ann", oddID, "cat odd; read -r _ # command"+markup+override+escapes)
	running.Out.Await(s.T, "the end of it")

	ann, olga := s.signIn("ann"), s.signIn("olga")
	ann.usePhone()
	olga.usePhone()
	ann.isHarmless("name", "db", "key", "value")
	ann.shows(safetext.Printable(override))
	ann.submit("q", markup+override)
	ann.isHarmless()
	ann.open("/machines")
	ann.follow("Ask for incident")
	ann.submit("reason", "reason"+markup+override+escapes)
	ann.shows("one line of plain text")
	ann.isHarmless()
	ann.submit("reason", "reason"+markup)
	ann.isHarmless("reason", "db")
	olga.open("/requests")
	olga.reloadFor("asks for incident")
	olga.isHarmless("reason", "db")

	olga.open("/live")
	olga.Await("Updates by itself")
	olga.isHarmless("name")
	id := s.event(audit.Channel, func(e audit.Event) bool { return strings.HasPrefix(e.Command, "cat odd") }).Connection
	olga.Text("#watch-" + id + "-1")
	olga.open("/live/end?connection=" + id)
	olga.isHarmless("name")
	olga.open("/recordings/" + id + "-1")
	olga.showsHostileOutput(func() { olga.ClickText("Watch live") })
	s.enter(running, "")
	rig.Same(s.T, running.Wait().Code, 0)

	ann.open("/terminal?as=ec2-user&instance=" + oddID)
	ann.isHarmless("name")
	ann.showsHostileOutput(func() {
		ann.ClickText("Connect")
		ann.Await("Connected.")
		ann.Press("cat odd\r")
	})
	ann.Press("exit\r")
	ann.Await("The session has ended.")

	olga.Await("The session has ended.")
	olga.showsHostileOutput(func() { olga.ClickText("Play from the start") })
	rig.Same(s.T, olga.count(".ap-player"), 1)
	olga.follow("The connection")
	olga.reloadUntilVerified()
	olga.isHarmless("name", "command")
	olga.open("/connections/" + s.event(audit.File, func(e audit.Event) bool { return e.User == "ann" }).Connection)
	olga.reloadFor("file" + markup)
	olga.isHarmless("name", "file")
	olga.open("/history")
	olga.isHarmless("name")
	olga.submit("q", "id=evil")
	olga.isHarmless("name", "command", "file", "output")

	olga.open("/access?user=ann")
	olga.isHarmless("name")
	olga.followFirst("tbody a[href*=" + oddID + "]")
	olga.isHarmless("name")
	olga.submit("user", "", "instance", dbID)
	olga.shows("incident")
	olga.isHarmless()
	for _, section := range []string{"Changes", "Replicas"} {
		olga.follow(section)
		olga.isHarmless()
	}
}
