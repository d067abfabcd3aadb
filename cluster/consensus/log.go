package consensus

import (
	"context"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"raftbus/cluster/wait"
)

// LogEnd is the term and the index of a log's last entry. It is an array because that is its form on the wire.
type LogEnd [2]uint64

// Term is that of the last entry.
func (e LogEnd) Term() uint64 { return e[0] }

// Index is that of the last entry.
func (e LogEnd) Index() uint64 { return e[1] }

// Compare orders logs as Raft does: the more up to date is the greater.
func (e LogEnd) Compare(other LogEnd) int { return slices.Compare(e[:], other[:]) }

// LogEnd is where the synced part of this node's log ends, or its snapshot if that reaches further.
func (r *Raft) LogEnd() (end LogEnd, err error) {
	if snapshot := r.Snapshots.Latest(); snapshot != nil {
		end = LogEnd{snapshot.Meta().Term, snapshot.Meta().Index}
		snapshot.Release()
	}
	_, index := r.Log.Bounds()
	if index <= end.Index() {
		return end, nil
	}
	term, err := r.TermAt(index)
	if err != nil {
		return end, err
	}
	return LogEnd{term, index}, nil
}

// TermAt is the term of an entry in the log.
func (r *Raft) TermAt(index uint64) (uint64, error) {
	var entry raft.Log
	err := r.Log.GetLog(index, &entry)
	return entry.Term, err
}

// CommandAt is the data of an entry for the state machine. It is nil for any other entry, and for one that cannot be read.
func (r *Raft) CommandAt(index uint64) []byte {
	var entry raft.Log
	if r.Log.GetLog(index, &entry) != nil || entry.Type != raft.LogCommand {
		return nil
	}
	return entry.Data
}

// LastIndex counts entries that are not committed or synced too.
func (r *Raft) LastIndex() uint64 { return r.library.Load().LastIndex() }

// CommitIndex is the last entry that this process knows to be committed.
func (r *Raft) CommitIndex() uint64 { return r.library.Load().CommitIndex() }

// Stored is how far a peer's disk is known to hold this node's log, as leader of term. It is zero if that is unknown.
func (r *Raft) Stored(id string, term uint64) uint64 {
	return r.transport.Stored(raft.ServerID(id), term)
}

// SnapshotSizes describes the newest snapshot, and is zero if there is none.
type SnapshotSizes struct {
	Index uint64
	// StateBytes leaves out the message bodies, and AllBytes counts them.
	StateBytes, AllBytes int64
}

// LatestSnapshot does no I/O.
func (r *Raft) LatestSnapshot() SnapshotSizes {
	snapshot := r.Snapshots.Latest()
	if snapshot == nil {
		return SnapshotSizes{}
	}
	defer snapshot.Release()
	return SnapshotSizes{snapshot.Meta().Index, snapshot.StateBytes(), snapshot.Meta().Size}
}

// Compact deletes the entries that the newest snapshot covers, apart from a tail of about tailBytes.
//
// For a follower that is in contact it keeps more, up to mostBytes and the snapshot's size. Otherwise
// the log could pass a snapshot while that is on its way, and the follower would need another, without end.
func (r *Raft) Compact(ctx context.Context, tailBytes, mostBytes int64) error {
	snapshot := r.LatestSnapshot()
	if snapshot.Index == 0 {
		return nil
	}
	tail := r.Log.Reach(snapshot.Index, tailBytes)
	furthest := r.Log.Reach(snapshot.Index, mostBytes+snapshot.AllBytes)
	keep := min(tail, max(r.transport.Needed(), furthest), snapshot.Index+1)
	for {
		more, err := r.Log.TrimStep(keep)
		if err != nil || !more || !wait.For(ctx, 5*time.Millisecond) {
			return err
		}
	}
}
