package browser

import (
	"fmt"
	"image/png"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/ssm-proxy/ssm-proxy/test/sandbox/process"
)

func TestMain(m *testing.M) {
	process.Supervise()
	goleak.VerifyTestMain(m)
}

const form = `<!doctype html>
<a href="/sign-in">Sign in</a>
<details><summary>More</summary>the small print</details>
<form action="/echo"><input name="q" value="old" onpaste="window.pasted = event.isTrusted"
	onkeydown="return event.key !== '#'"></form>`

func site(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	body := form
	switch r.URL.Path {
	case "/sign-in":
		http.SetCookie(w, &http.Cookie{Name: "user", Value: "ada"})
		body = "<p>Welcome</p>"
	case "/echo":
		body = "<p>Got " + r.FormValue("q") + "</p>"
	case "/faults":
		w.Header().Set("Content-Security-Policy", "script-src 'unsafe-inline'")
		body = `<script>alert("hello"); try { eval("1") } catch {}; Promise.reject("no"); throw new Error("oh")</script>`
	}
	_, _ = io.WriteString(w, body)
}

func same[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

// excused collects a page's complaints instead of failing.
type excused struct {
	testing.TB
	complaints *strings.Builder
}

func (e excused) Errorf(format string, values ...any) { fmt.Fprintf(e.complaints, format, values...) }

func TestBrowser(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(site))
	t.Cleanup(server.Close)
	t.Cleanup(func() { process.Each(func(p process.Process) { t.Errorf("%s is left", p.Read("comm")) }) })
	b := Start(t)

	t.Run("input", func(t *testing.T) {
		p := b.NewPage(t)
		p.Go(server.URL)
		p.ClickText("More")
		p.Await("the small print")
		p.Click("summary")
		p.AwaitGone("the small print")
		p.Fill("input", "gone")
		p.Press("\x01\b")
		p.Paste("é pasted")
		same(t, Eval[bool](p, "pasted"), true)
		p.Press(" Ty#ped\r")
		p.Await("Got")
		p.Reload()
		same(t, p.Text("p"), "Got é pasted Typed")
		same(t, p.URL(), server.URL+"/echo?q=%C3%A9+pasted+Typed")
	})

	t.Run("cookies", func(t *testing.T) {
		p := b.NewPage(t)
		p.Go(server.URL)
		p.ClickText("Sign in")
		p.Await("Welcome")
		for other, want := range map[*Page]string{p.NewTab(): "user=ada", b.NewPage(t): ""} {
			other.Go(server.URL)
			same(t, Eval[string](other, "document.cookie"), want)
		}
	})

	t.Run("looks", func(t *testing.T) {
		p := b.NewPage(t)
		p.Resize(200, 100)
		p.Dark(true)
		p.Zone("Asia/Tokyo")
		p.Go(server.URL + "/echo")
		same(t, Eval[bool](p, `matchMedia("(prefers-color-scheme: dark)").matches`), true)
		same(t, Eval[int](p, "new Date(0).getHours()"), 9)
		path := t.TempDir() + "/page.png"
		p.Screenshot(path)
		file, err := os.Open(path)
		p.must("opening the screenshot", err)
		defer func() { _ = file.Close() }()
		picture, err := png.Decode(file)
		p.must("decoding the screenshot", err)
		same(t, picture.Bounds().Size().String(), "(200,100)")
		for i := range 200 * 100 {
			if picture.At(i%200, i/200) != picture.At(0, 0) {
				return
			}
		}
		t.Error("no text was drawn")
	})

	t.Run("other names", func(t *testing.T) {
		p := b.NewPage(t)
		p.Go(server.URL)
		// Left to itself, Chromium takes both for loopback.
		for host, want := range map[string]bool{"localhost": true, "other.localhost": false} {
			address := literal(strings.Replace(server.URL, "127.0.0.1", host, 1))
			same(t, Eval[bool](p, `fetch(`+address+`, {mode: "no-cors"}).then(() => true, () => false)`), want)
		}
	})

	t.Run("faults", func(t *testing.T) {
		var complaints strings.Builder
		t.Cleanup(func() {
			for _, want := range []string{"alert dialog: hello", "refused eval", `(in promise) "no"`, "Error: oh"} {
				if !strings.Contains(complaints.String(), want) {
					t.Errorf("no %q in %q", want, &complaints)
				}
			}
		})
		b.NewPage(excused{t, &complaints}).Go(server.URL + "/faults")
	})
}
