package main

import (
	"bytes"
	"fmt"
	"time"
)

// watchInterval is how often the file is read. Polling, unlike the kernel's notices, follows the
// links that Kubernetes swaps, and works on network file systems.
const watchInterval = 2 * time.Second

// A watcher tells when the configuration has changed. It belongs to one goroutine.
type watcher struct {
	read func() ([]byte, error)

	loaded reading // as last given to the gateway, whether that took it or not
	seen   reading // at the last look
}

// A reading is the content, or why there is none.
type reading struct {
	content []byte
	err     error
}

func (r reading) equal(other reading) bool {
	return bytes.Equal(r.content, other.content) && fmt.Sprint(r.err) == fmt.Sprint(other.err)
}

// load reads the content to be used.
func (w *watcher) load() ([]byte, error) {
	content, err := w.read()
	w.loaded = reading{content, err}
	w.seen = w.loaded
	return content, err
}

// changed returns new content once it is the same at two looks in a row. Half of a file that is
// being written may be valid, and would cut off everyone in the other half. A file that can
// no longer be read is a change too, so that the reload fails aloud.
func (w *watcher) changed() (content []byte, ok bool) {
	content, err := w.read()
	now := reading{content, err}
	isSettled := now.equal(w.seen)
	w.seen = now
	if !isSettled || now.equal(w.loaded) {
		return nil, false
	}
	w.loaded = now
	return content, true
}
