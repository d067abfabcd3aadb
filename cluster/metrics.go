package cluster

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/prometheus/client_golang/prometheus"

	"raftbus/fsm"
)

type metrics struct {
	commits, syncs, snapshots prometheus.Histogram
	leaderChanges, installs   prometheus.Counter
	mismatches                prometheus.Counter
	all, registered           []prometheus.Collector
}

func newMetrics(c *Cluster) *metrics {
	m := new(metrics)
	m.commits = m.histogram("raftbus_commit_seconds", "Time from proposing an entry to applying it, on the leader.")
	m.syncs = m.histogram("raftbus_log_sync_seconds", "Time to append to the log and sync it.")
	m.snapshots = m.histogram("raftbus_snapshot_seconds", "Time to take a snapshot, during which traffic goes on.")
	m.leaderChanges = m.counter("raftbus_leader_changes_total", "Times that this node has learned of a leader.")
	m.installs = m.counter("raftbus_snapshot_installs_total", "Snapshots received from a leader.")
	for _, role := range []string{RoleLeader, RoleFollower, RoleReplica} {
		m.gauge("raftbus_node_role", "1 for this node's role.", prometheus.Labels{"role": role}, func() float64 { return oneIf(c.Role() == role) })
	}
	m.gauge("raftbus_node_ready", "1 while this node is a caught-up member.", nil, func() float64 { return oneIf(c.Ready() == nil) })
	m.gauge("raftbus_has_leader", "1 while this node knows a leader.", nil, func() float64 { return oneIf(c.leader().id != "") })
	m.gauge("raftbus_voters", "Members with a vote.", nil, func() float64 { return float64(len(votersOf(c.members()))) })
	m.gauge("raftbus_term", "This node's Raft term.", nil, func() float64 { return float64(c.leader().term) })
	m.gauge("raftbus_upgrade_unfinalized", "1 while this node's release has features that wait for `raftbus upgrade finalize`.", nil, func() float64 {
		return oneIf(c.awaitsFinalize(fsm.SupportedVersion))
	})
	m.gauge("raftbus_applied_index", "The last log entry applied here.", nil, func() float64 { return float64(c.applied.Load()) })
	m.gauge("raftbus_lag_entries", "Entries that the leader was last heard to have applied, and this node has not.", nil, func() float64 {
		return float64(c.standing.lag(c.applied.Load()))
	})
	m.gauge("raftbus_log_first_index", "The oldest entry that this node can send to a peer.", nil, func() float64 {
		first, _ := c.log.Bounds()
		return float64(cmp.Or(first, c.snapshots.Index()+1))
	})
	m.gauge("raftbus_log_bytes", "Size of the entries in the log.", nil, func() float64 { return float64(c.log.BytesAfter(0)) })
	m.gauge("raftbus_bodies_disk_bytes", "Size of the files of message bodies.", nil, func() float64 { return float64(c.bodies.FileBytes()) })
	m.mismatches = m.counter("raftbus_state_mismatches_total", "Comparisons in which this node's state differed from another's.")
	m.gauge("raftbus_state_mismatch", "1 from a difference between this node's state and another's until all members are equal again.", nil, func() float64 {
		return oneIf(c.comparison.result().StateMismatch != "")
	})
	m.gauge("raftbus_set_aside_folders", "Folders of earlier data that this node has set aside.", nil, func() float64 {
		return float64(c.folder.setAsideSince(time.Time{}))
	})
	m.gauge("raftbus_sends_refused", "1 while sends are refused because a voter's disk is nearly full.", nil, func() float64 { return oneIf(c.RoomForSends() != nil) })
	m.gauge("raftbus_disk_reserve_bytes", "The free space below which this node stops sends.", nil, func() float64 { return float64(c.disk.reserve.Load()) })
	m.gauge("raftbus_disk_free_bytes", "Free space on the data folder's disk.", nil, func() float64 {
		usage, _ := vfs.Default.GetDiskUsage(c.folder.path)
		return float64(usage.AvailBytes)
	})
	m.gauge("raftbus_disk_size_bytes", "Size of the data folder's disk.", nil, func() float64 {
		usage, _ := vfs.Default.GetDiskUsage(c.folder.path)
		return float64(usage.TotalBytes)
	})
	m.gauge("raftbus_memory_limit_bytes", "The memory that this node may use.", nil, func() float64 { return float64(c.config.MemoryLimit) })
	m.gauge("raftbus_memory_budget_bytes", "The memory that the state may take, on the node that has least.", nil, func() float64 {
		return float64(c.budgets.status().BudgetBytes)
	})
	m.gauge("raftbus_memory_state_bytes", "The estimated memory of messages, sessions, rules and entities.", nil, func() float64 {
		return float64(c.budgets.status().StateBytes)
	})
	m.all = append(m.all, regionMetrics{c})
	return m
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

func (m *metrics) histogram(name, help string) prometheus.Histogram {
	histogram := prometheus.NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: prometheus.ExponentialBuckets(0.000125, 2, 17)})
	m.all = append(m.all, histogram)
	return histogram
}

