package transfer

import (
	"context"
	"strings"
	"sync"
)

const (
	// batchesAtOnce is how many commands one batcher runs at a time. Further requests share the next command.
	batchesAtOnce = 2
	// maxBatchBytes keeps a command line far below Linux's limit of 128 KiB for one argument.
	maxBatchBytes = 24 << 10
)

// A batcher runs one script for many files, because each command costs several round trips and a
// login shell. The script gets the arguments of every request, and prints one line for each request.
type batcher struct {
	script string
	slots  chan struct{}

	mu   sync.Mutex
	next *batch // takes requests until its command starts
}

type batch struct {
	arguments       []string
	requests, bytes int

	done  chan struct{} // closed once lines and err are set
	lines []string
	err   error
}

func newBatcher(script string) *batcher {
	return &batcher{script: script, slots: make(chan struct{}, batchesAtOnce)}
}

// ask returns the script's line for one request. All callers must pass the same context.
func (b *batcher) ask(ctx context.Context, files fileSystem, arguments ...string) (string, error) {
	b.mu.Lock()
	first := b.next == nil || b.next.bytes > maxBatchBytes
	if first {
		b.next = &batch{done: make(chan struct{})}
	}
	joined, index := b.next, b.next.requests
	joined.requests++
	joined.arguments = append(joined.arguments, arguments...)
	joined.bytes += len(strings.Join(arguments, `' '`))
	b.mu.Unlock()

	if first {
		b.run(ctx, files, joined)
	}
	<-joined.done
	if joined.err != nil {
		return "", joined.err
	}
	return joined.lines[index], nil
}

func (b *batcher) run(ctx context.Context, files fileSystem, due *batch) {
	defer close(due.done)
	b.slots <- struct{}{}
	defer func() { <-b.slots }()
	b.mu.Lock()
	if b.next == due {
		b.next = nil
	}
	b.mu.Unlock()

	output, err := files.run(ctx, b.script, due.arguments...)
	due.lines, due.err = strings.Split(output, "\n"), err
	if err == nil && len(due.lines) != due.requests+1 {
		due.err = errNoCommands
	}
}
