package tunnels

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ssm-proxy/ssm-proxy/internal/client/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/client/forwarding"
	"github.com/ssm-proxy/ssm-proxy/internal/client/report"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/pace"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
)

// An action is what one process asks of another, in one line of JSON on its socket. The reply is another.
type action string

const (
	list   action = "list"
	status action = "status"
	check  action = "check"
	down   action = "down"
	// settle is status, once the connections of a command that has exited are over.
	settle action = "settle"
	// claim is list, if the process's file has been moved to the one that is named.
	claim action = "claim"
)

type request struct {
	Action action `json:"action"`
	// Names are the tunnels to act on, or empty for all. One that the process lacks is passed over.
	Names       []string `json:"names"`
	WithExports bool     `json:"with_exports"`
	// Since is each tunnel's count of connections when the command began.
	Since map[string]int64 `json:"since"`
	File  string           `json:"file"`
}

type reply struct {
	Definitions map[string]string    `json:"definitions"` // of the tunnels that were acted on, by name
	Ports       map[int]string       `json:"ports"`
	Tunnels     []forwarding.Status  `json:"tunnels"`
	Exports     []forwarding.Exports `json:"exports"`
	Problem     string               `json:"problem"`
	Hint        string               `json:"hint"`
}

const (
	maxMessageSize = 4 << 20
	// messageTimeout is for a message that is ready to be sent.
	messageTimeout = 10 * time.Second
)

// control answers other processes on a socket that only the user can open.
type control struct {
	up       *Up
	listener net.Listener
	handlers sync.WaitGroup
	cancel   context.CancelFunc
	forget   func()
	tookDown atomic.Bool
	folder   fs.FileInfo // the file's
}

func listen(ctx context.Context, up *Up) (*control, error) {
	dir := serversDir()
	host, _ := os.Hostname()
	own := server{File: up.file, Host: host, PID: os.Getpid(), IsForCommand: up.isForCommand, name: rand.Text()}
	c := &control{up: up}
	c.folder, _ = os.Stat(filepath.Dir(up.file)) // Without it, a move is not followed.
	unlock, err := dir.TryLock(own.name)
	if err == nil {
		c.listener, own.Address, err = listenPrivately(dir)
	}
	c.forget = func() {
		own.remove()
		unlock()
	}
	if err == nil {
		if err = statedir.Save(dir, own.name+recordEnding, own); err != nil {
			_ = c.listener.Close()
		}
	}
	if err != nil {
		c.forget()
		return nil, &hint.Error{
			Problem: fmt.Sprintf("cannot make the socket for status and down: %v", err),
			Hint:    "Set SSM_PROXY_STATE_DIR to a folder that you can write.",
		}
	}
	ctx, c.cancel = context.WithCancel(ctx)
	c.handlers.Go(func() {
		for ctx.Err() == nil {
			if conn, err := c.listener.Accept(); err == nil {
				c.handlers.Go(func() { c.serve(ctx, conn) })
			} else {
				_ = pace.Sleep(ctx, time.Second/10) // It has most likely run out of descriptors.
			}
		}
	})
	return c, nil
}

func (c *control) isFile(path string) bool {
	folder, _ := os.Stat(filepath.Dir(path))
	return os.SameFile(folder, c.folder) && filepath.Base(path) == filepath.Base(c.up.file)
}

func (c *control) close() {
	c.cancel()
	_ = c.listener.Close()
	c.handlers.Wait()
	c.forget()
}

func (c *control) serve(ctx context.Context, conn net.Conn) {
	defer func() { _ = conn.Close() }()
	var asked request
	_ = conn.SetReadDeadline(time.Now().Add(messageTimeout))
	if json.NewDecoder(io.LimitReader(conn, maxMessageSize)).Decode(&asked) != nil {
		return
	}
	answer, err := c.perform(ctx, asked)
	if err != nil {
		explained := report.Explain(err)
		answer.Problem, answer.Hint = explained.Problem, explained.Hint
	}
	_ = conn.SetDeadline(time.Now().Add(messageTimeout))
	if json.NewEncoder(conn).Encode(answer) == nil {
		_, _ = conn.Read(make([]byte, 1)) // On Windows, closing first can drop the answer.
	}
}

func (c *control) perform(ctx context.Context, asked request) (answer reply, err error) {
	chosen := slices.DeleteFunc(slices.Clone(c.up.Forwards), func(f *forwarding.Forward) bool {
		return f.IsStopped() || len(asked.Names) > 0 && !slices.Contains(asked.Names, f.Name)
	})
	if asked.Action == claim && !c.isFile(asked.File) {
		return answer, nil
	}
	answer.Definitions, answer.Ports = map[string]string{}, map[int]string{}
	for _, f := range chosen {
		answer.Definitions[f.Name] = c.up.definitions[f.Name]
		answer.Ports[f.Spec.LocalPort] = f.Name
	}
	forEach := func(do func(n int, f *forwarding.Forward) error) error {
		var all errgroup.Group
		for n, f := range chosen {
			all.Go(func() error { return do(n, f) })
		}
		return all.Wait()
	}
	switch asked.Action {
	case list, claim:
		return answer, nil
	case down:
		c.tookDown.CompareAndSwap(false, len(chosen) > 0)
		err = forEach(func(_ int, f *forwarding.Forward) error { return f.Stop() })
		return answer, cmp.Or(err, cli.SessionsLeftOpen())
	case check:
		if len(chosen) != len(asked.Names) {
			return answer, &hint.Error{Problem: "a tunnel has just been taken down", Hint: "Run the command again."}
		}
		err = forEach(func(_ int, f *forwarding.Forward) error { return f.Check(ctx) })
		if err == nil && asked.WithExports {
			answer.Exports, err = (&forwarding.Group{Forwards: chosen}).Exports(ctx)
		} else {
			rest(chosen)
		}
	case settle:
		err = forEach(func(_ int, f *forwarding.Forward) error { return f.Settle(ctx, asked.Since[f.Name]) })
	case status:
	default:
		return answer, &hint.Error{Problem: "an older ssm-proxy serves the tunnels", Hint: "Run `ssm-proxy down` first."}
	}
	answer.Tunnels = make([]forwarding.Status, len(chosen))
	_ = forEach(func(n int, f *forwarding.Forward) error {
		answer.Tunnels[n] = f.Status(ctx)
		return nil
	})
	return answer, err
}
