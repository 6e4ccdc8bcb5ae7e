package gateway

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/history"
)

// operators is this replica's side of the commands that work through the store.
type operators struct {
	ledger *history.Publisher
	life   *lifetime
}

// serveOperators takes orders and publishes in separate loops, so that a slow write cannot hold
// a disconnection up. They outlast the gateway's own life, to report the last connections.
func (g *Gateway) serveOperators() {
	inbox := history.NewInbox(g.objects)
	g.repeat("read the operators' orders", func(ctx context.Context) error {
		orders, err := inbox.Take(ctx)
		for _, order := range orders {
			g.forgetSignIns(order.User)
			ended := g.connections.disconnect(order.User)
			g.logger.Info("disconnected a user", zap.String("user", order.User), zap.Int("connections", ended))
			g.operators.ledger.Confirm(order, ended)
		}
		return err
	})
	g.repeat("publish the connections", g.operators.ledger.Sync)
}

// repeat runs a step at once and then at each poll. It logs a run of failures only once.
func (g *Gateway) repeat(what string, step func(context.Context) error) {
	life := g.operators.life
	life.workers.Go(func() {
		failing := false
		for !life.ended() {
			err := step(life.ctx)
			switch {
			case life.ended():
			case err != nil:
				g.metrics.writeErrors.WithLabelValues("store").Inc()
				if !failing {
					g.logger.Error("cannot "+what, zap.Error(err))
				}
			case failing:
				g.logger.Info("can " + what + " again")
			}
			failing = err != nil
			select {
			case <-time.After(history.PollInterval):
			case <-life.ctx.Done():
			}
		}
	})
}

func (g *Gateway) stopOperators() {
	g.operators.life.end(errShuttingDown)
	g.operators.life.workers.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), stopTimeout)
	defer cancel()
	if err := g.operators.ledger.Close(ctx); err != nil {
		g.logger.Error("the last connections are missing from the history", zap.Error(err))
	}
}
