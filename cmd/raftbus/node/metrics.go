package node

import (
	"errors"
	"runtime"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	dto "github.com/prometheus/client_model/go"

	"raftbus/broker"
	"raftbus/cluster/directory"
	"raftbus/transport/metrics"
)

// newRegistry returns a registry of the node's own, so that a test can run several nodes.
func newRegistry(version string) *prometheus.Registry {
	registry := prometheus.NewRegistry()
	prometheus.WrapRegistererWithPrefix("raftbus_", registry).MustRegister(
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "build_info", Help: "Always 1, with the build in its labels.",
			ConstLabels: prometheus.Labels{"version": version, "go": runtime.Version()},
		}, func() float64 { return 1 }),
	)
	return registry
}

func memoryRefusals(b *broker.Broker) prometheus.Collector {
	return prometheus.NewCounterFunc(prometheus.CounterOpts{
		Name: "raftbus_memory_refusals_total", Help: "Requests to this node that were refused for lack of memory.",
	}, func() float64 { return float64(b.MemoryRefusals()) })
}

// Gather adds the entities' series once the service has started. Until then it replays its
// log, and Prometheus would take totals that went back for a reset, and count them all again.
func (s *service) Gather() ([]*dto.MetricFamily, error) {
	own, err := s.registry.Gather()
	if !s.hasStarted() {
		return own, err
	}
	entities, entitiesErr := metrics.Entities{Source: s.broker}.Gather()
	return append(own, entities...), errors.Join(err, entitiesErr)
}

// withDefault adds the series of the namespace default to those of the process.
func (n *Node) withDefault(process prometheus.Gatherer) prometheus.GathererFunc {
	return func() ([]*dto.MetricFamily, error) {
		own, err := process.Gather()
		home := n.service(directory.Default)
		if home == nil {
			return own, err
		}
		more, moreErr := home.Gather()
		return append(own, more...), errors.Join(err, moreErr)
	}
}
