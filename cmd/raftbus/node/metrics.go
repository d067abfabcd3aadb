package node

import (
	"log/slog"
	"net/http"
	"runtime"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"

	"raftbus/broker"
	"raftbus/cluster/directory"
	"raftbus/fsm/model"
	"raftbus/transport/metrics"
	"raftbus/transport/signin"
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

// ofTheNode are the series of a copy that describe the whole node. Only default gives them, since they would tell one namespace of the others.
var ofTheNode = []string{"raftbus_disk_free_bytes", "raftbus_disk_size_bytes", "raftbus_disk_reserve_bytes", "raftbus_memory_limit_bytes"}

// Gather adds the entities' series once the service has started. Until then it replays its
// log, and Prometheus would take totals that went back for a reset, and count them all again.
func (s *service) Gather() ([]*dto.MetricFamily, error) {
	own := metrics.Merged{s.registry}
	if s.hasStarted() {
		own = append(own, metrics.Entities{Source: s.broker})
	}
	if s.cluster.IsDefault() {
		return own.Gather()
	}
	gathered, err := metrics.OfNamespace(s.name, own).Gather()
	return slices.DeleteFunc(gathered, func(family *dto.MetricFamily) bool { return slices.Contains(ofTheNode, family.GetName()) }), err
}

// gatherAll gives the series of the process, and of every namespace that it has a copy of.
func (n *Node) gatherAll() ([]*dto.MetricFamily, error) {
	all := metrics.Merged{n.process, prometheus.GathererFunc(n.gatherCopies)}
	for _, s := range n.services.Range {
		all = append(all, s.(*service))
	}
	return all.Gather()
}

// gatherCopies tells of the namespaces whose own series are missing because they are down.
func (n *Node) gatherCopies() ([]*dto.MetricFamily, error) {
	byName := []string{metrics.NamespaceLabel}
	up := prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: "raftbus_namespace_up", Help: "1 while this node's copy of the namespace is open, and 0 while it has stopped."}, byName)
	replicas := prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: "raftbus_namespace_replicas", Help: "Copies that the namespace should have in each region."}, byName)
	note := func(name, label string) {
		if n.cluster.Namespace(name) != nil {
			up.WithLabelValues(label).Set(1)
		} else if n.cluster.Problem(name) != nil {
			up.WithLabelValues(label).Set(0)
		}
	}
	// To Prometheus an empty label is none.
	note(directory.Default, "")
	for _, record := range n.cluster.Directory().Namespaces {
		note(record.Name, record.Name)
		if record.State == directory.Ready {
			replicas.WithLabelValues(record.Name).Set(float64(record.Replicas))
		}
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(up, replicas)
	return registry.Gather()
}

// metricsHandler serves a caller whose key has been checked. Only the Manage right on default reaches other namespaces.
func (s *service) metricsHandler() http.Handler {
	n := s.node
	if !s.cluster.IsDefault() {
		return n.metricsHandler(s)
	}
	own := n.metricsHandler(metrics.Merged{n.process, s})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		notManager := signin.Serve(s.broker, r, signin.ForTools(model.AnyRight), func(caller *broker.Client) error {
			return caller.Credentials.CheckLocally(model.Path{}, model.ManageRight)
		})
		if notManager == nil {
			n.scraped.Metrics.ServeHTTP(w, r)
		} else {
			own.ServeHTTP(w, r)
		}
	})
}

func (n *Node) metricsHandler(gatherer prometheus.Gatherer) http.Handler {
	const maxScrapes = 8
	return promhttp.HandlerFor(gatherer, promhttp.HandlerOpts{
		MaxRequestsInFlight: maxScrapes,
		ErrorLog:            slog.NewLogLogger(n.log.Handler(), slog.LevelWarn),
	})
}
