package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"raftbus/snapshots"
)

// A folder or a log that was put back from an old copy looks sound to its node, yet has forgotten
// entries and votes. Nodes therefore compare notes, and two things follow from them:
//   - A node that a peer has seen further on than its disk now shows is damaged.
//   - Until it has caught up, a node helps elect nobody whose log is behind that of a voter it can
//     reach. This covers the moments that no note has recorded.
const (
	callNotes = "notes"
	peersName = "peers.json"
)

// mark is a point that a node's disk has reached, and can never fall behind within one generation.
type mark struct {
	// Run tells one process from the next.
	Run        string `json:"run"`
	Generation uint64 `json:"generation"`
	Term       uint64 `json:"term"`
	Index      uint64 `json:"index"`
}

// logEnd is the term and the index of a log's last entry, which order logs as Raft does.
type logEnd [2]uint64

func (e logEnd) before(other logEnd) bool { return slices.Compare(e[:], other[:]) < 0 }

// notes is what one node tells another.
type notes struct {
	Node string `json:"node"`
	Mark mark   `json:"mark"`
	// Yours is the furthest that the sender has seen the receiver.
	Yours  mark        `json:"yours"`
	End    logEnd      `json:"end"`
	Hashes []stateHash `json:"hashes"`
	// Version is read only by the first release, which ignores the hashes of any other.
	Version string `json:"version"`
}

// peers is what a node remembers of the others. A repair finds them by it when the log is unreadable.
type peers struct {
	Name    string          `json:"name"`
	Members []member        `json:"members"`
	Marks   map[string]mark `json:"marks"`
}

// readPeers gives nothing for a damaged file, since the next notes replace it.
func (f *folder) readPeers() (known peers) {
	if snapshots.ReadRecord(f.file(peersName), &known) != nil {
		return peers{}
	}
	return known
}

type notebook struct {
	// began is how far the disk reached when this process opened it.
	began mark

	mutex sync.Mutex
	known peers
	// bar is the longest log among the voters that answered last, and barSince when it last changed. It is zero until they have been asked.
	bar      logEnd
	barSince time.Time
}

// openNotebook must come before anything can change the log.
func (c *Cluster) openNotebook() error {
	term, termErr := c.log.Term()
	end, endErr := c.logEnd()
	c.notebook.began = mark{Run: newID(), Generation: c.Generation(), Term: term, Index: end[1]}
	c.notebook.known = c.folder.readPeers()
	return errors.Join(termErr, endErr)
}

func (c *Cluster) logEnd() (end logEnd, err error) {
	if snapshot := c.snapshots.Latest(); snapshot != nil {
		end = logEnd{snapshot.Meta().Term, snapshot.Meta().Index}
		snapshot.Release()
	}
	var last raft.Log
	if _, index := c.log.Bounds(); index > end[1] {
		if err = c.log.GetLog(index, &last); err == nil {
			end = logEnd{last.Term, last.Index}
		}
	}
	return end, err
}

func (c *Cluster) notesFor(node string) (notes, error) {
	end, err := c.logEnd()
	c.failOnDamage(err)
	// Unlike the end of the log, what has been applied is never taken back.
	own := mark{Run: c.notebook.began.Run, Generation: c.Generation(), Term: c.leader().term, Index: c.applied.Load()}
	hashes := c.comparison.recent()
	c.notebook.mutex.Lock()
	defer c.notebook.mutex.Unlock()
	return notes{Node: c.NodeID(), Mark: own, Yours: c.notebook.known.Marks[node], End: end, Version: c.config.Version, Hashes: hashes}, err
}

// readNotes fails this node if they show that it was rolled back.
func (c *Cluster) readNotes(theirs notes) error {
	seen, began := theirs.Yours, c.notebook.began
	if seen.Run != began.Run && seen.Generation == began.Generation && (seen.Term > began.Term || seen.Index > began.Index) {
		other, _ := findMember(c.knownMembers(), theirs.Node)
		err := &snapshots.DamageError{Path: c.folder.file(logName), Cause: fmt.Errorf(
			"it is an old copy: it ends at entry %d in term %d, but %s has seen this node at entry %d in term %d",
			began.Index, began.Term, other.Name, seen.Index, seen.Term)}
		c.fail(err)
		return err
	}
	c.comparison.hear(theirs)
	return nil
}

