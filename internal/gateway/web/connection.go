package web

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/history"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/operate"
)

var errNoConnection = refusal{http.StatusNotFound, "There is no such connection or recording that you may see."}

// validPath has a connection's id, alone or as the start of a recording's.
var validPath = regexp.MustCompile(`^/(?:connections/([a-z2-7]{16})|recordings/([a-z2-7]{16})-\d{1,10})(?:/[a-z]+)?$`)

// actionRows is how many commands and files a page has.
const actionRows = 200

// findConnection looks the path's connection up. The field at, a second at which it was open, only makes that quick.
func (v *visit) findConnection() error {
	parts := validPath.FindStringSubmatch(v.r.URL.Path)
	if parts == nil {
		return errNoConnection
	}
	near := time.Now()
	if second, err := strconv.ParseInt(v.r.Form.Get("at"), 10, 64); err == nil && second > 0 && second < near.Unix() {
		near = time.Unix(second, 0)
	}
	ctx, cancel := context.WithTimeout(v.ctx, pageTimeout) // A websocket has no limit of its own.
	defer cancel()
	v.connection, v.findErr = history.Find(ctx, v.records, parts[1]+parts[2], near, v.skip(), actionRows)
	switch {
	case v.connection != nil:
	case v.ctx.Err() != nil:
		return v.conn.Cause()
	case !v.mayAudit():
		if v.findErr != nil {
			_ = v.conn.FailQuietly(asked, "cannot look for the connection", v.findErr)
		}
		return errNoConnection
	case parts[1] != "": // A recording can be older than the history.
		return cmp.Or(v.findErr, error(errNoConnection))
	}
	return nil
}

func showConnection(v *visit) error {
	c := v.connection
	page := struct {
		*history.Detail
		Reached        []string
		Listed         []string
		MoreRecordings int
		Pager          pager
	}{Detail: c, Reached: operate.Reached(c.Summary), Pager: v.pagerOf(v.skip(), actionRows, c.ActionCount)}
	page.Listed = c.Recordings[:min(len(c.Recordings), actionRows)]
	page.MoreRecordings = len(c.Recordings) - len(page.Listed)
	return v.render(http.StatusOK, "connection", "Connection of "+c.User, page)
}

// showVerdict says whether a connection's records verify. It reads every recording, or the one in the path, to its
// end, so the pages ask for it once they are shown.
func showVerdict(v *visit) error {
	var of history.Summary
	faults := []error{v.findErr}
	if v.connection != nil {
		of = v.connection.Summary
		for _, gap := range v.connection.Gaps {
			faults = append(faults, gap)
		}
	}
	recordings := of.Recordings
	if id := v.r.PathValue("id"); strings.Contains(id, "-") {
		recordings = []string{id}
	}
	if of.Unsigned {
		v.note(warning, "it is from before the gateway signed its records, so it cannot be proved whole")
	} else if !of.Ended.IsZero() && !of.EndedInOrder() {
		v.note(warning, "the connection was cut short when its replica stopped, so its last moments may be missing")
	} else if v.connection != nil && of.Ended.IsZero() {
		v.note(warning, "the connection has no end yet, so there may be more")
	}
	site := v.site()
	for _, id := range recordings {
		warnings, err := site.CheckRecording(v.ctx, id, of)
		if v.ctx.Err() != nil {
			return v.conn.Cause()
		}
		if faults = append(faults, err); len(warnings) > 0 && v.mayAudit() {
			v.note(warning, fmt.Sprintf("recording %s: %s", id, strings.Join(warnings, "; ")))
		} else if len(warnings) > 0 {
			v.note(warning, fmt.Sprintf("recording %s is not sealed to its end, or has been deleted for its age", id))
		}
	}
	verdict := struct {
		Level      level
		Recordings int
	}{success, len(recordings)}
	if len(v.notes) > 0 {
		verdict.Level = warning
	}
	if err := errors.Join(faults...); err != nil {
		verdict.Level = problem
		v.report(err)
	}
	return v.render(http.StatusOK, "verdict", "", verdict)
}
