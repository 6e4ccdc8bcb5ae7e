package web

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/history"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/operate"
)

// usualDays is how far back a page looks unless it is told.
const usualDays = 7

// A question is the filter in a page's address.
type question struct {
	history.Filter
	// From and To are its first and its last day, in DaysZone. A link has that, so that it means the same to all.
	From, To string
	DaysZone *time.Location
}

// question confines whoever is no auditor to their own records.
func (v *visit) question(days int) (q question, _ error) {
	q.User, q.Instance, q.DaysZone = v.field("user"), v.field("instance"), v.zone
	if !v.mayAudit() {
		q.User, q.Only = "", v.conn.User
	}
	if name := v.field("zone"); name != "" {
		var ok bool
		if q.DaysZone, ok = loadZone(name); !ok {
			return q, badInput(fmt.Sprintf("%.64q is not a time zone.", name))
		}
	}
	parse := func(name string, otherwise time.Time) (string, time.Time, error) {
		text := cmp.Or(v.field(name), otherwise.Format(time.DateOnly))
		day, err := time.ParseInLocation(time.DateOnly, text, q.DaysZone)
		if err != nil || day.Year() < 1970 || day.Year() > 2200 {
			return text, day, badInput(fmt.Sprintf("%.40q is not a date such as 2030-01-31.", text))
		}
		return text, day, nil
	}
	var toErr, fromErr error
	q.To, q.Until, toErr = parse("to", time.Now().In(q.DaysZone))
	q.From, q.Since, fromErr = parse("from", q.Until.AddDate(0, 0, 1-days))
	q.Until = q.Until.AddDate(0, 0, 1)
	return q, cmp.Or(toErr, fromErr)
}

// Link returns the query that asks this again, with some changes.
func (q question) Link(path string, changes ...any) string {
	own := []any{"user", q.User, "instance", q.Instance, "from", q.From, "to", q.To, "zone", q.DaysZone}
	return link(path, nil, append(own, changes...)...)
}

type historyPage struct {
	question
	Text        string
	Connections []history.Summary
	Hits        []operate.Hit
	Chart       chart
	Pager       pager
	// IsKnown says that there is an answer, even if that is none.
	IsKnown bool
}

func showHistory(v *visit) error {
	q, err := v.question(usualDays)
	if err != nil {
		return err
	}
	page := historyPage{question: q, Text: v.field("q")}
	if page.Text != "" {
		page.Hits, err = v.site().Search(v.ctx, page.Text, q.Filter, func(int64) {})
		page.IsKnown = page.Hits != nil
		slices.Reverse(page.Hits)
		page.Hits, page.Pager = paginate(v, page.Hits)
	} else {
		err = v.browse(&page)
	}
	v.report(err)
	return v.render(http.StatusOK, "history", "History", page)
}

// browse pages by the last row shown, so that a new connection moves no row to another page.
func (v *visit) browse(page *historyPage) error {
	var before *history.Summary
	if start, id, ok := strings.Cut(v.field("before"), "-"); ok {
		nanoseconds, _ := strconv.ParseInt(start, 10, 64)
		before = &history.Summary{Started: time.Unix(0, nanoseconds), Connection: id}
	}
	found, err := v.site().Browse(v.ctx, page.Filter, before, pageRows)
	page.Connections, page.IsKnown = found.Connections, found.Connections != nil
	slices.Reverse(page.Connections)
	page.Chart = chartOf(page.question, found.Starts)
	page.Pager = pager{First: found.Newer + 1, Last: found.Newer + len(page.Connections), Total: len(found.Starts)}
	if before != nil {
		page.Pager.Previous, page.Pager.Back = page.Link(""), "Newest"
	}
	if len(page.Connections) == pageRows && page.Pager.Last < page.Pager.Total {
		last := page.Connections[pageRows-1]
		page.Pager.Next = page.Link("", "before", fmt.Sprint(last.Started.UnixNano(), "-", last.Connection))
	}
	return err
}
