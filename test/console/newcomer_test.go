package console

import (
	"fmt"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/test/browser"
	"github.com/ssm-proxy/ssm-proxy/test/rig"
)

func testSignInMachinesAndAccess(s *site) {
	issuer, _ := s.StartProvider(s.url + "/callback")
	access := fmt.Sprintf("sso: {issuer: %q, client_id: public}", issuer) + team + `
  - {name: on-call, groups: ["Ops' Team"], targets: {tags: {Role: db}}, login: {as: [ec2-user]}}`
	s.serve(access)
	p := s.newTab()
	signInByLink(s, p)
	findAMachine(s, p)
	changeColours(s, p)
	signOut(p)
	signInAtTheProvider(s, p)
	signOut(p)
	askAboutAccess(s, access)
}

func signInByLink(s *site, p tab) {
	const shared = "/machines?q=orders"
	p.usePhone()
	p.open(shared)
	p.shows("Sign in", "ssh gateway console")
	p.fitsItsWidth()

	link := s.link("ann")
	other := s.newTab()
	other.Go(link)
	other.open("/machines")
	rig.Same(s.T, other.Text("h1"), "Sign in")

	s.pin(1) // The other replica made the link.
	p.Go(link)
	p.fitsItsWidth()
	p.follow("Sign in")
	rig.Same(s.T, p.URL(), s.url+shared)
	rig.Same(s.T, p.Text(".me bdi"), "ann")
	s.pin(0)
	other.Go(link)
	other.follow("Sign in")
	other.shows("link has been used")
	rig.Same(s.T, other.count(".me"), 0)
	s.pin(alternate)
	p.useDesktop()
}

func findAMachine(s *site, p tab) {
	p.shows(dbID, "Ask for incident")
	p.submit("q", "shop")
	p.shows(webID, twinID)
	rig.Same(s.T, p.count("tbody tr"), 2)
	p.submit("q", "shop Env=test")
	p.shows("No machine of yours matches")
	p.submit("q", "Env=prod")
	rig.Same(s.T, p.count("tbody tr"), 1)

	command := strings.Fields(copyCommand(p))
	s.replicas[0].As("ann", command[0], append(command[1:], "touch reached")...).Says()
	rig.Same(s.T, rig.Exists(s.remote(twinID, "reached")), true)
	rig.Same(s.T, rig.Exists(s.remote(webID, "reached")), false)
}

// copyCommand returns what the clipboard has taken, which a page may not read back.
func copyCommand(p tab) string {
	p.site.clipboard.Lock()
	defer p.site.clipboard.Unlock()
	browser.Eval[any](p.Page, `window.copied = new Promise((resolve, reject) => {
		const write = navigator.clipboard.writeText.bind(navigator.clipboard);
		navigator.clipboard.writeText = (text) => write(text).then(() => resolve(text), reject);
	}); 0`)
	p.ClickText("Copy")
	return browser.Eval[string](p.Page, "copied")
}

func changeColours(s *site, p tab) {
	const isLightOnDark = `((sum, style) => sum(style.color) > sum(style.backgroundColor))(
		(colour) => colour.match(/\d+/g).reduce((all, part) => all + Number(part), 0), getComputedStyle(document.body))`
	for _, dark := range []bool{true, false} {
		p.Dark(dark)
		rig.Same(s.T, browser.Eval[bool](p.Page, isLightOnDark), dark)
	}
}

func signOut(p tab) {
	p.site.T.Helper()
	p.follow("Sign out")
	for replica := range int32(2) {
		p.site.pin(replica)
		p.open("/requests")
		rig.Same(p.site.T, p.Text("h1"), "Sign in")
	}
	p.site.pin(alternate)
}

func signInAtTheProvider(s *site, p tab) {
	const person, shared = "eve@ops.example.test", "/machines?q=Role%3Ddb"
	s.pin(0)
	p.open(shared)
	p.ClickText("Sign in with your provider")
	p.Fill("[name=login]", person)
	s.pin(1)
	p.submit("password", "any")
	p.ClickText("Continue")
	rig.Same(s.T, p.Text(".me bdi"), person)
	rig.Same(s.T, p.URL(), s.url+shared)
	p.shows("ssh " + login(dbID))
	signedIn := s.event(audit.Console, func(e audit.Event) bool { return e.User == person })
	rig.Same(s.T, signedIn.Chain, s.replicas[1].Event(audit.Start, 0).Chain)
}

func askAboutAccess(s *site, access string) {
	bob := s.signIn("bob")
	bob.shows("No machine is open to you")
	bob.follow("Requests")
	bob.shows("There is no rule for you to ask for", "There are no requests")

	p := s.signIn("olga")
	p.follow("Access")
	p.shows("Name a machine, a person, or both")
	p.submit("instance", "orders")
	rig.Contains(s.T, p.Text("tbody"), "ann", "incident", "on-call")
	rig.Lacks(s.T, p.Text("tbody"), "bob")
	p.submit("instance", "", "user", "ann")
	rig.Contains(s.T, p.Text("tbody"), webID, twinID, "by web")
	p.followFirst("tbody a[href*=" + webID + "]")
	rig.Same(s.T, p.Text(".card .badge"), "allow")
	p.submit("instance", "", "user", "bob")
	p.shows("No rule lets them reach any machine")
	p.submit("instance", webID)
	rig.Same(s.T, p.Text(".card .badge"), "deny")

	access += "\n  - {name: for-bob, users: [bob], targets: {tags: {Env: dev}}, login: {as: [ec2-user]}}"
	for replica, g := range s.replicas {
		g.Reload(s.config(replica, access))
	}
	p.Reload()
	rig.Same(s.T, p.Text(".card .badge"), "allow")
	rig.Contains(s.T, p.Text(".card"), "for-bob")
	bob.follow("Machines")
	bob.shows("ssh " + login(webID))
	p.follow("Replicas")
	p.reloadUntil("both replicas", func(text string) bool { return strings.Count(text, "runs the file") == 2 })
	p.shows(s.nameOf(0), s.nameOf(1))
	p.follow("Changes")
	p.reloadFor("for-bob")
	rig.Contains(s.T, p.Text("details .added"), "for-bob")
}
