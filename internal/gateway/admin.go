package gateway

import (
	"io"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
)

// metrics have labels from fixed sets only, never from a client.
type metrics struct {
	registry *prometheus.Registry

	handshakes, connections, channels   prometheus.Gauge
	refusedHandshakes                   prometheus.Counter
	events, bytes, reloads, writeErrors *prometheus.CounterVec
	dialSeconds                         prometheus.Histogram
}

func newMetrics() *metrics {
	const prefix = "ssm_gatewayd_"
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	factory := promauto.With(registry)
	gauge := func(name, help string) prometheus.Gauge {
		return factory.NewGauge(prometheus.GaugeOpts{Name: prefix + name, Help: help})
	}
	counters := func(name, help, label string, values ...string) *prometheus.CounterVec {
		vector := factory.NewCounterVec(prometheus.CounterOpts{Name: prefix + name, Help: help}, []string{label})
		for _, value := range values {
			vector.WithLabelValues(value) // so that a rate can be taken from the first one
		}
		return vector
	}
	return &metrics{
		registry:    registry,
		handshakes:  gauge("handshakes", "Connections that have not authenticated yet."),
		connections: gauge("connections", "Authenticated connections."),
		channels:    gauge("channels", "Open channels."),
		refusedHandshakes: factory.NewCounter(prometheus.CounterOpts{
			Name: prefix + "refused_handshakes_total", Help: "Connections turned away by a limit on handshakes.",
		}),
		events: counters("events_total", "Audit events.", "event",
			string(audit.Login), string(audit.Denial), string(audit.Failure), string(audit.Channel), string(audit.Close)),
		bytes:       counters("bytes_total", "Bytes relayed; in is from clients.", "direction", "in", "out"),
		reloads:     counters("reloads_total", "Reloads of the configuration.", "result", "ok", "failed"),
		writeErrors: counters("write_errors_total", "Failures to write what must be written.", "file", "audit", "recording"),
		dialSeconds: factory.NewHistogram(prometheus.HistogramOpts{
			Name: prefix + "dial_seconds", Help: "Time to open an SSM session.", Buckets: prometheus.ExponentialBuckets(0.125, 2, 10),
		}),
	}
}

func (g *Gateway) startAdmin(address string) error {
	if address == "" {
		return nil
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.HandlerFor(g.metrics.registry, promhttp.HandlerOpts{}))
	routes.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	routes.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if g.draining.Load() {
			http.Error(w, "draining", http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n")
	})
	g.adminAt = listener.Addr().String()
	g.admin = &http.Server{Handler: routes, ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: time.Minute}
	go func() { _ = g.admin.Serve(listener) }()
	return nil
}
