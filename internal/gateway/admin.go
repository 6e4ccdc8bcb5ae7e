package gateway

import (
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// These keep a stalled scraper or probe from holding a connection to the admin server.
const (
	adminReadTimeout  = 10 * time.Second
	adminWriteTimeout = 30 * time.Second
	adminIdleTimeout  = time.Minute
)

func (g *Gateway) startAdmin(address string, listen listenFunc) error {
	pool, gauges := g.access.Limits.Budget, g.access.Metrics
	gauges.Watch("budget_memory_bytes", "Memory that is counted against the budget.",
		func() int64 { return pool.Total().Memory() })
	gauges.Watch("budget_spool_bytes", "Output that waits in temporary files.", func() int64 { return pool.Total().Spool })
	gauges.Watch("recording_spool_bytes", "Bytes of recordings that wait for the store.", g.access.Archive.Spooled)
	if address == "" {
		return nil
	}
	listener, err := listen("tcp", address)
	if err != nil {
		return err
	}
	g.adminAddress = listener.Addr().String()
	g.admin = &http.Server{
		Handler:      g.adminRoutes(),
		ReadTimeout:  adminReadTimeout,
		WriteTimeout: adminWriteTimeout,
		IdleTimeout:  adminIdleTimeout,
	}
	go func() { _ = g.admin.Serve(listener) }()
	return nil
}

func (g *Gateway) closeAdmin() {
	if g.admin != nil {
		_ = g.admin.Close()
	}
}

func (g *Gateway) adminRoutes() http.Handler {
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.HandlerFor(g.access.Metrics.Registry, promhttp.HandlerOpts{}))
	routes.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "ok\n")
	})
	routes.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if problems := g.health.current(); len(problems) > 0 {
			http.Error(w, strings.Join(problems, "\n"), http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n")
	})
	return routes
}
