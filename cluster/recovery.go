package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/hashicorp/raft"

	"raftbus/cluster/logstore"
	"raftbus/fsm"
	"raftbus/snapshots"
)

// Recovery is a stopped node that is about to carry its cluster on alone. It holds the data folder until Close.
type Recovery struct {
	*Stopped
	Survivor Survivor
	self     member
	dropped  []member
}

// Survivor is what a node would bring to a recovered cluster.
type Survivor struct {
	Name      string `json:"name"`
	ClusterID string `json:"clusterId"`
	// Term and then Index say which of several survivors has the most. LastEntry is when that entry was made.
	Term      uint64    `json:"term"`
	Index     uint64    `json:"index"`
	LastEntry time.Time `json:"lastEntry"`
	Entities  int       `json:"entities"`
	Messages  int64     `json:"messages"`
	// Superseded means that the node has met a later generation, which may still be serving.
	Superseded bool `json:"superseded,omitempty"`
	// Dropped names the other members, and Listening those of them whose address takes connections.
	Dropped   []string `json:"dropped"`
	Listening []string `json:"listening,omitempty"`
}

// PlanRecovery reads a survivor's data folder. It refuses while a majority of the voters seems to be left.
func PlanRecovery(ctx context.Context, dataDir string) (*Recovery, error) {
	// Working files go among the live bodies, which every start discards.
	s, err := openStopped(ctx, dataDir, filepath.Join(dataDir, bodiesName), vfs.Default.Lock)
	if err != nil {
		return nil, err
	}
	r := &Recovery{Stopped: s}
	if err := r.plan(ctx); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return r, nil
}

func (r *Recovery) plan(ctx context.Context) error {
	if r.own.Cluster == "" || r.Machine.Namespace().Revision == 0 {
		return fmt.Errorf("%s does not hold a working member of a cluster, so there is nothing to recover from", r.folder.path)
	}
	r.self = member{ID: r.own.Node, Name: r.own.Name}
	r.Survivor = Survivor{Name: r.own.Name, ClusterID: r.own.Cluster, Term: r.reached.Term, Index: r.reached.Index, LastEntry: r.Machine.Now().Std()}
	r.Survivor.Entities, r.Survivor.Messages = r.count()
	r.Survivor.Superseded = r.own.Superseded != 0
	var others []member
	for _, server := range r.reached.Configuration.Servers {
		if listed := memberOf(server); listed.ID == r.own.Node {
			r.self = listed
		} else {
			others = append(others, listed)
		}
	}
	r.dropped = others
	var left []string
	if r.self.Voter && r.Damage == nil && !r.own.Fenced {
		left = append(left, r.self.Name)
	}
	for i, answer := range askAll(ctx, time.Second, others, takesConnections) {
		r.Survivor.Dropped = append(r.Survivor.Dropped, others[i].Name)
		if answer.err != nil {
			continue
		}
		if r.Survivor.Listening = append(r.Survivor.Listening, others[i].Name); others[i].Voter {
			left = append(left, others[i].Name)
		}
	}
	if voters := len(votersOf(append(others, r.self))); len(left) >= majorityOf(voters) {
		return fmt.Errorf("the cluster needs no recovery, since a majority of its %d voters is left (%s): start this node as usual. "+
			"If those addresses now belong to other processes, stop them first", voters, strings.Join(left, ", "))
	}
	return ctx.Err()
}

func takesConnections(ctx context.Context, node member) (nothing, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", node.Address)
	if err != nil {
		return nothing{}, err
	}
	return nothing{}, conn.Close()
}

