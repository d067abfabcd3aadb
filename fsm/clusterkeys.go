package fsm

import (
	"maps"
	"slices"
)

// ClusterKeys lists what SetClusterValue has stored, in order.
func (m *Machine) ClusterKeys() []string { return slices.Sorted(maps.Keys(m.values)) }
