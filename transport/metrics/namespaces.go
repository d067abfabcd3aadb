package metrics

import (
	"errors"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
)

// NamespaceLabel names the namespace of a series. It is not "namespace", which Kubernetes gives to every series of a pod.
const NamespaceLabel = "bus_namespace"

// OfNamespace labels every series that a gatherer gives. The gatherer must make its series anew at each call.
func OfNamespace(name string, gatherer prometheus.Gatherer) prometheus.GathererFunc {
	named := []*dto.LabelPair{label(NamespaceLabel, name)}
	return func() ([]*dto.MetricFamily, error) {
		gathered, err := gatherer.Gather()
		for _, family := range gathered {
			for _, sample := range family.Metric {
				sample.Label = slices.Concat(named, sample.Label)
			}
		}
		return gathered, err
	}
}

// Merged is prometheus.Gatherers without its checks, which hash and sort every series. No two gatherers may give the same series.
type Merged []prometheus.Gatherer

// Gather implements prometheus.Gatherer.
func (m Merged) Gather() (merged []*dto.MetricFamily, failures error) {
	byName := map[string]*dto.MetricFamily{}
	for _, gatherer := range m {
		gathered, err := gatherer.Gather()
		failures = errors.Join(failures, err)
		for _, family := range gathered {
			if known := byName[family.GetName()]; known != nil {
				known.Metric = append(known.Metric, family.Metric...)
			} else {
				byName[family.GetName()] = family
				merged = append(merged, family)
			}
		}
	}
	slices.SortFunc(merged, func(a, b *dto.MetricFamily) int { return strings.Compare(a.GetName(), b.GetName()) })
	return merged, failures
}
