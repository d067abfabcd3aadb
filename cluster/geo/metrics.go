package geo

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// collector has a series for each secondary region, which a promotion changes.
type collector struct {
	site
	lag *LagTracker
}

// Collector has the metrics of regions.
func (r *Regions) Collector() prometheus.Collector { return collector{r.site, r.Lag} }

var (
	lagEntriesMetric = prometheus.NewDesc("raftbus_geo_lag_entries", "Entries that the primary has applied and a majority of the region has not stored.", []string{"region"}, nil)
	lagSecondsMetric = prometheus.NewDesc("raftbus_geo_lag_seconds", "Age of the oldest entry that a majority of the region has not stored.", []string{"region"}, nil)
	maxLagMetric     = prometheus.NewDesc("raftbus_geo_max_lag_seconds", "The maximum lag that is set, or +Inf for none.", nil, nil)
	fencedMetric     = prometheus.NewDesc("raftbus_geo_fenced", "1 while this node is fenced.", nil, nil)
	generationMetric = prometheus.NewDesc("raftbus_generation", "This node's generation, which a forced promotion raises.", nil, nil)
)

func (collector) Describe(descriptions chan<- *prometheus.Desc) {
	for _, description := range []*prometheus.Desc{lagEntriesMetric, lagSecondsMetric, maxLagMetric, fencedMetric, generationMetric} {
		descriptions <- description
	}
}

func (m collector) Collect(samples chan<- prometheus.Metric) {
	gauge := func(description *prometheus.Desc, value float64, labels ...string) {
		samples <- prometheus.MustNewConstMetric(description, prometheus.GaugeValue, value, labels...)
	}
	// A node that has lost the leader would report a lag that has stopped growing.
	if lags, heard := m.lag.Current(); time.Since(heard) < m.env.LeaseLimit() {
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
	fenced := 0.0
	if m.identity().Fenced {
		fenced = 1
	}
	gauge(fencedMetric, fenced)
	gauge(generationMetric, float64(m.identity().Generation))
}
