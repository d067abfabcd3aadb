package transport

import (
	"github.com/prometheus/client_golang/prometheus"
)

var (
	connectionsOpen   = prometheus.NewDesc("raftbus_connections", "Open client connections, of any protocol.", nil, nil)
	connectionsLimit  = prometheus.NewDesc("raftbus_connections_limit", "Client connections at which new ones are refused.", nil, nil)
	certificateExpiry = prometheus.NewDesc("raftbus_certificate_expiry_timestamp_seconds", "When the certificate that clients are shown expires.", nil, nil)

	passedOpen      = prometheus.NewDesc("raftbus_passed_connections", "Open connections that carry clients out to another node, or in from one.", []string{"direction"}, nil)
	passedTotal     = prometheus.NewDesc("raftbus_passed_total", "AMQP connections and HTTP requests that this node had to pass on, by whether a node took them.", []string{"outcome"}, nil)
	passedAbandoned = prometheus.NewDesc("raftbus_passed_abandoned_total", "Passed connections that were closed because the other node fell silent.", nil, nil)
)

type collector struct{ *Server }

// Collector reports the connections and the certificate.
func (s *Server) Collector() prometheus.Collector { return collector{s} }

func (collector) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- connectionsOpen
	descriptions <- connectionsLimit
	descriptions <- certificateExpiry
	descriptions <- passedOpen
	descriptions <- passedTotal
	descriptions <- passedAbandoned
}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	metrics <- prometheus.MustNewConstMetric(connectionsOpen, prometheus.GaugeValue, float64(c.slots.count()))
	metrics <- prometheus.MustNewConstMetric(connectionsLimit, prometheus.GaugeValue, float64(c.slots.limit))
	for direction, incoming := range map[string]bool{"in": true, "out": false} {
		open := c.passing.conns(func(conn *passedConn) bool { return conn.incoming == incoming })
		metrics <- prometheus.MustNewConstMetric(passedOpen, prometheus.GaugeValue, float64(len(open)), direction)
	}
	metrics <- prometheus.MustNewConstMetric(passedTotal, prometheus.CounterValue, float64(c.passing.passed.Load()), "taken")
	metrics <- prometheus.MustNewConstMetric(passedTotal, prometheus.CounterValue, float64(c.passing.failed.Load()), "refused")
	metrics <- prometheus.MustNewConstMetric(passedAbandoned, prometheus.CounterValue, float64(c.passing.interrupted.Load()))
	// Asking as a handshake does reloads or renews it, also on a node that no client reaches by TLS.
	if certificate, err := c.config.Certificates.forHandshake("", "", nil); err == nil {
		metrics <- prometheus.MustNewConstMetric(certificateExpiry, prometheus.GaugeValue, float64(certificate.Leaf.NotAfter.Unix()))
	}
}
