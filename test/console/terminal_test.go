package console

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/test/rig"
)

const pasteSize = 200_000

var chores = fmt.Sprintf(`
size() {
	before=$(stty size); echo "was $before."
	while [ "$(stty size)" = "$before" ]; do sleep 0.1; done
	echo "now $(stty size)."
}
take() { stty raw -echo; echo waiting; head -c %d >pasted; stty sane; echo taken; }
flood() { trap 'echo; echo interrupted' INT; yes 'a flood of output'; }
$1`, pasteSize)

func testTerminal(s *site) {
	s.serve(team)
	rig.WriteFile(s.T, s.remote(webID, "do"), chores)
	p := s.signIn("ann")
	p.submit("q", "Env=dev")
	p.follow("Terminal")
	p.shows("ec2-user@shop", webID, "Not connected")
	p.ClickText("Connect")
	p.Await("this session is recorded")
	p.Press("echo $((6*7))é\r")
	p.Await("42é")
	resize(s, p)
	paste(s, p)
	p.Press("exit\r")
	p.Await("The session has ended.")

	started := s.event(audit.Channel, func(e audit.Event) bool { return e.Recording != "" })
	rig.Same(s.T, fmt.Sprintln(started.User, started.OSUser, started.Instance, started.Rules, started.Browser),
		"ann ec2-user "+webID+" [web] true\n")
	rig.Contains(s.T, started.Source, "127.0.0.1") // The balancer has another address.
	closed := s.event(audit.Close, func(e audit.Event) bool { return e.Connection == started.Connection })
	rig.Same(s.T, closed.Browser, true)
	history := p.another()
	history.open("/connections/" + started.Connection)
	history.reloadUntilVerified()
	history.shows("in a browser")
	openHit(history, "42é")
	history.Await("42é")

	p.ClickText("Connect again")
	p.Await("Connected.")
	p.Press("sh do flood\r")
	p.Await("a flood of output")
	p.Press("\x03")
	p.Await("interrupted")
	p.Press("exit 3\r")
	p.Await("The session ended with status 3.")
}

func resize(s *site, p tab) {
	size := func(when string) (rows, columns int) {
		p.Await(when + " ")
		rig.Await(s.T, "a whole line", func() bool {
			_, rest, _ := strings.Cut(p.Text("#screen"), when+" ")
			_, err := fmt.Sscanf(rest, "%d %d.", &rows, &columns)
			return err == nil
		})
		rig.Same(s.T, rows, p.count(".xterm-rows > div"))
		return rows, columns
	}
	p.Press("sh do size\r")
	rows, columns := size("was")
	p.Resize(860, 520)
	if fewerRows, fewerColumns := size("now"); fewerRows >= rows || fewerColumns >= columns {
		s.T.Errorf("a smaller window took the size from %dx%d to %dx%d", columns, rows, fewerColumns, fewerRows)
	}
}

func paste(s *site, p tab) {
	var numbers strings.Builder
	for i := 0; numbers.Len() < pasteSize; i++ {
		numbers.WriteString("é" + strconv.Itoa(10_000_000+i))
	}
	p.Press("sh do take\r")
	p.Await("waiting")
	s.clipboard.Lock()
	defer s.clipboard.Unlock()
	p.Paste(numbers.String())
	p.Await("taken")
	rig.Same(s.T, rig.ReadFile(s.T, s.remote(webID, "pasted")) == numbers.String(), true)
}
