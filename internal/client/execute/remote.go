package execute

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/client/stdio"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/login"
	"github.com/ssm-proxy/ssm-proxy/internal/pace"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/internal/transport"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/endpoint"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/ssm"
)

// signalGrace is how long an interrupted command has to take its signal before its session ends.
const signalGrace = time.Second

// do runs one job, and leaves no session open.
func (r *run) do(ctx context.Context, job *job, output hostOutput) (res result) {
	began := time.Now()
	defer func() { res.took = time.Since(began) }()

	res.outcome = notRun
	var tunnel *login.Tunnel
	var err error
	res.to, err = job.env.Try(ctx, job.candidates, func(to target.Target) (err error) {
		res.user, err = job.userOn(ctx, to)
		if err != nil {
			return err
		}
		tunnel, err = r.dial(ctx, job, to, res.user)
		return err
	})
	res.label = job.labels.of(res.to)

	var client *login.Client
	if err == nil {
		defer tunnel.Abort()
		client, err = tunnel.LogIn(ctx)
		err = job.env.SuggestUser(ctx, res.to, res.user, err)
	}
	if err == nil && stdio.InputWaiting() {
		err = errInput("")
	}
	if err == nil {
		stdout, stderr := output.streams(res.label)
		err = r.command(ctx, client.Serve(), stdout, stderr, &res)
	}
	if err != nil && ctx.Err() != nil {
		err = whyStopped(ctx)
	}
	res.err = err
	return res
}

func (j *job) userOn(ctx context.Context, to target.Target) (string, error) {
	switch {
	case ctx.Err() != nil:
		return j.user, context.Cause(ctx)
	case j.user != "":
		return j.user, nil
	}
	return j.env.DefaultUser(ctx, to)
}

const (
	// maxStartRate is in sessions a second. It is above AWS's default quota, which an account can have raised.
	maxStartRate = 10
	// throttlingTimeout is about as long as any other call is retried.
	throttlingTimeout = 2 * time.Minute
)

// dial waits for a start slot before the key is pushed, since a pushed key expires.
func (r *run) dial(ctx context.Context, job *job, to target.Target, user string) (*login.Tunnel, error) {
	env := job.env
	request, err := env.OwnLogin(to, job.port, user)
	if err != nil {
		return nil, err
	}
	pacer := r.pacers.For(to.Scope)
	release, err := pacer.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	defer release()

	// A machine that is booting gives up its slot. Its status line would garble the others' output.
	sessions := env.Transport
	sessions.ShowWaiting = func(target.Target) (show func(string), erase func()) {
		return func(string) { release() }, func() {}
	}
	sessions.Settings.Paced = true
	request.Transport = env.Options.Way(sessions)
	access := env.Access()
	config, err := env.Accounts.Config(ctx, to.Scope)
	if err != nil {
		return nil, err
	}

	queueing, cancel := context.WithTimeout(ctx, throttlingTimeout)
	defer cancel()
	var tunnel *login.Tunnel
	var dialErr error
	attempts := 0
	err = pacer.Do(queueing, pace.Request{Ceiling: maxStartRate}, func() (throttled bool) {
		tunnel, dialErr = access.Tunnel(ctx, request)
		attempts++
		return ssm.IsThrottledStart(dialErr) && attempts != config.RetryMaxAttempts // AWS_MAX_ATTEMPTS, or 0
	})
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), dialErr, err)
	}
	return tunnel, dialErr
}

// parallelism keeps within an endpoint's connections, since all the jobs may share one.
func parallelism(jobs []*job, wanted int) int {
	for _, job := range jobs {
		if job.env.Options.Transport == transport.Endpoint {
			return min(wanted, endpoint.MaxTunnels)
		}
	}
	return wanted
}

// command runs the command with no terminal and no input, and records how it ended.
func (r *run) command(ctx context.Context, client *ssh.Client, stdout, stderr io.Writer, res *result) error {
	// Closing is what frees a wait on a machine that has stopped answering.
	defer context.AfterFunc(ctx, func() { time.AfterFunc(signalGrace, func() { _ = client.Close() }) })()

	channel, requests, err := client.OpenChannel("session", nil)
	if err != nil {
		return fmt.Errorf("sshd opened no session: %w", err)
	}
	ended := make(chan error, 1)
	var exit exitReport
	go func() { ended <- exit.await(client, requests) }()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}

	res.outcome = unknown
	accepted, err := channel.SendRequest("exec", true, ssh.Marshal(struct{ Command string }{r.Command}))
	if err != nil {
		return fmt.Errorf("sshd did not answer the command: %w", err)
	}
	if !accepted {
		res.outcome = notRun
		return &hint.Error{Problem: "sshd refused to run the command", Hint: "Check its configuration and its log."}
	}
	defer context.AfterFunc(r.input, func() { _ = channel.CloseWrite() })() // A quick command may have ended already.
	// With no terminal to hang up, the end of the session alone would leave the command running.
	withholdSignal := context.AfterFunc(ctx, func() {
		_, _ = channel.SendRequest("signal", false, ssh.Marshal(struct{ Signal ssh.Signal }{ssh.SIGTERM}))
	})

	var copying sync.WaitGroup
	var stdoutErr, stderrErr error
	copying.Go(func() { _, stdoutErr = io.Copy(stdout, channel) })
	copying.Go(func() { _, stderrErr = io.Copy(stderr, channel.Stderr()) })
	copying.Wait()
	lost := <-ended
	signalled := !withholdSignal()

	res.exitCode = exit.code
	res.signal = exit.signal
	switch {
	case lost != nil:
		return fmt.Errorf("the connection was lost, so the output may be incomplete: %w", lost)
	case signalled:
		return context.Cause(ctx) // A command may well exit with 0 when it is told to stop.
	case stdoutErr != nil:
		return stdoutErr
	case stderrErr != nil:
		return stderrErr
	case exit.code == nil && exit.signal == "":
		return &hint.Error{Problem: "sshd sent no exit status", Hint: errInterrupted.Hint}
	case exit.signal == "" && *exit.code == 0:
		res.outcome = succeeded
	default:
		res.outcome = failed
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
			e.signal = strings.Map(harmless, killed.Signal)
		}
	}
}
