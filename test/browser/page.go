package browser

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

// Page is one tab, at first 1280 by 800, light and in UTC. When the test ends, it fails it for any uncaught exception,
// Content-Security-Policy violation or JavaScript dialog.
type Page struct {
	t       testing.TB
	browser *Browser
	ctx     context.Context
	dialogs sync.WaitGroup

	mu     sync.Mutex
	faults []string
	closed bool
}

// NewPage opens a tab with a cookie jar of its own.
func (b *Browser) NewPage(t testing.TB) *Page {
	t.Helper()
	return b.newPage(b.ctx, t, chromedp.WithNewBrowserContext())
}

// NewTab opens a tab that shares this one's cookies.
func (p *Page) NewTab() *Page {
	p.t.Helper()
	return p.browser.newPage(p.ctx, p.t)
}

// Chromium does not log a violation whose exception the page catches, such as a refused eval.
const watchPolicy = `addEventListener("securitypolicyviolation", (event) => reportViolation(
	event.violatedDirective + " refused " + event.blockedURI + " at " + event.sourceFile + ":" + event.lineNumber), true)`

func (b *Browser) newPage(parent context.Context, t testing.TB, options ...chromedp.ContextOption) *Page {
	t.Helper()
	p := &Page{t: t, browser: b}
	ctx, cancel := chromedp.NewContext(parent, append(options, chromedp.WithListener(p.watch))...)
	p.ctx = ctx
	t.Cleanup(func() { p.close(cancel) })
	p.must("opening a tab", open(ctx, cancel))
	call(p, runtime.AddBinding, runtime.AddBindingParams{Name: "reportViolation"})
	call(p, page.AddScriptToEvaluateOnNewDocument, page.AddScriptToEvaluateOnNewDocumentParams{Source: watchPolicy})
	call(p, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: true})
	p.Resize(1280, 800)
	p.Dark(false)
	p.Zone("UTC")
	return p
}

// watch runs in the loop that reads from the browser, so it must not wait for an answer.
func (p *Page) watch(event any) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return
	}
	switch event := event.(type) {
	case *runtime.EventExceptionThrown:
		text := event.ExceptionDetails.Text
		if thrown := event.ExceptionDetails.Exception; thrown != nil {
			text += " " + thrown.Description + string(thrown.Value)
		}
		p.faults = append(p.faults, "exception: "+text)
	case *runtime.EventBindingCalled:
		p.faults = append(p.faults, "Content-Security-Policy violation: "+event.Payload)
	case *log.EventEntryAdded:
		if strings.Contains(event.Entry.Text, "Content Security Policy") {
			p.faults = append(p.faults, "Content-Security-Policy violation: "+event.Entry.Text)
		}
	case *page.EventJavascriptDialogOpening:
		p.faults = append(p.faults, fmt.Sprintf("%s dialog: %s", event.Type, event.Message))
		// The page stands still until it is answered. The test fails either way.
		p.dialogs.Go(func() {
			_, _ = chromedp.Call(p.ctx, page.HandleJavaScriptDialog, page.HandleJavaScriptDialogParams{Accept: true})
		})
	}
}

func (p *Page) close(cancel func()) {
	// This lets events that are on their way arrive. It fails in a page that is leaving.
	_, _ = evaluate[bool](p, `new Promise((done) => setTimeout(done, 0, true))`)
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	cancel()
	p.dialogs.Wait()
	for _, fault := range slices.Compact(p.faults) {
		p.t.Errorf("in the browser: %s", fault)
	}
}

func (p *Page) must(what string, err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatalf("%s: %v", what, err)
	}
}

func run[T any](p *Page, action chromedp.Action[T]) (T, error) {
	ctx, cancel := context.WithTimeout(p.ctx, patience)
	defer cancel()
	return chromedp.Run(ctx, action)
}

func (p *Page) do(what string, action chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	_, err := run(p, action)
	p.must(what, err)
}

