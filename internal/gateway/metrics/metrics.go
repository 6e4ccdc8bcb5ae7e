// Package metrics defines the gateway's Prometheus metrics.
package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
)

const prefix = "ssm_gatewayd_"

// Metrics have labels from fixed sets only, never from a client.
type Metrics struct {
	Registry *prometheus.Registry

	Handshakes, Connections, Channels, PendingSignIns      prometheus.Gauge
	RefusedHandshakes, ThrottledStarts, SignInLookupErrors prometheus.Counter
	Events, Bytes, Reloads, WriteErrors, SignIns           *prometheus.CounterVec
	DialSeconds                                            prometheus.Histogram
}

// New returns metrics in a registry of their own.
func New() *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector())
	registry.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	factory := promauto.With(registry)
	gauge := func(name, help string) prometheus.Gauge {
		return factory.NewGauge(prometheus.GaugeOpts{Name: prefix + name, Help: help})
	}
	counters := func(name, help, label string, values ...string) *prometheus.CounterVec {
		vector := factory.NewCounterVec(prometheus.CounterOpts{Name: prefix + name, Help: help}, []string{label})
		// A series that starts at zero lets a rate count its first increase.
		for _, value := range values {
			vector.WithLabelValues(value)
		}
		return vector
	}
	counter := func(name, help string) prometheus.Counter {
		return factory.NewCounter(prometheus.CounterOpts{Name: prefix + name, Help: help})
	}
	return &Metrics{
		Registry:       registry,
		Handshakes:     gauge("handshakes", "Connections that have not authenticated yet."),
		Connections:    gauge("connections", "Authenticated connections."),
		Channels:       gauge("channels", "Open channels."),
		PendingSignIns: gauge("pending_sign_ins", "Sign-ins that wait for a person to enter a code."),

		RefusedHandshakes: counter("refused_handshakes_total", "Connections turned away by a limit on handshakes."),
		ThrottledStarts:   counter("throttled_starts_total", "Starts of sessions that AWS throttled."),
		SignInLookupErrors: counter("sign_in_lookup_errors_total",
			"Keys that were refused because the store could not say whether they are signed in."),

		Events: counters("events_total", "Audit events.", "event",
			string(audit.Login), string(audit.Denial), string(audit.Failure), string(audit.Channel), string(audit.Close),
			string(audit.SignIn)),
		Bytes:   counters("bytes_total", "Bytes relayed; in is from clients.", "direction", "in", "out"),
		Reloads: counters("reloads_total", "Reloads of the configuration.", "result", "ok", "failed"),
		WriteErrors: counters("write_errors_total", "Failures to write what must be written.",
			"file", "audit", "recording", "store"),
		SignIns: counters("sign_ins_total", "Sign-ins that have ended.", "result", "ok", "refused", "failed"),

		DialSeconds: factory.NewHistogram(prometheus.HistogramOpts{
			Name:    prefix + "dial_seconds",
			Help:    "Time to open an SSM session.",
			Buckets: prometheus.ExponentialBuckets(0.125, 2, 10),
		}),
	}
}

// Watch adds a gauge that calls value at each scrape.
func (m *Metrics) Watch(name, help string, value func() int64) {
	options := prometheus.GaugeOpts{Name: prefix + name, Help: help}
	promauto.With(m.Registry).NewGaugeFunc(options, func() float64 { return float64(value()) })
}
