package consensus

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/hashicorp/raft"
)

// A leader's append waits once this much is unsynced. The entries are held in memory, and may go to the disk as one write.
const (
	maxUnsyncedBytes   = 8 << 20
	maxUnsyncedEntries = 1024
)

// leaderWriter lets a leader sync its entries while its followers sync theirs. It stands between the
// library and the log, and only the library sees the entries that are not synced yet.
//
// The library takes an entry for stored as soon as StoreLogs returns, so it must hear of no follower's
// copy before awaitSynced. DESIGN.md has the rules that make this safe.
//
// Writes come from one goroutine at a time, the library's main loop. Reads may come from any.
type leaderWriter struct {
	// log syncs every write before it returns.
	log logAndVotes
	// needsFollower reports whether this node leads, and can commit nothing without another voter.
	needsFollower func() bool
	fail          func(error)

	mutex sync.Mutex
	// unsynced continues the log. An entry leaves it only once the log has it. Unless it is empty or err is set, drain is running.
	unsynced []*raft.Log
	// progressed is closed and replaced after each write.
	progressed chan struct{}
	// err is that of a failed write, after which there is no other.
	err error
}

func newLeaderWriter(log logAndVotes, needsFollower func() bool, fail func(error)) *leaderWriter {
	return &leaderWriter{log: log, needsFollower: needsFollower, fail: fail, progressed: make(chan struct{})}
}

// StoreLogs implements raft.LogStore.
func (w *leaderWriter) StoreLogs(entries []*raft.Log) error {
	// A new membership takes effect at once, and may leave this node as the only voter.
	changesMembers := slices.ContainsFunc(entries, func(entry *raft.Log) bool { return entry.Type == raft.LogConfiguration })
	if !changesMembers && w.needsFollower() && w.enqueue(entries) {
		return nil
	}
	return w.afterSync(func() error { return w.log.StoreLogs(entries) })
}

// enqueue refuses entries for which there is no room.
func (w *leaderWriter) enqueue(entries []*raft.Log) bool {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	full := len(w.unsynced)+len(entries) > maxUnsyncedEntries || dataBytes(w.unsynced) >= maxUnsyncedBytes
	if full || w.err != nil {
		return false
	}
	if len(w.unsynced) == 0 {
		go w.drain(slices.Clone(entries))
	}
	w.unsynced = append(w.unsynced, entries...)
	return true
}

func dataBytes(entries []*raft.Log) (size int) {
	for _, entry := range entries {
		size += len(entry.Data)
	}
	return size
}

// drain writes batch, and then whatever has come meanwhile, until nothing is left.
func (w *leaderWriter) drain(batch []*raft.Log) {
	for len(batch) > 0 {
		err := w.log.StoreLogs(batch)
		if err != nil {
			w.fail(err)
		}
		batch = w.noteWritten(len(batch), err)
	}
}

func (w *leaderWriter) noteWritten(count int, err error) (next []*raft.Log) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	close(w.progressed)
	w.progressed, w.err = make(chan struct{}), err
	if err != nil {
		return nil
	}
	w.unsynced = slices.Delete(w.unsynced, 0, count)
	return slices.Clone(w.unsynced)
}

// awaitSynced returns once no entry up to index waits for its sync. After a failed write it fails for any index.
func (w *leaderWriter) awaitSynced(ctx context.Context, index uint64) error {
	for {
		w.mutex.Lock()
		waits, progressed, err := len(w.unsynced) > 0 && w.unsynced[0].Index <= index, w.progressed, w.err
		w.mutex.Unlock()
		if !waits || err != nil {
			return err
		}
		select {
		case <-progressed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// flush returns once the entries that have come so far are synced.
func (w *leaderWriter) flush(ctx context.Context) error {
	_, last := w.unsyncedBounds()
	return w.awaitSynced(ctx, last)
}

// afterSync keeps a write behind the entries that came before it. Like the write itself, it waits for as long as the disk takes.
func (w *leaderWriter) afterSync(write func() error) error {
	if err := w.flush(context.Background()); err != nil {
		return err
	}
	return write()
}

// unsyncedBounds are zeros if all is synced.
func (w *leaderWriter) unsyncedBounds() (first, last uint64) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if len(w.unsynced) == 0 {
		return 0, 0
	}
	return w.unsynced[0].Index, w.unsynced[len(w.unsynced)-1].Index
}

// GetLog implements raft.LogStore. It asks the log second, so that it cannot miss an entry on its way there.
func (w *leaderWriter) GetLog(index uint64, entry *raft.Log) error {
	w.mutex.Lock()
	found := len(w.unsynced) > 0 && index >= w.unsynced[0].Index && index <= w.unsynced[len(w.unsynced)-1].Index
	if found {
		*entry = *w.unsynced[index-w.unsynced[0].Index]
	}
	w.mutex.Unlock()
	if found {
		return nil
	}
	return w.log.GetLog(index, entry)
}

// FirstIndex implements raft.LogStore.
func (w *leaderWriter) FirstIndex() (uint64, error) {
	unsynced, _ := w.unsyncedBounds()
	synced, err := w.log.FirstIndex()
	return cmp.Or(synced, unsynced), err
}

// LastIndex implements raft.LogStore.
func (w *leaderWriter) LastIndex() (uint64, error) {
	_, unsynced := w.unsyncedBounds()
	synced, err := w.log.LastIndex()
	return max(synced, unsynced), err
}

// StoreLog implements raft.LogStore.
func (w *leaderWriter) StoreLog(entry *raft.Log) error { return w.StoreLogs([]*raft.Log{entry}) }

// DeleteRange implements raft.LogStore.
func (w *leaderWriter) DeleteRange(from, to uint64) error {
	return w.afterSync(func() error { return w.log.DeleteRange(from, to) })
}

// Set implements raft.StableStore.
func (w *leaderWriter) Set(key, value []byte) error {
	return w.afterSync(func() error { return w.log.Set(key, value) })
}

// SetUint64 implements raft.StableStore. The library stores a later term before it answers that
// term's leader or candidate, so a former leader never vouches for an entry that it has not synced.
func (w *leaderWriter) SetUint64(key []byte, value uint64) error {
	return w.afterSync(func() error { return w.log.SetUint64(key, value) })
}

// Get implements raft.StableStore.
func (w *leaderWriter) Get(key []byte) ([]byte, error) { return w.log.Get(key) }

// GetUint64 implements raft.StableStore.
func (w *leaderWriter) GetUint64(key []byte) (uint64, error) { return w.log.GetUint64(key) }

// syncedTransport holds back a follower's answer until the leader has synced the entries that it answers for.
type syncedTransport struct {
	silencedTransport
	writer *leaderWriter
}

func (t syncedTransport) AppendEntries(id raft.ServerID, address raft.ServerAddress, request *raft.AppendEntriesRequest,
	reply *raft.AppendEntriesResponse,
) error {
	if err := t.silencedTransport.AppendEntries(id, address, request, reply); err != nil {
		return err
	}
	// The library counts a follower only for the entries of the request, so a heartbeat need not wait.
	var last uint64
	if count := len(request.Entries); count > 0 {
		last = request.Entries[count-1].Index
	}
	return t.writer.awaitSynced(t.running, last)
}

// needsFollower reads the library's own state, which only its main loop changes. That is also the caller.
func (r *Raft) needsFollower() bool {
	library := r.library.Load()
	return library != nil && library.State() == raft.Leader && slices.ContainsFunc(r.configuration().Servers, func(server raft.Server) bool {
		return server.Suffrage == raft.Voter && string(server.ID) != r.ID
	})
}
