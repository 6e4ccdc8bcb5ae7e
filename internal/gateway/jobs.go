package gateway

import (
	"context"
	"errors"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/auth"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/history"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/notify"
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
	go g.access.VoidRequests(g.ctx, g.firstConfig, time.Now())
	go every(g.ctx, memoryCheckInterval, g.returnMemory)
	go newJob("refresh the copies of the pins", nil).run(g.ctx, pinRefreshInterval, g.access.Pins.Refresh)
	g.writers.Go(func() { newJob("delete old recordings", nil).run(g.ctx, retentionInterval, g.expireRecordings) })
	sweep := newJob("sweep expired sign-ins", nil)
	go every(g.ctx, sweepInterval, func() { sweep.report(auth.Sweep(g.ctx, g.records.Shared)) })

	ctx, cancel := context.WithCancel(context.Background())
	g.stopWriters = cancel
	writeErrors := g.access.Metrics.WriteErrors
	storeErrors := writeErrors.WithLabelValues("store")
	// Each has a loop of its own, so that a slow write cannot delay a disconnection, nor a hung store a signature.
	poll := func(j *job, work func(context.Context) error) {
		g.writers.Go(func() { j.run(ctx, history.PollInterval, work) })
	}
	poll(newJob("read the operators' orders", storeErrors), g.takeOrders(history.Orders))
	poll(newJob("read the operators' notices", storeErrors), g.takeOrders(history.Notices))
	poll(newJob("read the requests for access", storeErrors), g.readRequests)
	poll(newJob("archive closed requests", storeErrors), g.access.Requests.Archive)
	g.writers.Go(func() { g.access.Notifier.Run(ctx) })
	poll(newJob("publish the connections", storeErrors), g.publish)
	poll(newJob("keep the history", storeErrors), func(context.Context) error { return g.access.History.Keep() })
	poll(newJob("sign the audit log", writeErrors.WithLabelValues("audit")), func(context.Context) error {
		return g.checkpoint()
	})
	upload := newJob("upload recordings", writeErrors.WithLabelValues("recording_upload"))
	g.writers.Go(func() { g.access.Archive.Upload(ctx, upload.report) })
}

// readRequests costs a gateway nothing until it has a rule to ask for.
func (g *Gateway) readRequests(ctx context.Context) error {
	if !g.config.Load().TakesRequests() && len(g.access.Requests.Open()) == 0 {
		return nil
	}
	return g.access.Requests.Refresh(ctx)
}

// reportPosts logs an outage of the webhook once, but each message that it costs.
func (g *Gateway) reportPosts() func(error) {
	posting := &job{logger: g.logger, what: "post to the webhook"}
	return func(err error) {
		if errors.As(err, new(notify.DroppedError)) {
			g.access.NotNotified(err)
		} else {
			posting.report(err)
		}
	}
}

func (g *Gateway) publish(ctx context.Context) error {
	if _, err := g.begin(ctx); err != nil {
		return err
	}
	return g.access.History.Sync(ctx)
}

// takeOrders returns the work of obeying and auditing what is new in a queue.
func (g *Gateway) takeOrders(queue history.Queue) func(context.Context) error {
	inbox := history.NewInbox(queue, g.records.Shared)
	return func(ctx context.Context) error {
		ended := map[string]*int{}
		obey := func(order history.Order) {
			switch {
			case queue == history.Notices && order.Kind == audit.Watch:
				g.access.Archive.Hurry(order.Recording)
				if g.access.Watched(order.User, order.Connection, order.By) > 0 {
					g.access.History.Confirm(order, 1)
				}
			case queue != history.Orders: // An auditor may write the other one.
			case order.Kind == audit.End:
				count := g.access.EndOne(order.User, order.Connection)
				ended[order.ID] = &count
				g.access.History.Confirm(order, count)
			case order.Disconnects():
				g.access.SignIns.Forget()
				count := g.access.Disconnect(order.User)
				ended[order.ID] = &count
				g.logger.Info("disconnected a user", zap.String("user", order.User), zap.Int("connections", count))
				g.access.History.Confirm(order, count)
			case order.Kind == audit.Forget:
				// A copy that stays is removed by the next refresh.
				_ = g.access.Pins.ForgetCopies(ctx, order.Instance)
			}
		}
		return inbox.Take(ctx, obey, func(order history.Order) error {
			event := order.Event(queue)
			event.Connections = ended[order.ID]
			return g.access.WriteAudit(event)
		})
	}
}

func (g *Gateway) expireRecordings(ctx context.Context) error {
	deleted, err := g.access.Archive.Expire(ctx, func(id string) error {
		return g.access.WriteAudit(audit.Event{Kind: audit.Expire, Recording: id, By: "keep_days"})
	})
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
		stopped := g.access.Audit.Write(audit.Event{Kind: audit.Stop, Replica: g.access.History.Name()})
		if err := errors.Join(stopped, g.checkpoint()); err != nil {
			g.logger.Error("cannot end the audit log", zap.Error(err))
		}
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		if _, err := g.begin(ctx); err != nil {
			cancel(err) // It then writes only to the disk.
		}
		if err := g.access.History.Close(ctx); err != nil {
			g.logger.Error("keep state_dir: the next start uploads the history in it", zap.Error(err))
		}
	})
	if err := g.access.Archive.Close(ctx); err != nil {
		g.logger.Error("keep state_dir: the next start uploads the recordings in it", zap.Error(err))
	}
	g.writers.Wait()
}
