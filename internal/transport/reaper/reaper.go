// Package reaper retries the termination of sessions in the background. A session that is dropped during
// an outage stays open until the account's idle timeout, and holds 20 MB on its instance.
package reaper

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/pace"
)

const (
	// retryFor is AWS's default idle timeout, which ends the session anyway.
	retryFor = 20 * time.Minute
	// attemptTimeout leaves room for a second attempt within exitWait.
	attemptTimeout = 3 * time.Second
	// exitWait is how long an outage may delay a program's exit.
	exitWait = 5 * time.Second

	firstDelay = 250 * time.Millisecond
	maxDelay   = 30 * time.Second
	// maxExitDelay replaces maxDelay once the program is waiting to exit.
	maxExitDelay = 500 * time.Millisecond

	// maxJobs bounds the failures that are kept for Wait, in a program that runs for long.
	maxJobs = 4096
)

// Default is the process's Reaper. A program calls its Wait before it exits.
var Default Reaper

// A Reaper is safe for concurrent use.
type Reaper struct {
	mu   sync.Mutex // guards jobs, and each one's Err
	jobs []*job
}

// A Session may still be open.
type Session struct {
	ID string
	// Err is why the latest attempt to terminate it failed.
	Err error
	// Terminate makes one attempt.
	Terminate func(context.Context) error
	// IsFinal reports whether an error rules out every later attempt.
	IsFinal func(error) bool
}

type job struct {
	Session
	hurried context.Context
	hurry   context.CancelFunc
	done    chan struct{}
}

// Add starts the retries for a session.
func (r *Reaper) Add(session Session) {
	j := &job{Session: session, done: make(chan struct{})}
	j.hurried, j.hurry = context.WithCancel(context.Background())
	r.mu.Lock()
	defer r.mu.Unlock()
	r.jobs = append(r.jobs[max(0, len(r.jobs)-maxJobs+1):], j)
	go r.retry(j, session.Err)
}

func (r *Reaper) retry(j *job, err error) {
	defer close(j.done)
	began := time.Now()
	for failures := 1; err != nil && !j.IsFinal(err) && time.Since(began) < retryFor; failures++ {
		delay := pace.Exponential{First: firstDelay, Max: maxDelay}.Delay(failures)
		if pace.Sleep(j.hurried, pace.Jitter(delay/2, delay)) != nil {
			time.Sleep(pace.Jitter(0, maxExitDelay))
		}
		ctx, cancel := context.WithTimeout(context.Background(), attemptTimeout)
		err = j.Terminate(ctx)
		cancel()
		r.note(j, err)
	}
}

func (r *Reaper) note(j *job, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	j.Err = err
	if err == nil {
		r.jobs = slices.DeleteFunc(r.jobs, func(other *job) bool { return other == j })
	}
}

// Wait gives the retries a few seconds, and returns the sessions that may still be open.
func (r *Reaper) Wait() (left []Session) {
	r.mu.Lock()
	jobs := slices.Clone(r.jobs)
	r.mu.Unlock()
	for _, j := range jobs {
		j.hurry()
	}
	ctx, cancel := context.WithTimeout(context.Background(), exitWait)
	defer cancel()
	for _, j := range jobs {
		select {
		case <-j.done:
		case <-ctx.Done():
		}
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	for _, j := range r.jobs {
		left = append(left, j.Session)
	}
	return left
}