func call[P, R any](p *Page, command cdp.Command[P, R], parameters P) {
	p.t.Helper()
	p.do(command.Method, chromedp.Func(func(ctx context.Context, _ *chromedp.Target) error {
		_, err := chromedp.Call(ctx, command, parameters)
		return err
	}))
}

func evaluate[T any](p *Page, expression string, options ...chromedp.EvaluateOption) (T, error) {
	return run(p, chromedp.Evaluate[T](expression, append(options, chromedp.EvalAwaitPromise)...))
}

// Eval returns the value of a JavaScript expression, or of the promise that it gives. For no value, T is any.
func Eval[T any](p *Page, expression string) T {
	p.t.Helper()
	value, err := evaluate[T](p, expression)
	p.must(expression, err)
	return value
}

// helpers are in scope for what poll evaluates.
const helpers = `
const visible = (css) => [...document.querySelectorAll(css)].filter(
	(e) => e.checkVisibility({ visibilityProperty: true }) && e.getClientRects().length > 0);
const usable = (css) => visible(css).filter((e) => !e.matches(":disabled"));
const text = (e) => (e?.innerText ?? e?.textContent)?.replaceAll("\u00a0", " "); // SVG has no innerText.
const middle = (e) => {
	if (!e) return null;
	e.scrollIntoView({ block: "nearest", inline: "nearest", behavior: "instant" });
	const box = e.getClientRects()[0], x = box.x + box.width / 2, y = box.y + box.height / 2;
	return e.contains(document.elementFromPoint(x, y)) ? { x, y } : null;
};`

// literal returns text as a JavaScript string.
func literal(text string) string {
	quoted, _ := json.Marshal(text) // A string always has an encoding.
	return string(quoted)
}

// poll runs a function's body until it returns a value. An error may only mean that the next page is loading.
func poll[T any](p *Page, what, body string) T {
	p.t.Helper()
	expression := `(() => { if (document.readyState !== "complete") return null;` + helpers + body + `})()`
	deadline := time.Now().Add(patience)
	for pause := 20 * time.Millisecond; ; pause = min(pause*3/2, 200*time.Millisecond) {
		value, err := evaluate[*T](p, expression)
		if err == nil && value != nil {
			return *value
		}
		if time.Now().After(deadline) || p.ctx.Err() != nil {
			shown, _ := evaluate[string](p, `location.href + "\n" + document.body.innerText`) // The test fails anyway.
			p.t.Fatalf("gave up waiting for %s (last error: %v) at %s", what, err, shown)
		}
		time.Sleep(pause)
	}
}

// Go opens an address, and waits until it has loaded.
func (p *Page) Go(url string) {
	p.t.Helper()
	p.do("opening "+url, chromedp.Navigate(url))
}

// Reload loads the page again.
func (p *Page) Reload() {
	p.t.Helper()
	p.do("reloading", chromedp.Reload())
}

// URL returns the page's address. After a click that leads elsewhere, first Await something there.
func (p *Page) URL() string {
	p.t.Helper()
	return poll[string](p, "the page to load", `return location.href`)
}

// Click clicks the first visible and enabled match, once nothing covers it.
func (p *Page) Click(css string) {
	p.t.Helper()
	p.click(css, `usable(`+literal(css)+`)[0]`)
}

// ClickText clicks the first link, button or summary with just this visible text, or else the first that contains it.
func (p *Page) ClickText(text string) {
	p.t.Helper()
	p.click(literal(text), `((all, want) =>
		all.find((e) => text(e).trim() === want) ?? all.find((e) => text(e).includes(want))
	)(usable("a, button, summary"), `+literal(text)+`)`)
}

func (p *Page) click(what, element string) {
	p.t.Helper()
	at := poll[map[string]float64](p, what+" to be clickable", `return middle(`+element+`)`)
	p.do("clicking "+what, chromedp.MouseClickXY(at["x"], at["y"]))
}

