package geo

import (
	"encoding/json"
	"time"

	"raftbus/cluster/datadir"
	"raftbus/cluster/member"
	"raftbus/fsm"
)

// The cluster values of regions.
const (
	maxLagKey = "geo/max-lag"
	// promotingKey names the region that is being given the votes.
	promotingKey = "geo/promoting"
	// droppedKey lists the members that a recovery dropped from a cluster of a primary and its secondaries.
	droppedKey = "geo/dropped"
)

// setting is valid for one generation of one cluster. A forced promotion, a recovery or a
// restore therefore ends it at once, also for the entries that are still to be applied.
type setting[T any] struct {
	Cluster    string `json:"cluster"`
	Generation uint64 `json:"generation"`
	Value      T      `json:"value"`
}

// set makes the command that stores a setting for the generation of own.
func set[T time.Duration | string | member.List](own *datadir.Identity, key string, value T) *fsm.SetClusterValue {
	encoded, _ := json.Marshal(setting[T]{own.Cluster, own.Generation, value}) // Numbers and strings always encode.
	return &fsm.SetClusterValue{Key: key, Value: encoded}
}

func readSetting[T any](s site, key string, otherwise T) T {
	stored := s.group.Value(key)
	if stored == nil {
		return otherwise
	}
	var found setting[T]
	own := s.identity()
	if json.Unmarshal(stored, &found) != nil || found.Cluster != own.Cluster || found.Generation != own.Generation {
		return otherwise
	}
	return found.Value
}

func (s site) maxLag() time.Duration { return readSetting(s, maxLagKey, NoMaxLag) }

// promoting is the region that is being given the votes, or empty.
func (s site) promoting() string { return readSetting(s, promotingKey, "") }
