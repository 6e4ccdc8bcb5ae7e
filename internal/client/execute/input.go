package execute

import (
	"context"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/client/stdio"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/pace"
)

// errInput is for input that no command will get. One that expects it would go on with none, and empty a file.
func errInput(outcome string) *hint.Error {
	return &hint.Error{
		Problem: outcome + "there is input on stdin, and exec gives its command none",
		Hint:    "Send a file with `ssm-proxy cp`, or use ssh. If the input is not for the command, add </dev/null.",
	}
}

// untilInputIsKnown returns a context that ends once stdin has ended or holds data. Until then, as under ssh, a
// command's own input stays open. Otherwise one that reads it would succeed before a slow producer's first byte.
func untilInputIsKnown(ctx context.Context, tell func(...string)) context.Context {
	const poll, warnAfter = 50 * time.Millisecond, 30 * time.Second
	pending, known := context.WithCancel(ctx)
	go func() {
		defer known()
		for waited := time.Duration(0); stdio.InputMayCome() && pace.Sleep(ctx, poll) == nil; waited += poll {
			if waited == warnAfter {
				tell("stdin is an open pipe, so a command that reads its input waits for that to close; </dev/null avoids it")
			}
		}
	}()
	return pending
}
