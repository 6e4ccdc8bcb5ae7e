package web

import (
	"fmt"
	"html/template"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // A container has no zones of its own.

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config/value"
	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
)

var formats = template.FuncMap{
	"link":    func(path string, changes ...any) string { return link(path, nil, changes...) },
	"join":    strings.Join,
	"size":    safetext.Size,
	"seconds": func(seconds int64) string { return value.Duration(seconds * int64(time.Second)).String() },
	"clock":   func(second float64) string { return fmt.Sprintf("%d:%02d", int(second)/60, int(second)%60) },
	"lasted": func(from, until time.Time) string {
		return value.Duration(until.Sub(from).Round(time.Second)).String()
	},
	"last": func(items []string) string { return strings.Join(items[max(0, len(items)-1):], "") },
	"abridge": func(command string) string {
		if start := fmt.Sprintf("%.4096s", command); start != command {
			return start + "… (the audit log has the rest)"
		}
		return command
	},
	// A grant's details are a shell's comment, for the sake of a command that a page leaves out.
	"grant": func(line string) string {
		if grant, details, ok := strings.Cut(line, " # "); ok {
			return strings.TrimSpace(grant) + " (" + details + ")"
		}
		return line
	},
	"short": func(digest string) string { return fmt.Sprintf("%.12s", digest) },
}

// zoneOf returns the reader's time zone, which the pages' script keeps in a cookie.
func zoneOf(r *http.Request) *time.Location {
	if cookie, err := r.Cookie(zoneCookie); err == nil {
		if zone, ok := loadZone(cookie.Value); ok {
			return zone
		}
	}
	return time.UTC
}

var zoneName = regexp.MustCompile(`^[A-Za-z][\w+/-]{0,63}$`)

func loadZone(name string) (*time.Location, bool) {
	if !zoneName.MatchString(name) || name == "Local" {
		return nil, false
	}
	zone, err := time.LoadLocation(name)
	return zone, err == nil
}

const timeLayout = "2 Jan 2006, 15:04:05"

// Time returns a time in the reader's zone.
func (w view) Time(at time.Time) string {
	if at.IsZero() {
		return ""
	}
	return at.In(w.Zone).Format(timeLayout)
}

// Local is for a command's words about times. Never give it what a user wrote.
func (w view) Local(text string) string { return inZone(w.Zone, text) }

var timeInUTC = regexp.MustCompile(`\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ`)

func inZone(zone *time.Location, text string) string {
	return timeInUTC.ReplaceAllStringFunc(text, func(found string) string {
		at, err := time.Parse(time.RFC3339, found)
		if err != nil {
			return found
		}
		return at.In(zone).Format(timeLayout)
	})
}

// plainStart matches the first words that are not someone's name, whose case must stay.
var plainStart = regexp.MustCompile(`^(a|all|an|cannot|groups|history|it|no|nobody|nothing|only|recording|replica|` +
	`request|some|the|there|these|this|too|you) `)

// sentence makes one of a command's message.
func sentence(text string) string {
	if text = strings.TrimSpace(text); plainStart.MatchString(text) {
		text = strings.ToUpper(text[:1]) + text[1:]
	}
	if strings.HasSuffix(text, ".") || strings.HasSuffix(text, "?") {
		return text
	}
	return text + "."
}

// A pager says which rows of a list a page has.
type pager struct {
	// First and Last count from 1.
	First, Last, Total int
	// Previous and Next are links, or empty. Back names the first, if it leads further than a page.
	Previous, Next, Back string
}

const pageRows = 50

// skip returns how many rows come before the page.
func (v *visit) skip() int {
	skip, _ := strconv.ParseUint(v.field("skip"), 10, 31)
	return int(skip)
}

func (v *visit) pagerOf(skip, rows, total int) pager {
	p, query := pager{First: skip + 1, Last: min(skip+rows, total), Total: total}, v.r.URL.Query()
	if skip > rows {
		p.Previous = link("", query, "skip", skip-rows)
	} else if skip > 0 {
		p.Previous = link("", query, "skip", "")
	}
	if p.Last < total {
		p.Next = link("", query, "skip", p.Last)
	}
	return p
}

// paginate shows the last page in the place of one that is past the end.
func paginate[T any](v *visit, all []T) ([]T, pager) {
	skip := min(v.skip(), max(0, len(all)-1)/pageRows*pageRows)
	p := v.pagerOf(skip, pageRows, len(all))
	return all[skip:p.Last], p
}