// Commit makes the survivor the only voter, in a new generation. If it is interrupted, run it again.
func (r *Recovery) Commit() error {
	store, err := snapshots.OpenStore(r.folder.file(snapshotsName), r.storeOptions())
	if err != nil {
		return err
	}
	if store.Index() > r.reached.Index {
		return fmt.Errorf("too little of %s can be read to recover from it: %w", r.folder.path, r.Damage)
	}
	if err := r.keepDamagedLog(); err != nil {
		return err
	}
	// The fence comes first, so that no node runs from half a recovery.
	r.own.Fenced = true
	if err := r.folder.save(r.own); err != nil {
		return err
	}
	// With a new id and history, the node is a stranger even to a generation of the same number that it has never heard of.
	r.own = identity{
		Node: newID(), Name: r.own.Name, LogStore: r.own.LogStore, Cluster: r.own.Cluster, History: history{ID: newID()},
		Generation: nextGeneration(r.dropped, r.self.Region, max(r.own.Generation, r.own.Pledge, r.own.Superseded, uint64(r.Machine.Generation()))),
	}
	return r.continueAlone(store, r.self, false, r.listDropped())
}

// listDropped is a batch that records the members whose role follows from their region, or nil.
// That leaves out voters that are spread over regions, and a replica beside the voters.
func (r *Recovery) listDropped() []byte {
	all := append(slices.Clone(r.dropped), r.self)
	voters := votersOf(all)
	if !hasReplicas(all) || spansRegions(voters) {
		return nil
	}
	listed := slices.DeleteFunc(slices.Clone(r.dropped), func(m member) bool { return m.Replica && len(inRegion(voters, m.Region)) > 0 })
	return unnumbered(nil, &fsm.SetClusterValue{Key: droppedKey, Value: encodeSetting(r.own.Cluster, r.own.Generation, listed)})
}

// keepDamagedLog copies the log aside, since the entries from its damage on, or from one that cannot be applied, are in no recovered state.
func (r *Recovery) keepDamagedLog() error {
	log := r.folder.file(logName)
	if _, err := os.Stat(log); r.Damage == nil || errors.Is(err, os.ErrNotExist) {
		return nil
	}
	return os.CopyFS(r.folder.file("damaged-log-"+newID()), os.DirFS(log))
}

// continueAlone starts the generation of s.own, in a snapshot with this node as the one member.
// The batches go into that state. It then empties the log and, last, stores the identity.
func (s *Stopped) continueAlone(store *snapshots.Store, self member, hold bool, batches []byte) error {
	index, term := s.reached.Index+1, s.reached.Term
	// A generation that this state never saw may have used its sequence numbers, so none is skipped.
	for next := max(s.Machine.Generation(), 1) + 1; uint64(next) <= s.own.Generation; next++ {
		batches = unnumbered(batches, &fsm.NewGeneration{Generation: next, Hold: hold})
	}
	// The stamp stays where it is, so that nothing expires before the hold.
	entry := fsm.SealEntry(s.Machine.Now(), batches)
	if err := s.apply(&raft.Log{Index: index, Term: term, Type: raft.LogCommand, Data: entry}); err != nil {
		return err
	}
	self.ID, self.Replica = s.own.Node, false
	alone := raft.Configuration{Servers: []raft.Server{{ID: raft.ServerID(self.ID), Address: self.record()}}}
	sink, err := store.Create(raft.SnapshotVersionMax, index, term, alone, index, nil)
	if err != nil {
		return err
	}
	capture, err := s.bodies.Capture(s.Machine.Snapshot(), store)
	if err != nil {
		return err
	}
	defer capture.Release()
	if err := capture.Persist(sink); err != nil {
		return err
	}
	if err := sink.Close(); err != nil {
		return err
	}
	if err := logstore.Start(s.folder.file(logName), s.logOptions(), max(term, s.own.Generation*termsPerGeneration)); err != nil {
		return err
	}
	// The version stays as it was, so a recovery or a restore takes no rollback away.
	s.own.MachineVersion = s.Machine.Version()
	return s.folder.save(s.own)
}

func (s *Stopped) count() (entities int, messages int64) {
	ids := s.Machine.EntityIDs()
	for _, id := range ids {
		info, _ := s.Machine.Entity(id)
		messages += info.Messages()
	}
	return len(ids), messages
}
