package gateway

import (
	"context"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/auth"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/history"
	"github.com/ssm-proxy/ssm-proxy/internal/pace"
)

const (
	// sweepInterval is long, because a sweep reads every sign-in and an expired one does no harm.
	sweepInterval = time.Hour
	// pinRefreshInterval is how old a replica's copies of the pins may be when the store goes down.
	pinRefreshInterval = 5 * time.Minute
	// retentionInterval is long, because finding old recordings takes a listing of all of them.
	retentionInterval = 6 * time.Hour
	// memoryCheckInterval is well under the two minutes for which an idle program collects no garbage.
	memoryCheckInterval = 15 * time.Second
)

// every runs work after each interval, until the end of ctx.
func every(ctx context.Context, interval time.Duration, work func()) {
	for pace.Sleep(ctx, interval) == nil {
		work()
	}
}

// A job is background work that can fail. It belongs to one goroutine.
type job struct {
	logger   *zap.Logger
	what     string             // follows "cannot" in the log
	failures prometheus.Counter // may be nil
	failing  bool
}

// report counts every failure, but logs only the start and the end of an outage.
func (j *job) report(err error) {
	if err != nil && j.failures != nil {
		j.failures.Inc()
	}
	switch {
	case err != nil && !j.failing:
		j.logger.Error("cannot "+j.what, zap.Error(err))
	case err == nil && j.failing:
		j.logger.Info("can " + j.what + " again")
	}
	j.failing = err != nil
}

// run does work now and after each interval, until the end of ctx.
func (j *job) run(ctx context.Context, interval time.Duration, work func(context.Context) error) {
	once := func() {
		if err := work(ctx); ctx.Err() == nil {
			j.report(err)
		}
	}
	once()
	every(ctx, interval, once)
}

func (g *Gateway) startJobs() {
	newJob := func(what string, failures prometheus.Counter) *job {
		return &job{logger: g.logger, what: what, failures: failures}
	}
	go g.access.WatchExpiries(g.ctx)
	go every(g.ctx, memoryCheckInterval, g.returnMemory)
	go newJob("refresh the copies of the pins", nil).run(g.ctx, pinRefreshInterval, g.access.Pins.Refresh)
	go newJob("delete old recordings", nil).run(g.ctx, retentionInterval, g.expireRecordings)
	sweep := newJob("sweep expired sign-ins", nil)
	go every(g.ctx, sweepInterval, func() { sweep.report(auth.Sweep(g.ctx, g.objects)) })

	ctx, cancel := context.WithCancel(context.Background())
	g.stopWriters = cancel
	writeErrors := g.access.Metrics.WriteErrors
	orders := newJob("read the operators' orders", writeErrors.WithLabelValues("store"))
	publish := newJob("publish the connections", writeErrors.WithLabelValues("store"))
	upload := newJob("upload recordings", writeErrors.WithLabelValues("recording_upload"))
	inbox := history.NewInbox(g.objects)
	// Orders have a loop of their own, so that a slow write cannot delay a disconnection.
	g.writers.Go(func() {
		orders.run(ctx, history.PollInterval, func(ctx context.Context) error { return g.obeyOrders(ctx, inbox) })
	})
	g.writers.Go(func() { publish.run(ctx, history.PollInterval, g.access.History.Sync) })
	g.writers.Go(func() { g.access.Archive.Upload(ctx, upload.report) })
}

func (g *Gateway) obeyOrders(ctx context.Context, inbox *history.Inbox) error {
	orders, err := inbox.Take(ctx)
	for _, order := range orders {
		g.sshd.SignIns.Forget()
		ended := g.access.Disconnect(order.User)
		g.logger.Info("disconnected a user", zap.String("user", order.User), zap.Int("connections", ended))
		g.access.History.Confirm(order, ended)
	}
	return err
}

func (g *Gateway) expireRecordings(ctx context.Context) error {
	deleted, err := g.access.Archive.Expire(ctx)
	if deleted > 0 {
		g.logger.Info("deleted old recordings", zap.Int("count", deleted))
	}
	return err
}

// returnMemory gives memory back once a burst of connections has passed. An idle Go
// program collects no garbage for minutes, so it would keep the burst's footprint.
func (g *Gateway) returnMemory() {
	if g.access.HasShrunk() {
		// Pooled buffers outlive one collection, so it takes two.
		runtime.GC()
		debug.FreeOSMemory()
	}
}

// flush writes the last of the history and of the recordings, once the connections have ended. The two run
// together, to fit in the time that is left before a kill.
func (g *Gateway) flush() {
	g.stopWriters()
	g.writers.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), stopTimeout)
	defer cancel()
	g.writers.Go(func() {
		if err := g.access.History.Close(ctx); err != nil {
			g.logger.Error("the last connections are missing from the history", zap.Error(err))
		}
	})
	if err := g.access.Archive.Close(ctx); err != nil {
		g.logger.Error("keep state_dir: the next start uploads the recordings in it", zap.Error(err))
	}
	g.writers.Wait()
}
