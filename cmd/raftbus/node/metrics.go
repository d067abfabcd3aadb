package node

import (
	"runtime"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"raftbus/broker"
	"raftbus/fsm"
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

var (
	entityMessages = prometheus.NewDesc("raftbus_entity_messages", "Messages in an entity, by state.", []string{"entity", "state"}, nil)
	entityBytes    = prometheus.NewDesc("raftbus_entity_bytes", "Size of the messages in an entity.", []string{"entity"}, nil)
)

// entityCollector reads every entity's figures from this node's replica, at each scrape.
type entityCollector struct{ broker *broker.Broker }

func (entityCollector) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- entityMessages
	descriptions <- entityBytes
}

func (c entityCollector) Collect(metrics chan<- prometheus.Metric) {
	c.broker.LocalEntities(func(info *fsm.EntityInfo) {
		entity, main := info.Path.String(), info.Counts[fsm.Main]
		for state, count := range map[string]int64{
			"ready": main.Ready, "locked": main.Locked, "deferred": main.Deferred, "scheduled": main.Scheduled, "retrying": main.Retrying,
			"dead_letter":          info.Counts[fsm.DeadLetterQueue].Messages(),
			"transfer_dead_letter": info.Counts[fsm.TransferDeadLetterQueue].Messages(),
		} {
			metrics <- prometheus.MustNewConstMetric(entityMessages, prometheus.GaugeValue, float64(count), entity, state)
		}
		size := info.SizeInBytes
		if info.Kind == fsm.Subscription {
			size = main.Bytes + info.Counts[fsm.DeadLetterQueue].Bytes + info.Counts[fsm.TransferDeadLetterQueue].Bytes
		}
		metrics <- prometheus.MustNewConstMetric(entityBytes, prometheus.GaugeValue, float64(size), entity)
	})
}
