package transport

import (
	"crypto/tls"

	"github.com/prometheus/client_golang/prometheus"
)

var (
	connectionsOpen   = prometheus.NewDesc("raftbus_connections", "Open client connections, of any protocol.", nil, nil)
	connectionsLimit  = prometheus.NewDesc("raftbus_connections_limit", "Client connections at which new ones are refused.", nil, nil)
	certificateExpiry = prometheus.NewDesc("raftbus_certificate_expiry_timestamp_seconds", "When the certificate that clients are shown expires.", nil, nil)
)

type collector struct{ *Server }

// Collector reports the connections and the certificate.
func (s *Server) Collector() prometheus.Collector { return collector{s} }

func (collector) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- connectionsOpen
	descriptions <- connectionsLimit
	descriptions <- certificateExpiry
}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	metrics <- prometheus.MustNewConstMetric(connectionsOpen, prometheus.GaugeValue, float64(len(c.slots)))
	metrics <- prometheus.MustNewConstMetric(connectionsLimit, prometheus.GaugeValue, float64(cap(c.slots)))
	// Asking as a handshake does reloads or renews it, also on a node that no client reaches by TLS.
	if certificate, err := c.config.Certificates.forHandshake(new(tls.ClientHelloInfo)); err == nil {
		metrics <- prometheus.MustNewConstMetric(certificateExpiry, prometheus.GaugeValue, float64(certificate.Leaf.NotAfter.Unix()))
	}
}
