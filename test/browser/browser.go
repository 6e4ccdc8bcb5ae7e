// Package browser drives headless Chromium for tests. Its methods wait for the page, and fail the test themselves.
package browser

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/ssm-proxy/ssm-proxy/test/sandbox/tools"
)

// patience bounds each wait. Only a failing test spends it.
const patience = time.Minute

// loopbackOnly holds for addresses as well as for names.
const loopbackOnly = "MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1, EXCLUDE ::1"

// unwanted features start processes for a toolbar that nobody sees, or for each page. They double the CPU time.
const unwanted = "Translate,OptimizationHints,AutofillServerCommunication,MediaRouter," +
	"BackForwardCache,RenderDocument,ProactivelySwapBrowsingInstance,SpareRendererForSitePerProcess," +
	"InitialWebUI,PreloadTopChromeWebUI,WebUIReloadButton,WebUIOmniboxPopup,WebUIOmniboxAimPopup,WebUIOmniboxFullPopup"

// Browser is one Chromium. Parallel tests may share it, each with its own pages.
type Browser struct {
	ctx context.Context
	// clipboard is held while a page uses it, since all pages share one.
	clipboard sync.Mutex
}

// Start runs Chromium until the test ends. It reaches only localhost, 127.0.0.1 and ::1, and accepts any certificate.
func Start(t testing.TB) *Browser {
	t.Helper()
	program := tools.Need(t, "chromium")
	b, err := launch(t, program, os.Geteuid() != 0)
	// Containers and some distributions forbid user namespaces.
	if err != nil && strings.Contains(err.Error(), "No usable sandbox") {
		t.Log("Chromium's sandbox cannot work on this system, so it runs without")
		b, err = launch(t, program, false)
	}
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func launch(t testing.TB, program string, sandbox bool) (*Browser, error) {
	home := t.TempDir()
	var output bytes.Buffer
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(program),
		chromedp.UserDataDir(home+"/profile"),
		chromedp.Env("HOME="+home, "XDG_CONFIG_HOME="+home, "XDG_CACHE_HOME="+home, "XDG_DATA_HOME="+home,
			"DBUS_SESSION_BUS_ADDRESS=disabled:", "DBUS_SYSTEM_BUS_ADDRESS=disabled:"),
		chromedp.DisableGPU,
		chromedp.IgnoreCertErrors,
		chromedp.Flag("no-sandbox", !sandbox),
		chromedp.Flag("disable-setuid-sandbox", true),
		chromedp.Flag("disable-features", unwanted),
		chromedp.Flag("kiosk", true),
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", loopbackOnly),
		// Every process of Chromium's inherits this output, so waiting for its end waits for them all.
		chromedp.ModifyCmdFunc(func(command *exec.Cmd) {
			command.Stdout, command.Stderr, command.WaitDelay = &output, &output, patience
		}),
	)
	allocator, kill := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, cancel := chromedp.NewContext(allocator)
	if err := open(ctx, kill); err != nil {
		cancel()
		kill()
		return nil, fmt.Errorf("starting Chromium: %w\n%s", err, &output)
	}
	t.Cleanup(func() {
		defer kill()
		bounded, stop := context.WithTimeout(ctx, patience)
		defer stop()
		if err := chromedp.Cancel(bounded); err != nil {
			t.Errorf("closing Chromium: %v", err)
		}
	})
	return &Browser{ctx: ctx}, nil
}

// open starts the context's browser or tab. A deadline on the context would bound its whole life.
func open(ctx context.Context, giveUp func()) error {
	defer time.AfterFunc(patience, giveUp).Stop()
	return chromedp.Do(ctx)
}
