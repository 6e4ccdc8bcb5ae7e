package console

import (
	"strings"

	"github.com/ssm-proxy/ssm-proxy/test/browser"
	"github.com/ssm-proxy/ssm-proxy/test/rig"
)

// The pages come from the first replica, and ssh goes to the second.
func testLive(s *site) {
	s.serve(team)
	s.pin(0)
	live := s.signIn("olga")
	live.Await("Updates by itself")
	live.Await("Nobody is connected")
	browser.Eval[any](live.Page, "window.isFirstLoad = true")

	working := s.begin(1, "ann", webID, `echo at work; while read -r word; do echo "heard $word"; done`)
	working.Out.Await(s.T, "at work")
	live.Await("Watch")
	live.shows("ann", "ec2-user@shop", s.nameOf(1))

	watcher := live.another()
	watcher.open("/live")
	watcher.follow("Watch")
	watcher.shows("ann is told, if the session has a terminal")
	heard := func() string { return working.Out.String() + working.Err.String() }
	rig.Lacks(s.T, heard(), "watching")
	watcher.ClickText("Watch live")
	watcher.Await("at work")
	rig.Await(s.T, "the notice", func() bool { return strings.Contains(heard(), "olga is watching this session") })

	s.stop(0)
	live.Await("Trying again")
	watcher.Await("Trying again")
	rig.Same(s.T, live.count("#live.stale"), 1)
	s.enter(working, "meanwhile")
	s.start(0, team)
	live.Await("Updates by itself")
	rig.Same(s.T, live.count("#live.stale"), 0)
	watcher.Await("heard meanwhile")

	ender := live.another()
	ender.open("/live")
	ender.follow("End…")
	ender.shows("ann", "ec2-user@shop")
	ender.follow("End this connection")
	rig.Same(s.T, ender.count(".note.success") > 0, true)
	rig.Same(s.T, working.Wait().Code, 255)
	rig.Contains(s.T, heard(), "an operator ended the connection")
	watcher.Await("The session has ended.")
	live.Await("Nobody is connected")
	rig.Same(s.T, browser.Eval[bool](live.Page, "window.isFirstLoad === true"), true)
}
