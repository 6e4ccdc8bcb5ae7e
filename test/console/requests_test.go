package console

import (
	"strings"

	"github.com/ssm-proxy/ssm-proxy/test/browser"
	"github.com/ssm-proxy/ssm-proxy/test/rig"
)

func testRequestsOnAPhone(s *site) {
	s.serve(team)
	ann, lead := s.signIn("ann"), s.signIn("lead")
	ann.usePhone()
	lead.usePhone()
	lead.shows("Nothing is waiting for your decision")
	isNow := func(p tab, state string) {
		s.T.Helper()
		rig.Same(s.T, p.Text(".request .badge"), state)
		p.fitsItsWidth()
	}

	ann.fitsItsWidth()
	ann.follow("Ask for incident")
	ann.fitsItsWidth()
	ann.submit("for", "15m", "reason", "the queue is stuck")
	isNow(ann, "pending")
	rig.Same(s.T, ann.count("[value=approve]"), 0)
	rig.Same(s.T, s.ssh(1, "ann", login(dbID), "true").Run().Code, 255)

	lead.reloadFor("the queue is stuck")
	lead.shows("ann asks for incident", "orders", "15m")
	isNow(lead, "pending")
	lead.leave(func() { pressByKeyboard(lead, "Approve") })
	isNow(lead, "approved")

	ann.reloadFor("Use it")
	s.pin(1) // Once this replica shows the command, it knows of the approval.
	ann.follow("Use it")
	ann.reloadFor("ssh " + login(dbID))
	ann.fitsItsWidth()
	working := s.begin(1, "ann", dbID, "echo started; cat")
	working.Out.Await(s.T, "started")

	// The rule has no browser: true.
	rig.Lacks(s.T, ann.Text("tbody"), "Terminal")
	ann.open("/terminal?as=ec2-user&instance=" + dbID)
	ann.shows("No rule lets you log in as ec2-user")
	ann.fitsItsWidth()

	s.pin(0)
	lead.follow("Revoke")
	isNow(lead, "revoked")
	ended := working.Wait()
	rig.Same(s.T, ended.Code, 255)
	rig.Contains(s.T, ended.Stdout+ended.Stderr, "is revoked")
	s.pin(alternate)

	ann.follow("Requests")
	ann.submit("reason", "just curious")
	lead.Go(ann.URL())
	lead.reloadFor("just curious")
	lead.follow("Deny")
	isNow(lead, "denied")
	ann.reloadFor("Denied by")
	isNow(ann, "denied")
	rig.Same(s.T, s.ssh(0, "ann", login(dbID), "true").Run().Code, 255)
}

// pressByKeyboard tabs to a button, and presses Enter.
func pressByKeyboard(p tab, label string) {
	p.site.T.Helper()
	for range 20 {
		p.Press("\t")
		if strings.TrimSpace(browser.Eval[string](p.Page, "document.activeElement.textContent")) == label {
			p.Press("\r")
			return
		}
	}
	p.site.T.Fatalf("Tab does not lead to %s", label)
}