func (c *Cluster) answerNotes(_ context.Context, theirs notes) (notes, error) {
	if err := c.readNotes(theirs); err != nil {
		return notes{}, err
	}
	return c.notesFor(theirs.Node)
}

// knownMembers falls back on the remembered ones, for a node that has lost its membership with its log.
func (c *Cluster) knownMembers() []member {
	if members := c.members(); len(members) > 0 {
		return members
	}
	c.notebook.mutex.Lock()
	defer c.notebook.mutex.Unlock()
	for _, other := range c.notebook.known.Members {
		c.port.learned.LoadOrStore(other.ID, other.Address)
	}
	return c.notebook.known.Members
}

// keepNotes compares notes often while the node starts, each second while it is busy, and rarely on an idle cluster.
func (c *Cluster) keepNotes(ctx context.Context) {
	const shortest, busy, idle = 20 * time.Millisecond, time.Second, 30 * time.Second
	var told [2]uint64
	var toldAt time.Time
	for wait, started := shortest, time.Now(); pause(ctx, wait); {
		if c.raft.Load() == nil {
			wait, started = 50*time.Millisecond, time.Now()
			continue
		}
		// A second round after the last change hears what the others made of it.
		news := [2]uint64{c.applied.Load(), c.comparison.latest().Index}
		if news != told || c.Ready() != nil {
			told, toldAt = news, time.Time{}
			c.compareNotes(ctx)
		} else if time.Since(toldAt) > idle {
			toldAt = time.Now()
			c.compareNotes(ctx)
		}
		c.judgeHashes()
		if wait = busy; !c.standing.hasRegistered() {
			wait = min(100*time.Millisecond+time.Since(started)/10, busy)
		}
	}
}

func (c *Cluster) compareNotes(ctx context.Context) {
	members := c.knownMembers()
	others := slices.DeleteFunc(slices.Clone(members), func(m member) bool { return m.ID == c.NodeID() })
	answers := askAll(ctx, 2*c.silenceLimit(), others, func(ctx context.Context, other member) (notes, error) {
		own, err := c.notesFor(other.ID)
		if err != nil {
			return notes{}, err
		}
		theirs, err := callNode[notes](ctx, c, other.ID, callNotes, own)
		if err != nil {
			return notes{}, err
		}
		return theirs, c.readNotes(theirs)
	})
	if c.Live() != nil {
		return
	}
	known, changed := c.notebook.record(peers{Name: c.Name(), Members: members, Marks: map[string]mark{}}, others, answers)
	if _, err := os.Stat(c.folder.file(peersName)); changed || err != nil {
		if err := snapshots.WriteRecord(c.folder.file(peersName), c.folder.identity().version(), known); err != nil {
			c.throttle.warn("cannot record what this node knows of its peers", "error", err)
		}
	}
}

// record takes marks from answers only: a node answers once it has passed the mark that it was shown.
func (n *notebook) record(next peers, others []member, answers []outcome[notes]) (known peers, changed bool) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	var bar logEnd
	for i, other := range others {
		seen := n.known.Marks[other.ID]
		if theirs := answers[i].result; answers[i].err == nil {
			if theirs.Mark.Generation == seen.Generation {
				theirs.Mark.Index = max(theirs.Mark.Index, seen.Index)
			}
			if seen = theirs.Mark; other.Voter && bar.before(theirs.End) {
				bar = theirs.End
			}
		}
		next.Marks[other.ID] = seen
	}
	if bar != n.bar || n.barSince.IsZero() {
		n.bar, n.barSince = bar, time.Now()
	}
	changed, n.known = !reflect.DeepEqual(next, n.known), next
	return next, changed
}

// mayElect reports whether this node may vote for, or stand as, a candidate whose log ends there.
func (c *Cluster) mayElect(term, index uint64) bool {
	if c.Err() != nil {
		return false
	} else if c.standing.hasRegistered() {
		return true
	}
	n := &c.notebook
	n.mutex.Lock()
	defer n.mutex.Unlock()
	// The voter with the longest log may reach no majority, and must not hold up the others for good.
	return !n.barSince.IsZero() && (!logEnd{term, index}.before(n.bar) || time.Since(n.barSince) > 5*c.leaseLimit())
}
