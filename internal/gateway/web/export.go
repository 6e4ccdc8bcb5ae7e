package web

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/history"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/operate"
	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
)

// exportHistory gives a file that may lack rows only when asked again, and under a name that says so.
func exportHistory(v *visit) error {
	q, err := v.question(usualDays)
	if err != nil {
		return err
	}
	var rows [][]string
	name := "history"
	if text := v.field("q"); text != "" {
		var hits []operate.Hit
		hits, err = v.site().Search(v.ctx, text, q.Filter, func(int64) {})
		rows, name = hitRows(hits), "search"
	} else {
		var connections []history.Summary
		connections, err = v.site().History(v.ctx, q.Filter)
		rows = connectionRows(connections)
	}
	name += "-" + q.From + "-" + q.To
	switch {
	case err == nil && !slices.ContainsFunc(v.notes, func(n note) bool { return n.Level == warning }):
	case err != nil && len(rows) == 1:
		return err
	case v.field("incomplete") == "":
		v.notes = slices.DeleteFunc(v.notes, func(n note) bool { return n.Level == remark })
		v.report(err)
		return v.render(http.StatusConflict, "incomplete", "The export would be incomplete", len(rows)-1)
	default:
		name += "-incomplete"
	}
	v.w.Header().Set("Content-Disposition", `attachment; filename="`+name+`.csv"`)
	return v.answer(http.StatusOK, "text/csv; charset=utf-8", toCSV(rows))
}

func stamp(at time.Time) string {
	if at.IsZero() {
		return ""
	}
	return at.UTC().Format(time.RFC3339)
}

func connectionRows(connections []history.Summary) [][]string {
	rows := [][]string{{
		"connection", "user", "started", "ended", "reason", "reached", "recordings", "source", "replica", "browser",
		"denials", "bytes_in", "bytes_out", "unsigned",
	}}
	for _, c := range connections {
		rows = append(rows, []string{
			c.Connection, c.User, stamp(c.Started), stamp(c.Ended), c.Reason, strings.Join(operate.Reached(c), ", "),
			strings.Join(c.Recordings, " "), c.Source, c.Replica, fmt.Sprint(c.Browser),
			fmt.Sprint(c.Denials), fmt.Sprint(c.BytesIn), fmt.Sprint(c.BytesOut), fmt.Sprint(c.Unsigned),
		})
	}
	return rows
}

func hitRows(hits []operate.Hit) [][]string {
	rows := [][]string{{
		"time", "user", "connection", "instance", "instance_name", "in", "recording", "second", "text", "unsigned",
		"instance_place",
	}}
	for _, h := range hits {
		rows = append(rows, []string{
			stamp(h.Time), h.User, h.Connection, h.Instance, h.Name, h.In, h.Recording, fmt.Sprint(int(h.Second)), h.Text,
			fmt.Sprint(h.Unsigned), h.Place,
		})
	}
	return rows
}

// formulaStart matches where a spreadsheet could begin a formula: at the start of a cell, and after a semicolon, at
// which it splits the line in many locales.
var formulaStart = regexp.MustCompile(`(^|;)([\s\pZ"]*[-=+@＝＋－＠])`)

// toCSV starts with a byte order mark, without which Excel misreads UTF-8.
func toCSV(rows [][]string) []byte {
	file := bytes.NewBufferString("\ufeff")
	for _, row := range rows {
		for i, cell := range row {
			row[i] = formulaStart.ReplaceAllString(safetext.Printable(cell), "$1'$2")
		}
	}
	_ = csv.NewWriter(file).WriteAll(rows) // A buffer takes all.
	return file.Bytes()
}
