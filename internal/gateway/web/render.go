package web

import (
	"cmp"
	"embed"
	"errors"
	"fmt"
	"html/template"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
)

//go:embed templates
var templateFiles embed.FS

// templates are parsed at first use, so that the program's other commands do not pay for it.
var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(formats).ParseFS(templateFiles, "templates/*.html"))
})

// contentPolicy allows no inline script, and nothing from or to another site.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// screenPolicy is for the two pages that draw a terminal. The player is WebAssembly, and xterm.js writes styles.
var screenPolicy = strings.NewReplacer(
	"script-src 'self'", "script-src 'self' 'wasm-unsafe-eval'", "style-src 'self'", "style-src 'self' 'unsafe-inline'",
).Replace(contentPolicy)

func (v *visit) setHeaders() {
	header := v.w.Header()
	header.Set("Content-Security-Policy", contentPolicy)
	header.Set("Cache-Control", "no-store")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cross-Origin-Opener-Policy", "same-origin")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	if !v.settings.IsLocal() {
		header.Set("Strict-Transport-Security", "max-age=31536000")
	}
}

// A note is a line about a page's answer.
type note struct {
	Level level
	Text  string
}

type level string

const (
	remark  level = "remark"
	warning level = "warning"
	problem level = "problem"
	success level = "success"
)

// maxNotes keeps thousands of faults from burying the page.
const maxNotes = 20

func (v *visit) note(level level, text string) {
	added := note{level, inZone(v.zone, sentence(text))}
	if len(v.notes) == maxNotes {
		added = note{problem, "There is more of this. The command verify lists every fault."}
	}
	if len(v.notes) <= maxNotes && !slices.Contains(v.notes, added) {
		v.notes = append(v.notes, added)
	}
}

// report notes what an answer lacks. Only an auditor may read a cause, which may name the store or others' records.
func (v *visit) report(err error) {
	var hidden error
	for _, part := range hint.Split(err) {
		known, isKnown := errors.AsType[*hint.Error](part)
		switch {
		case isKnown && (known.Err == nil || v.mayAudit()):
			v.note(problem, strings.TrimSpace(sentence(part.Error())+" "+known.Hint))
		case v.mayAudit():
			v.note(problem, part.Error())
		default:
			hidden = errors.Join(hidden, part)
		}
	}
	if hidden != nil {
		const summary = "some records are missing, cannot be read or do not verify, so this may be incomplete"
		v.note(problem, v.conn.FailQuietly(asked, summary, hidden).Error())
	}
}

// A view is what every template is given.
type view struct {
	Title string
	// Section is the first part of the path.
	Section string
	Notes   []note
	Zone    *time.Location
	Query   url.Values
	// User is empty unless the browser is signed in.
	User                 string
	MayAudit, MayOperate bool
	// IsReloadable says that the page may have times, and that asking for it again does nothing.
	IsReloadable bool
	Page         any
}

// With returns the view of a part of the page.
func (w view) With(part any) view {
	w.Page = part
	return w
}

// Link returns the page's query with some names and values changed. An empty value removes its name.
func (w view) Link(changes ...any) string { return link("", w.Query, changes...) }

func link(path string, query url.Values, changes ...any) string {
	changed := url.Values{}
	maps.Copy(changed, query)
	for pair := range slices.Chunk(changes, 2) {
		changed.Set(fmt.Sprint(pair[0]), fmt.Sprint(pair[1]))
	}
	maps.DeleteFunc(changed, func(_ string, values []string) bool { return values[0] == "" })
	return path + "?" + changed.Encode()
}

// draw runs a template. Whatever a terminal or a browser would not show as itself comes out as an escape.
func (v *visit) draw(name, title string, page any) (string, error) {
	w := view{Title: title, Notes: v.notes, Zone: v.zone, Query: v.r.URL.Query(), Page: page}
	w.Section, _, _ = strings.Cut(strings.TrimPrefix(v.r.URL.Path, "/"), "/")
	if v.conn != nil {
		w.IsReloadable = v.r.Method == http.MethodGet
		w.User, w.MayAudit, w.MayOperate = v.conn.User, v.mayAudit(), v.conn.Config().MayOperate(v.conn.Identity)
	}
	var html strings.Builder
	err := templates().ExecuteTemplate(&html, name, w)
	lines := strings.Split(html.String(), "\n")
	for i, line := range lines {
		lines[i] = safetext.Printable(line)
	}
	return strings.Join(lines, "\n"), err
}

func (v *visit) render(status int, name, title string, page any) error {
	html, err := v.draw(name, title, page)
	if err != nil {
		return err
	}
	return v.answer(status, "text/html; charset=utf-8", []byte(html))
}

// answer sends nothing but a refusal once the visit has been ended, since the answer may be cut or not allowed.
func (v *visit) answer(status int, contentType string, content []byte) error {
	if v.conn != nil && v.conn.Ended() && status < http.StatusBadRequest {
		return v.conn.Cause()
	}
	v.isAnswered = true
	v.w.Header().Set("Content-Type", contentType)
	v.w.Header().Set("Content-Length", strconv.Itoa(len(content)))
	v.w.WriteHeader(status)
	_, _ = v.w.Write(content)
	return nil
}

func (v *visit) redirect(path string) error {
	v.isAnswered = true
	v.w.Header().Set("Location", v.URL()+path)
	v.w.WriteHeader(http.StatusSeeOther)
	return nil
}

// fail answers with an error, if there is one.
func (v *visit) fail(err error) {
	if err == nil || v.isAnswered {
		return
	}
	v.w.Header().Del("Content-Disposition")
	refused, isRefusal := errors.AsType[refusal](err)
	why, isSignedOut := errors.AsType[signedOut](err)
	switch {
	case isSignedOut && v.r.Header.Get("Accept") != scriptAccept:
		next := v.r.URL.RequestURI()
		if from, ok := strings.CutPrefix(v.r.Referer(), v.URL()); ok && v.r.Method == http.MethodPost {
			next = from
		}
		_ = v.showSignIn(http.StatusUnauthorized, string(why), next)
		return
	case isSignedOut:
		refused = refusal{http.StatusUnauthorized, "You are not signed in. Reload the page."}
	case v.conn != nil && v.conn.Ended():
		refused = refusal{http.StatusServiceUnavailable, v.conn.Cause().Error()}
	case isRefusal:
	case v.conn != nil:
		refused.status = http.StatusServiceUnavailable
		v.report(err)
	default:
		if v.access.Limits.AllowAnonymousDenial() {
			v.access.Logger.Error("the console cannot check a session", zap.Error(err))
		}
		refused = refusal{http.StatusServiceUnavailable, "The gateway cannot reach its store. Try again shortly."}
	}
	if refused.text != "" {
		v.note(problem, refused.text)
	}
	if v.r.Header.Get("Accept") == scriptAccept {
		_ = v.answer(refused.status, "text/plain; charset=utf-8", []byte(v.problems()))
		return
	}
	_ = v.render(refused.status, "error", cmp.Or(errorTitles[refused.status], "That did not work"), nil)
}

// problems returns the page's problems as plain text.
func (v *visit) problems() string {
	var texts []string
	for _, n := range v.notes {
		if n.Level == problem {
			texts = append(texts, safetext.Printable(n.Text))
		}
	}
	return strings.Join(texts, " ")
}

// scriptAccept marks the requests of the pages' scripts, which show an error as a line of text.
const scriptAccept = "text/plain"

var errorTitles = map[int]string{http.StatusNotFound: "Not found", http.StatusForbidden: "Not allowed"}
