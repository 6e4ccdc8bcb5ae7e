package gateway

import (
	"context"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.uber.org/zap"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/pins"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/recording"
)

// records are the pins and recordings in the store.
type records struct {
	pins    *pins.Pins
	archive *recording.Archive
	// life is that of their upkeep, which outlasts the connections.
	life *lifetime
}

// keepRecords begins the upkeep, which goes on until stopRecords.
func (g *Gateway) keepRecords() {
	stateDir := g.firstConfig.StateDir
	settings := func() config.Recordings { return g.config.Load().Recordings }
	archive := recording.NewArchive(g.objects, stateDir, settings)
	life := newLifetime(context.Background())
	g.records = records{pins: pins.New(g.objects, stateDir), archive: archive, life: life}

	promauto.With(g.metrics.registry).NewGaugeFunc(prometheus.GaugeOpts{
		Name: "ssm_gatewayd_recording_spool_bytes",
		Help: "Bytes of recordings that wait for the store.",
	}, func() float64 { return float64(archive.Spooled()) })
	g.watch("recordings", quickProbeInterval, g.probeRecordings)
	life.workers.Go(g.uploadRecordings)
	go g.tend("cannot refresh the copies of the pins", pinRefreshInterval, g.records.pins.Refresh)
	go g.tend("cannot delete old recordings", retentionInterval, g.expireRecordings)
}

// probeRecordings leaves out a store that is merely down, and one user's full share of the spool.
// In both cases the others can still log in.
func (g *Gateway) probeRecordings() (string, error) {
	if !g.config.Load().Records() {
		return "", nil
	}
	err := g.records.archive.Probe()
	if err == nil {
		return "", nil
	}
	return "cannot record: " + withoutPath(err), err
}

// uploadRecordings counts every failure, but logs only the start and the end of an outage.
func (g *Gateway) uploadRecordings() {
	failures := g.metrics.writeErrors.WithLabelValues("recording_upload")
	failing := false
	g.records.archive.Upload(g.records.life.ctx, func(err error) {
		if err != nil {
			failures.Inc()
		}
		if err != nil && !failing {
			g.logger.Error("cannot upload recordings; they wait in the spool", zap.Error(err))
		}
		if err == nil && failing {
			g.logger.Info("uploading recordings again")
		}
		failing = err != nil
	})
}

// tend does a chore now, and after each interval.
func (g *Gateway) tend(failure string, interval time.Duration, chore func(context.Context) error) {
	ctx := g.records.life.ctx
	run := func() {
		if err := chore(ctx); err != nil && ctx.Err() == nil {
			g.logger.Warn(failure, zap.Error(err))
		}
	}
	run()
	repeat(ctx, interval, run)
}

func (g *Gateway) expireRecordings(ctx context.Context) error {
	deleted, err := g.records.archive.Expire(ctx)
	if deleted > 0 {
		g.logger.Info("deleted old recordings", zap.Int("count", deleted))
	}
	return err
}

// stopRecords uploads the last recordings, once the connections have ended.
func (g *Gateway) stopRecords() {
	g.records.life.end(errors.New("the gateway has stopped"))
	g.records.life.workers.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), stopTimeout)
	defer cancel()
	if err := g.records.archive.Close(ctx); err != nil {
		g.logger.Error("keep state_dir: the next start uploads the recordings in it", zap.Error(err))
	}
}
