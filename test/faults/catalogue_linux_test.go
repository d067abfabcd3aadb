package faults

import (
	"math/rand/v2"
	"slices"
	"strings"
)

// fault is one way to hurt a cluster that is whole.
type fault struct {
	// kind is a row of the table in docs/guarantees.md.
	kind, name string
	// weight is how often it comes in one round of the catalogue. Slow faults have less.
	weight int
	inject func(*run)
}

func (f fault) String() string { return f.kind + " " + f.name }

var catalogue = []fault{
	{"F1", "kill-leader", 5, func(r *run) { r.kill(r.leader()) }},
	{"F1", "kill-follower", 2, func(r *run) { r.kill(r.follower()) }},
	{"F1", "kill-two", 3, func(r *run) { r.kill(r.except(r.anyNode())...) }},
	{"F1", "kill-all", 2, func(r *run) { r.kill(r.nodes()...) }},
	{"F1", "pause", 4, pauseBriefly},
	{"F1", "pause-leader-beyond-locks", 1, pauseLeaderBeyondLocks},

	{"F2", "power-cut-one", 4, func(r *run) { r.powerCut(r.anyNode()) }},
	{"F2", "power-cut-all", 5, func(r *run) { r.powerCut(r.nodes()...) }},
	{"F2", "crash-then-power-cut", 3, crashThenPowerCut},
	{"F2", "power-cut-before-leader-syncs", 3, powerCutBeforeLeaderSyncs},

	{"F3", "isolate-leader", 4, isolateLeader},
	{"F3", "isolate-and-kill", 2, isolateAndKill},
	{"F3", "one-way", 4, cutOneWay},
	{"F3", "bridge", 3, bridge},
	{"F3", "flapping", 2, flap},
	{"F3", "slow-links", 2, slowLinks},
	{"F3", "reset-connections", 3, func(r *run) { r.network.Reset() }},
	{"F3", "reset-lagging-link", 2, resetLaggingLink},
	{"F3", "lasting", 1, lastingPartition},

	{"F4", "flip-bits", 3, damage(flipBits)},
	{"F4", "truncate", 2, damage(truncate)},
	{"F4", "delete", 2, damage(remove)},
	{"F4", "old-copy", 1, oldCopy},
	{"F4", "old-copy-beside-stale-node", 1, oldCopyBesideStaleNode},

	{"F5", "disk-full", 2, diskFull},
	{"F5", "sync-error", 2, syncError},
	{"F5", "disk-stall", 3, diskStall},
	{"F5", "disk-hang", 1, diskHang},

	{"F6", "crash-in-append", 4, crashInAppend},
	{"F6", "crash-in-snapshot", 4, crashInSnapshot},
	{"F6", "crash-in-compaction", 2, crashInCompaction},
	{"F6", "crash-in-install", 2, crashInInstall},
	{"F6", "crash-in-start", 2, crashInStart},
	{"F6", "crash-in-repair", 1, crashInRepair},
	{"F6", "torn-vote", 2, tornVote},

	{"F7", "deposed-leader-returns", 1, deposedLeaderReturns},

	{"F8", "wipe", 2, func(r *run) { r.anyNode().wipe() }},
	{"F8", "wipe-beside-stale-node", 1, wipeBesideStaleNode},
	{"F8", "stop-gracefully", 2, stopGracefully},
	{"F8", "add-node", 1, addDuringFault},
	{"F8", "remove-node", 1, removeDuringFault},
	{"F8", "transfer-leadership", 2, transferDuringFault},
	{"F8", "rolling-restart", 1, rollingRestart},
	{"F8", "restored-member", 1, restoredMember},

	{"F9", "clock-back", 2, clockBack},
	{"F9", "clock-far-ahead", 2, clockFarAhead},
	{"F9", "clock-skew", 1, clockSkew},
	{"F9", "all-clocks-jump", 1, allClocksJump},

	{"F10", "cut-clients", 3, cutClients},
	{"F10", "stalled-reader", 1, stalledReader},

	{"F14", "two-at-once", 6, twoAtOnce},
}

// deal draws count faults from shuffled rounds of the catalogue. With names, it draws only the faults of those names or kinds.
func deal(seed uint64, count int, names ...string) []fault {
	return dealFrom(catalogue, seed, count, names...)
}

func dealFrom(faults []fault, seed uint64, count int, names ...string) []fault {
	var round, schedule []fault
	for _, f := range faults {
		if len(names) == 0 || slices.Contains(names, f.kind) {
			round = append(round, slices.Repeat([]fault{f}, f.weight)...)
		} else if slices.Contains(names, f.name) {
			round = append(round, f)
		}
	}
	if len(round) == 0 {
		panic("no fault is called " + strings.Join(names, " or "))
	}
	for random := rand.New(rand.NewPCG(seed, seed)); len(schedule) < count; schedule = append(schedule, round...) {
		random.Shuffle(len(round), func(i, j int) { round[i], round[j] = round[j], round[i] })
	}
	return schedule[:count]
}
