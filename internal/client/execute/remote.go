package execute

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/client/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/client/each"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/login"
	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
)

const (
	// signalGrace is how long an interrupted command has to take its signal before its session ends.
	signalGrace = time.Second
	// removalTimeout bounds the removal of a script that may not have removed itself.
	removalTimeout = 10 * time.Second
)

// do runs one job, and leaves no session open.
func (r *run) do(ctx context.Context, task *each.Task, output hostOutput) error {
	var tunnel *login.Tunnel
	var env *cli.Env
	err := task.Reach(ctx, func(way each.Way) (err error) {
		env = way.Env
		tunnel, err = env.Access().Tunnel(ctx, way.Login)
		return err
	})
	if err != nil {
		return err
	}
	defer tunnel.Abort()
	loggedIn, err := tunnel.LogIn(ctx)
	if err != nil {
		return env.SuggestUser(ctx, task.To, task.User, err)
	}
	client := loggedIn.Serve()
	// Closing is what frees a wait on a machine that has stopped answering.
	defer context.AfterFunc(ctx, func() { time.AfterFunc(signalGrace, func() { _ = client.Close() }) })()

	command := r.command
	if r.script != nil {
		var dir string
		dir, command, err = r.script.upload(client)
		defer func() {
			if dir != "" && task.Outcome != each.Succeeded {
				defer time.AfterFunc(removalTimeout, tunnel.Abort).Stop()
				removeScript(client, dir)
			}
		}()
	}
	if err == nil && r.input.isUnread() {
		err = errInput("")
	}
	if err != nil {
		return err
	}
	return r.execute(ctx, client, command, task, output)
}

// execute runs a command with no terminal, and records how it ended.
func (r *run) execute(
	ctx context.Context, client *ssh.Client, command string, task *each.Task, output hostOutput,
) error {
	res := &task.Result
	stdout, stderr, err := output.streams(res)
	if err != nil {
		return err
	}
	channel, requests, err := client.OpenChannel("session", nil)
	if err != nil {
		return fmt.Errorf("sshd opened no session: %w", err)
	}
	ended := make(chan error, 1)
	var exit exitReport
	go func() { ended <- exit.await(client, requests) }()
	if err := task.MayBegin(ctx); err != nil {
		_ = channel.Close()
		return err
	}

	res.Outcome = each.Unknown
	accepted, err := channel.SendRequest("exec", true, ssh.Marshal(struct{ Command string }{command}))
	if err != nil {
		return fmt.Errorf("sshd did not answer the command: %w", err)
	}
	if !accepted {
		res.Outcome = each.NotRun
		return &hint.Error{Problem: "sshd refused to run the command", Hint: "Check its configuration and its log."}
	}
	// A failure here stops the command, which must neither see a false end of its input nor wait for us to read.
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go r.input.feed(ctx, channel, stop)
	// With no terminal to hang up, the end of the session alone would leave the command running.
	withholdSignal := context.AfterFunc(ctx, func() {
		_, _ = channel.SendRequest("signal", false, ssh.Marshal(struct{ Signal ssh.Signal }{ssh.SIGTERM}))
		time.AfterFunc(signalGrace, func() { _ = client.Close() })
	})

	var copying sync.WaitGroup
	var stdoutErr, stderrErr error
	deliver := func(to io.Writer, from io.Reader) error {
		_, err := io.Copy(to, from)
		if err != nil {
			stop(err)
		}
		return err
	}
	copying.Go(func() { stdoutErr = deliver(stdout, channel) })
	copying.Go(func() { stderrErr = deliver(stderr, channel.Stderr()) })
	copying.Wait()
	lost := <-ended
	signalled := !withholdSignal()

	res.ExitCode = exit.code
	res.Signal = exit.signal
	switch {
	case signalled:
		return context.Cause(ctx) // A command may well exit with 0 when it is told to stop.
	case lost != nil:
		return fmt.Errorf("the connection was lost, so the output may be incomplete: %w", lost)
	case stdoutErr != nil, stderrErr != nil:
		return cmp.Or(stdoutErr, stderrErr)
	case exit.code == nil && exit.signal == "":
		return &hint.Error{Problem: "sshd sent no exit status", Hint: each.HintCheck}
	case exit.signal == "" && *exit.code == 0:
		res.Outcome = each.Succeeded
	default:
		res.Outcome = each.Failed
	}
	return nil
}

// exitReport is what sshd says of a command's end.
type exitReport struct {
	code   *int
	signal string
}

// await returns once the channel is over, with an error unless it was sshd that closed it.
func (e *exitReport) await(client *ssh.Client, requests <-chan *ssh.Request) error {
	for request := range requests {
		e.note(request)
		_ = request.Reply(false, nil) // A keep-alive takes any answer, and the rest want none.
	}
	// sshd may send the status ahead of the last output, and the library ends a channel in the
	// same way when the connection dies. So only an answer now shows that the output is whole.
	if _, _, err := client.SendRequest("keepalive@openssh.com", true, nil); err != nil {
		_ = client.Close()
		return cmp.Or(client.Wait(), err)
	}
	return nil
}

func (e *exitReport) note(request *ssh.Request) {
	switch request.Type {
	case "exit-status":
		var status struct{ Code uint32 }
		if ssh.Unmarshal(request.Payload, &status) == nil {
			e.code = new(int(status.Code))
		}
	case "exit-signal":
		var killed struct {
			Signal string
			Rest   []byte `ssh:"rest"`
		}
		if ssh.Unmarshal(request.Payload, &killed) == nil {
			e.signal = safetext.Printable(killed.Signal)
		}
	}
}
