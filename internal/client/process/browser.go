package process

import (
	"errors"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// placeholder stands for the address in $BROWSER.
const placeholder = "%s"

// HasBrowser reports whether OpenBrowser has a program to start.
func HasBrowser() bool { return findBrowser() != nil }

// OpenBrowser starts the browser, and does not wait for it. The browser gets none of our streams,
// which may be ssh's.
func OpenBrowser(address string) error {
	// The system's openers would just as well run a program or a file.
	parsed, err := url.Parse(address)
	if err != nil || parsed.Scheme != "https" && parsed.Scheme != "http" {
		return errors.New("the address is not a web page's")
	}
	words := findBrowser()
	if words == nil {
		return errors.New("there is no browser")
	}
	if !slices.ContainsFunc(words, func(word string) bool { return strings.Contains(word, placeholder) }) {
		words = append(words, placeholder)
	}
	command := exec.Command(words[0])
	for _, word := range words[1:] {
		command.Args = append(command.Args, strings.ReplaceAll(word, placeholder, address))
	}
	detach(command)
	if err := command.Start(); err != nil {
		return err
	}
	go func() { _ = command.Wait() }()
	return nil
}

// findBrowser returns the first command that exists, of those in $BROWSER and the system's own.
func findBrowser() []string {
	var commands [][]string
	for _, entry := range filepath.SplitList(os.Getenv("BROWSER")) {
		commands = append(commands, []string{entry}, strings.Fields(entry))
	}
	for _, words := range append(commands, systemBrowsers()...) {
		if len(words) == 0 {
			continue
		}
		if _, err := exec.LookPath(words[0]); err == nil {
			return words
		}
	}
	return nil
}

func systemBrowsers() [][]string {
	hasDisplay := os.Getenv("DISPLAY") != "" || os.Getenv("WAYLAND_DISPLAY") != ""
	switch {
	case !hasDisplay && os.Getenv("SSH_CONNECTION") != "":
		return nil // The user is not at this machine's screen.
	case runtime.GOOS == "darwin":
		return [][]string{{"open"}}
	case runtime.GOOS == "windows":
		return [][]string{{"rundll32", "url.dll,FileProtocolHandler"}}
	case hasDisplay:
		return [][]string{{"wslview"}, {"xdg-open"}, {"x-www-browser"}}
	}
	return [][]string{{"wslview"}}
}