func (m *metrics) counter(name, help string) prometheus.Counter {
	counter := prometheus.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	m.all = append(m.all, counter)
	return counter
}

func (m *metrics) gauge(name, help string, labels prometheus.Labels, value func() float64) {
	m.all = append(m.all, prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help, ConstLabels: labels}, value))
}

func (m *metrics) observeSync(span time.Duration) { m.syncs.Observe(span.Seconds()) }

func (m *metrics) register(registerer prometheus.Registerer) error {
	if registerer == nil {
		return nil
	}
	for _, collector := range m.all {
		if err := registerer.Register(collector); err != nil {
			return err
		}
		m.registered = append(m.registered, collector)
	}
	return nil
}

func (m *metrics) unregister(registerer prometheus.Registerer) {
	for _, collector := range m.registered {
		registerer.Unregister(collector)
	}
}

// regionMetrics has a series for each secondary region, which a promotion changes.
type regionMetrics struct{ *Cluster }

var (
	lagEntriesMetric = prometheus.NewDesc("raftbus_geo_lag_entries", "Entries that the primary has applied and a majority of the region has not stored.", []string{"region"}, nil)
	lagSecondsMetric = prometheus.NewDesc("raftbus_geo_lag_seconds", "Age of the oldest entry that a majority of the region has not stored.", []string{"region"}, nil)
	maxLagMetric     = prometheus.NewDesc("raftbus_geo_max_lag_seconds", "The maximum lag that is set, or +Inf for none.", nil, nil)
	fencedMetric     = prometheus.NewDesc("raftbus_geo_fenced", "1 while this node is fenced.", nil, nil)
	generationMetric = prometheus.NewDesc("raftbus_generation", "This node's generation, which a forced promotion raises.", nil, nil)
)

func (regionMetrics) Describe(descriptions chan<- *prometheus.Desc) {
	for _, description := range []*prometheus.Desc{lagEntriesMetric, lagSecondsMetric, maxLagMetric, fencedMetric, generationMetric} {
		descriptions <- description
	}
}

func (m regionMetrics) Collect(samples chan<- prometheus.Metric) {
	gauge := func(description *prometheus.Desc, value float64, labels ...string) {
		samples <- prometheus.MustNewConstMetric(description, prometheus.GaugeValue, value, labels...)
	}
	// A node that has lost the leader would report a lag that has stopped growing.
	if lags, heard := m.lags(); time.Since(heard) < m.leaseLimit() {
		for _, region := range slices.Sorted(maps.Keys(lags)) {
			gauge(lagEntriesMetric, float64(lags[region].Entries), region)
			gauge(lagSecondsMetric, lags[region].Age.Seconds(), region)
		}
	}
	seconds := math.Inf(1)
	if limit := m.maxLag(); limit != NoMaxLag {
		seconds = limit.Seconds()
	}
	gauge(maxLagMetric, seconds)
	gauge(fencedMetric, oneIf(m.fenced() != nil))
	gauge(generationMetric, float64(m.Generation()))
}