// Fill focuses a field, and replaces what it holds. For a select, the text is the option's value.
func (p *Page) Fill(css, text string) {
	p.t.Helper()
	poll[bool](p, css+" to take "+literal(text), `
		const field = usable(`+literal(css)+`)[0], value = `+literal(text)+`;
		if (!field || field.readOnly) return null;
		field.focus();
		field.value = value;
		if (field.selectedIndex === -1) return null;
		for (const type of ["input", "change"]) field.dispatchEvent(new Event(type, { bubbles: true }));
		return true`)
}

// Press types into the focused element. "\r" is Enter, "\x1b" is Escape, and "\x03" is Ctrl+C.
// chromedp's package kb names the other keys.
func (p *Page) Press(keys string) {
	p.t.Helper()
	for _, key := range keys {
		control := key >= 1 && key <= 26 && !strings.ContainsRune("\b\t\n\r", key)
		if control {
			key += 'a' - 1
		}
		events := kb.Encode(key)
		down, up := *events[0], *events[len(events)-1]
		if control {
			down.Modifiers, up.Modifiers = int64(kb.ModifierCtrl), int64(kb.ModifierCtrl)
		} else if len(events) == 3 {
			// Sent as an event of its own, the character would be typed even if the page had cancelled the key.
			down.Text = events[1].Text
		}
		call(p, input.DispatchKeyEvent, down)
		call(p, input.DispatchKeyEvent, up)
	}
}

// Paste puts the text on the browser's clipboard, and has the browser paste it into the focused element.
func (p *Page) Paste(text string) {
	p.t.Helper()
	p.browser.clipboard.Lock()
	defer p.browser.clipboard.Unlock()
	_, err := evaluate[any](p, `addEventListener("copy", (event) => {
		event.stopImmediatePropagation();
		event.preventDefault();
		event.clipboardData.setData("text/plain", `+literal(text)+`);
	}, { capture: true, once: true });
	if (!document.execCommand("copy")) throw new Error("the browser refused")`,
		func(parameters *runtime.EvaluateParams) { parameters.UserGesture = new(true) })
	p.must("copying", err)
	call(p, input.DispatchKeyEvent,
		input.DispatchKeyEventParams{Type: "rawKeyDown", Key: "Paste", Commands: []string{"paste"}})
	call(p, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: "keyUp", Key: "Paste"})
}

// Text returns the visible text of the first visible match.
func (p *Page) Text(css string) string {
	p.t.Helper()
	return poll[string](p, css, `return text(visible(`+literal(css)+`)[0])`)
}

// Await waits until the page's visible text has this in it.
func (p *Page) Await(text string) {
	p.t.Helper()
	poll[bool](p, literal(text), `return text(document.body).includes(`+literal(text)+`) || null`)
}

// AwaitGone waits until the page's visible text lacks this.
func (p *Page) AwaitGone(text string) {
	p.t.Helper()
	poll[bool](p, literal(text)+" to go", `return !text(document.body).includes(`+literal(text)+`) || null`)
}

// Resize sets the size of the viewport, in CSS pixels.
func (p *Page) Resize(width, height int) {
	p.t.Helper()
	p.do("resizing", chromedp.EmulateViewport(int64(width), int64(height)))
}

// Dark sets whether the user prefers a dark colour scheme.
func (p *Page) Dark(dark bool) {
	p.t.Helper()
	scheme := &emulation.MediaFeature{Name: "prefers-color-scheme", Value: "light"}
	if dark {
		scheme.Value = "dark"
	}
	// An animation would be drawn without a GPU.
	features := []*emulation.MediaFeature{scheme, {Name: "prefers-reduced-motion", Value: "reduce"}}
	call(p, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features})
}

// Zone sets the time zone, by a name such as Asia/Tokyo.
func (p *Page) Zone(name string) {
	p.t.Helper()
	call(p, emulation.SetTimezoneOverride, emulation.SetTimezoneOverrideParams{TimezoneID: name})
}

// Screenshot writes the viewport to a PNG file.
func (p *Page) Screenshot(path string) {
	p.t.Helper()
	picture, err := run(p, chromedp.CaptureScreenshot())
	p.must("taking a screenshot", err)
	p.must("saving a screenshot", os.WriteFile(path, picture, 0o644))
}
