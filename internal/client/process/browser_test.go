//go:build unix

package process

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestTheAddressReachesTheBrowserAsOneWord(t *testing.T) {
	const address = "http://127.0.0.1/page?a=1&b=$(echo)%20;c"
	t.Chdir(t.TempDir())
	script := filepath.Join(t.TempDir(), "browser")
	if err := os.WriteFile(script, []byte(`printf '[%s]' "$@" >opened`), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := syscall.Mkfifo("opened", 0o600); err != nil {
		t.Fatal(err)
	}
	for setting, want := range map[string]string{
		"sh " + script:                       "[" + address + "]",
		"no-such-browser::sh " + script:      "[" + address + "]",
		"sh " + script + " --url=%s --quiet": "[--url=" + address + "][--quiet]",
	} {
		t.Setenv("BROWSER", setting)
		if err := OpenBrowser(address); err != nil {
			t.Fatal(err)
		}
		if got, err := os.ReadFile("opened"); string(got) != want {
			t.Errorf("with %q got %q, %v", setting, got, err)
		}
	}
}

func TestOnlyWebPagesAreOpened(t *testing.T) {
	t.Setenv("BROWSER", "true")
	for _, address := range []string{"", "--help", "file:///notes.txt", "notes.txt"} {
		if OpenBrowser(address) == nil {
			t.Errorf("%q was opened", address)
		}
	}
}
