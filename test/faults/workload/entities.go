package workload

import (
	"time"

	"raftbus/test/faults/history"
)

// LockDuration is that of every entity.
const LockDuration = 3 * time.Second

// The entities that are received from. Each comes before those that it feeds.
const (
	work = iota
	allEvents
	evenEvents
	relayed
	sessions
	unique
	timed
	expiring
	inbox
	outbox
	audit
	lossy
	sdk
	slow
	// Nothing reads these two before Drain, so their messages live through every fault.
	backlog
	pinned
)

// The paths that a run asks about.
const (
	// Backlog is a queue that only grows until Drain.
	Backlog = "backlog"
	// Pinned holds one old message in its dead-letter queue until ReleasePinned.
	Pinned = "pinned"
	// Relay is a subscription that forwards all it gets.
	Relay = "events/subscriptions/relay"
)

func entities() []history.Entity {
	list := []history.Entity{
		work: {Path: "work"}, allEvents: {Path: "events/subscriptions/all"}, evenEvents: {Path: "events/subscriptions/even"},
		relayed: {Path: "relayed"}, sessions: {Path: "sessions"}, unique: {Path: "unique", Deduplicates: true},
		timed: {Path: "timed"}, expiring: {Path: "expiring"}, inbox: {Path: "inbox"}, outbox: {Path: "outbox"}, audit: {Path: "audit"},
		lossy: {Path: "lossy", Deletes: true}, sdk: {Path: "sdk", Deduplicates: true}, backlog: {Path: Backlog}, pinned: {Path: Pinned},
		slow: {Path: "slow"},
	}
	for i := range list {
		list[i].MaxDeliveries = 1000
	}
	list[work].MaxDeliveries = 3
	return list
}

// NewHistory starts the history of a run.
func NewHistory() *history.History {
	return &history.History{Origin: time.Now(), LockDuration: LockDuration, Entities: entities()}
}

const (
	usual       = `"LockDuration": "3s", "MaxDeliveryCount": 1000`
	deduplicate = usual + `, "RequiresDuplicateDetection": true, "DuplicateDetectionHistoryTimeWindow": "1d"`
	expire      = usual + `, "DefaultMessageTimeToLive": "1s", "DeadLetteringOnMessageExpiration": true`
)

// EntitiesFile is for the nodes' --entities.
const EntitiesFile = `{"UserConfig": {"Namespaces": [{
	"Queues": [
		{"Name": "work", "Properties": {"LockDuration": "3s", "MaxDeliveryCount": 3}},
		{"Name": "relayed", "Properties": {` + usual + `}},
		{"Name": "sessions", "Properties": {` + usual + `, "RequiresSession": true}},
		{"Name": "unique", "Properties": {` + deduplicate + `}},
		{"Name": "timed", "Properties": {` + usual + `}},
		{"Name": "expiring", "Properties": {` + expire + `}},
		{"Name": "inbox", "Properties": {` + usual + `}},
		{"Name": "outbox", "Properties": {` + usual + `}},
		{"Name": "audit", "Properties": {` + usual + `}},
		{"Name": "lossy", "Properties": {` + usual + `}},
		{"Name": "sdk", "Properties": {` + deduplicate + `}},
		{"Name": "slow", "Properties": {` + usual + `}},
		{"Name": "backlog", "Properties": {` + usual + `}},
		{"Name": "pinned", "Properties": {` + expire + `}}
	],
	"Topics": [{"Name": "events", "Subscriptions": [
		{"Name": "all", "Properties": {` + usual + `}},
		{"Name": "even", "Properties": {` + usual + `},
			"Rules": [{"Name": "even", "Properties": {"SqlFilter": {"SqlExpression": "n % 2 = 0"}}}]},
		{"Name": "relay", "Properties": {"ForwardTo": "relayed"},
			"Rules": [{"Name": "third", "Properties": {"SqlFilter": {"SqlExpression": "n % 3 = 0"}}}]}
	]}]
}]}}`
