package gateway

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/limits/budget"
)

const metricPrefix = "ssm_gatewayd_"

// metrics have labels from fixed sets only, never from a client.
type metrics struct {
	registry *prometheus.Registry

	handshakes        prometheus.Gauge
	connections       prometheus.Gauge
	channels          prometheus.Gauge
	refusedHandshakes prometheus.Counter
	throttledStarts   prometheus.Counter
	events            *prometheus.CounterVec
	bytes             *prometheus.CounterVec
	reloads           *prometheus.CounterVec
	writeErrors       *prometheus.CounterVec
	dialSeconds       prometheus.Histogram
	signIns           signInMetrics
}

type signInMetrics struct {
	pending      prometheus.Gauge
	results      *prometheus.CounterVec
	lookupErrors prometheus.Counter
}

func newMetrics() *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector())
	registry.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	factory := promauto.With(registry)
	gauge := func(name, help string) prometheus.Gauge {
		return factory.NewGauge(prometheus.GaugeOpts{Name: metricPrefix + name, Help: help})
	}
	counters := func(name, help, label string, values ...string) *prometheus.CounterVec {
		vector := factory.NewCounterVec(prometheus.CounterOpts{Name: metricPrefix + name, Help: help}, []string{label})
		// A series that starts at zero lets a rate count its first increase.
		for _, value := range values {
			vector.WithLabelValues(value)
		}
		return vector
	}
	return &metrics{
		registry:    registry,
		handshakes:  gauge("handshakes", "Connections that have not authenticated yet."),
		connections: gauge("connections", "Authenticated connections."),
		channels:    gauge("channels", "Open channels."),
		refusedHandshakes: factory.NewCounter(prometheus.CounterOpts{
			Name: metricPrefix + "refused_handshakes_total",
			Help: "Connections turned away by a limit on handshakes.",
		}),
		throttledStarts: factory.NewCounter(prometheus.CounterOpts{
			Name: metricPrefix + "throttled_starts_total",
			Help: "Starts of sessions that AWS throttled.",
		}),
		events: counters("events_total", "Audit events.", "event",
			string(audit.Login), string(audit.Denial), string(audit.Failure), string(audit.Channel), string(audit.Close),
			string(audit.SignIn)),
		bytes:   counters("bytes_total", "Bytes relayed; in is from clients.", "direction", "in", "out"),
		reloads: counters("reloads_total", "Reloads of the configuration.", "result", "ok", "failed"),
		writeErrors: counters("write_errors_total", "Failures to write what must be written.",
			"file", "audit", "recording", "store"),
		signIns: signInMetrics{
			pending: gauge("pending_sign_ins", "Sign-ins that wait for a person to enter a code."),
			results: counters("sign_ins_total", "Sign-ins that have ended.", "result", "ok", "refused", "failed"),
			lookupErrors: factory.NewCounter(prometheus.CounterOpts{
				Name: metricPrefix + "sign_in_lookup_errors_total",
				Help: "Keys that were refused because the store could not say whether they are signed in.",
			}),
		},
		dialSeconds: factory.NewHistogram(prometheus.HistogramOpts{
			Name:    metricPrefix + "dial_seconds",
			Help:    "Time to open an SSM session.",
			Buckets: prometheus.ExponentialBuckets(0.125, 2, 10),
		}),
	}
}

func (m *metrics) watchBudget(ledger *budget.Pool) {
	gauge := func(name, help string, value func() int64) {
		options := prometheus.GaugeOpts{Name: metricPrefix + name, Help: help}
		promauto.With(m.registry).NewGaugeFunc(options, func() float64 { return float64(value()) })
	}
	gauge("budget_memory_bytes", "Memory that is counted against the budget.",
		func() int64 { return ledger.Total().Memory() })
	gauge("budget_spool_bytes", "Output that waits in temporary files.", func() int64 { return ledger.Total().Spool })
}
