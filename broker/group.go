package broker

import (
	"context"

	"raftbus/fsm"
	"raftbus/fsm/message"
	"raftbus/fsm/model"
)

// Group is all that the broker needs of the Raft group that replicates its namespace.
type Group interface {
	Replica
	Capacity
	// Stream is the current one. It never blocks.
	Stream() Stream
	Bodies() BodyStore
	// Observe adds an observer, from the next entry on.
	Observe(Observer)
}

// Replica is this node's copy of the group's state.
type Replica interface {
	// View runs read while no entry is being applied. read must only query, and must not call View.
	View(read func(*fsm.Machine))
	// Barrier returns once this replica has every write that was acknowledged before the call.
	Barrier(ctx context.Context) error
	// CatchUp gives what Barrier gives without a write to the log, and reports false if it cannot do so quickly.
	CatchUp(ctx context.Context) bool
	// Now is the log's time, which goes on while the node is cut off.
	Now() message.Time
	MachineVersion() uint32
}

// Capacity says whether the group's members can take more messages.
type Capacity interface {
	// RoomForSends is nil unless a member's disk is nearly full.
	RoomForSends() *model.Error
	// Throttled is nil unless sends must wait for the secondary region.
	Throttled() error
	// MemoryBudget is that of the member with the least memory.
	MemoryBudget() fsm.MemoryBudget
	// DiskRoom is the bytes that this node may still write.
	DiskRoom() int64
}

// Stream is this node's ordered sequence of commands. Receivers and uploads belong to one stream, and end with it.
// Two values are the same stream if they are equal.
type Stream interface {
	// Epoch is zero until the stream has registered.
	Epoch() fsm.Epoch
	// Submit never blocks, and keeps no reference to the command. Unless nil, done runs exactly once, never inside Submit.
	Submit(command fsm.Command, done func(fsm.Result, error))
	// SubmitBulk is Submit for sends, which other commands may overtake.
	SubmitBulk(command fsm.Command, done func(fsm.Result, error))
	// Unfinished reports whether the machine still works on a command that the log has.
	Unfinished() bool
}

// Observer hears what the log does. Its methods never run at the same time as each other or as a command's callback.
type Observer interface {
	// Applied is called for every entry, after its commands' callbacks, with the current stream.
	Applied(s Stream, effects *fsm.Effects)
	// StreamEnded is called after the stream's pending commands have failed.
	StreamEnded(s Stream)
}

// BodyStore has the bytes of messages and session states. Callers must not change the bytes that they get.
type BodyStore interface {
	// FetchPart may wait for the disk. It fails with bodies.ErrNoBlob once the blob is freed.
	FetchPart(blob model.BlobID, part uint32) ([]byte, error)
	// ReadPart is FetchPart that leaves nothing in memory.
	ReadPart(blob model.BlobID, part uint32) ([]byte, error)
	// PartInMemory never waits for the disk.
	PartInMemory(blob model.BlobID, part uint32) ([]byte, bool)
	// Pin keeps a blob readable until Unpin, even if it is freed meanwhile.
	Pin(blob model.BlobID)
	Unpin(blob model.BlobID)
}
