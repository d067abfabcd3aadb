package memory

// Shares divide a node's memory limit. All are in bytes.
type Shares struct {
	Limit int64
	// Runtime is where the garbage collector tries to keep the process. The rest of the limit is
	// for what is allocated while a collection runs.
	Runtime int64
	// State is for the replicated state, as Machine.MemoryBytes counts it.
	State int64

	// Bodies is the most that the body store's caches and Pebble's memtables take, while the disk falls behind.
	Bodies int64

	// SmallSends and LargeSends are for sends that have no answer yet, and Transactions for open ones.
	SmallSends, LargeSends, Transactions int64
	// Incoming is for messages of several frames and for HTTP requests, from their first byte to their answer.
	Incoming int64
	// Unanswered is for the AMQP transfers that wait for an answer. Reading pauses beyond it.
	Unanswered int64
	// Outgoing is for message bodies on their way to receivers.
	Outgoing int64
	// Connections is for the buffers and links of clients' connections.
	Connections int64
}

// storageBytes is what a busy node needs whatever its limit: the caches of the log and of bodies,
// Pebble's memtables, and the entries on their way between nodes.
const storageBytes = 96 << 20

// Shares divides the limit. Buffers grow with it only as far as more of them is of any use.
func (l Limit) Shares() Shares {
	limit := int64(l.OrDetected())
	s := Shares{
		Limit:        limit,
		Runtime:      limit - limit/8,
		Bodies:       min(max(limit/8, 32<<20), 128<<20),
		SmallSends:   min(limit/64, 32<<20),
		LargeSends:   min(limit/16, 256<<20),
		Transactions: min(limit/32, 256<<20),
		Incoming:     min(limit/8, 1<<30),
		Unanswered:   min(limit/64, 128<<20),
		Outgoing:     min(limit/16, 256<<20),
		Connections:  min(limit/8, 2<<30),
	}
	// The buffers are never all full at once, and then they borrow from the room beside the state.
	buffers := (s.SmallSends + s.LargeSends + s.Transactions + s.Incoming + s.Unanswered + s.Outgoing + s.Connections) / 2
	// The state must fit twice. A snapshot or a hash keeps the old copy of every page that changes
	// while it runs, and a node that installs a snapshot has the old state until the new one is
	// whole. Another half of its size lets the garbage collector work even then.
	s.State = max((limit-storageBytes-buffers)*2/5, limit/16)
	return s
}
