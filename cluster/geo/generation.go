package geo

import (
	"slices"

	"raftbus/cluster/datadir"
	"raftbus/cluster/group"
	"raftbus/cluster/member"
	"raftbus/fsm"
)

// A forced promotion, a recovery and a restore each start a generation, by the rules in this file.

// NextGeneration is the region's first number after highest. The regions take the numbers in turn, so two that
// take over unknown to each other never share one: their leaders would then overwrite each other's logs.
func NextGeneration(members member.List, region string, highest uint64) uint64 {
	names := member.Distinct(append(members.Regions(), region))
	for names[highest%uint64(len(names))] != region {
		highest++
	}
	return highest + 1
}

// FirstTerm is the least term of a generation. It is far above those that the generation before may go on to use.
func FirstTerm(generation uint64) uint64 {
	const termsPerGeneration = 1_000_000
	return generation * termsPerGeneration
}

// AppendGenerations appends the commands that take a machine from one generation to a later one. They void all locks and
// move the sequence numbers on. No generation is skipped, since one that this log never saw may have used its numbers.
func AppendGenerations(batches []byte, from uint32, to uint64, pauseTimers bool) []byte {
	for next := max(from, 1) + 1; uint64(next) <= to; next++ {
		batches = group.Unnumbered(batches, &fsm.NewGeneration{Generation: next, PauseTimers: pauseTimers})
	}
	return batches
}

// RecordDropped is a batch for a recovery into the generation of own, or nil. It lists the dropped members whose
// role follows from their region when they return. That leaves out voters that are spread over regions, and a replica beside the voters.
func RecordDropped(own *datadir.Identity, survivor member.Member, dropped member.List) []byte {
	all := append(slices.Clone(dropped), survivor)
	voters := all.Voters()
	if !all.HasReplicas() || voters.SpansRegions() {
		return nil
	}
	listed := dropped.Where(func(m member.Member) bool { return !m.Replica || len(voters.InRegion(m.Region)) == 0 })
	return group.Unnumbered(nil, set(own, droppedKey, listed))
}

func (s site) machineGeneration() (generation uint32) {
	s.group.View(func(machine *fsm.Machine) { generation = machine.Generation() })
	return generation
}
