package web

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/history"
	"github.com/ssm-proxy/ssm-proxy/internal/pace"
)

type livePage struct {
	Connections []history.Summary
	Pager       pager
	IsKnown     bool
}

func (v *visit) live() (page livePage) {
	open, err := v.site().Connections(v.ctx, history.Filter{User: v.field("user"), Instance: v.field("instance")})
	v.report(err)
	page.IsKnown = open != nil
	slices.Reverse(open)
	page.Connections, page.Pager = paginate(v, open)
	return page
}

func showLive(v *visit) error { return v.render(http.StatusOK, "live", "Live", v.live()) }

// serveLive sends the page's table each time that it changes.
func serveLive(v *visit) error {
	defer v.endAtDrain()()
	return v.serveSocket(nil, func(s *socket) (string, error) {
		for sent := ""; ; {
			v.notes = nil
			html, err := v.draw("live-table", "", v.live())
			if err == nil && html != sent && !v.conn.Ended() {
				sent, err = html, s.send(message{HTML: html})
			}
			if err == nil {
				err = pace.Sleep(v.ctx, history.PollInterval)
			}
			if err != nil {
				return "", err
			}
		}
	})
}

// confirmEnd shows what the replicas report of a connection, so that a link cannot misname it.
func confirmEnd(v *visit) error {
	open, err := v.site().Connections(v.ctx, history.Filter{})
	at := slices.IndexFunc(open, func(c history.Summary) bool { return c.Connection == v.field("connection") })
	if at < 0 {
		return cmp.Or(err, error(refusal{http.StatusNotFound, "That connection is not open."}))
	}
	return v.render(http.StatusOK, "end", "End a connection", open[at])
}

func end(v *visit) error {
	connection := v.field("connection")
	if isForAll := v.field("all") != ""; isForAll == (connection != "") {
		return badInput("Choose one connection, or all.")
	}
	done, err := v.site().Disconnect(v.ctx, v.field("user"), connection)
	if done == nil {
		return err
	}
	outcome, status := success, http.StatusOK
	if v.report(err); err != nil {
		outcome, status = warning, http.StatusConflict
	}
	for line := range strings.Lines(done.String()) {
		v.note(outcome, line)
	}
	return v.render(status, "ended", "End a connection", nil)
}
