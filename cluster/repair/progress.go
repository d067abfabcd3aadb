package repair

import (
	"context"
	"errors"
	"fmt"
	"os"
	"reflect"
	"sync"
	"time"

	"raftbus/cluster/consensus"
	"raftbus/cluster/control"
	"raftbus/cluster/datadir"
	"raftbus/cluster/group"
	"raftbus/cluster/host"
	"raftbus/cluster/member"
	"raftbus/cluster/wait"
	"raftbus/snapshots/durable"
)

// callProgress swaps the two nodes' reports.
var callProgress = control.Call[report, report]{Name: "notes"}

// report is what one node tells another.
type report struct {
	Node string       `json:"node"`
	Mark datadir.Mark `json:"mark"`
	// Yours is the furthest that the sender has seen the receiver.
	Yours  datadir.Mark     `json:"yours"`
	End    consensus.LogEnd `json:"end"`
	Hashes []stateHash      `json:"hashes"`
	// Version is read only by the first release, which ignores the hashes of any other.
	Version string `json:"version"`
}

// Progress remembers how far each peer has come, and tells it so.
//
// A folder or a log that was put back from an old copy looks sound to its node, yet has forgotten
// entries and votes, which Raft does not allow for. Two rules guard against it:
//   - A node that a peer has seen further on than its disk now shows is damaged.
//   - Until it has caught up, a node helps elect nobody whose log is behind that of a voter it can
//     reach. This covers the moments that no peer has recorded.
type Progress struct {
	env            host.Env
	folder         *datadir.Folder
	group          *group.Group
	raft           *consensus.Raft
	calls          *control.Client
	hashes         *Hashes
	version        string
	suggestAddress func(id, address string)
	// began is how far the disk reached when this process opened it.
	began datadir.Mark

	mutex sync.Mutex
	known datadir.Peers
	// longest is the longest log among the voters that answered last, and longestSince when it last changed. That is zero until they have been asked.
	longest      consensus.LogEnd
	longestSince time.Time
}

func newProgress(o MonitorOptions, hashes *Hashes) (*Progress, error) {
	p := &Progress{
		env: o.Env, folder: o.Folder, group: o.Group, raft: o.Group.Raft, calls: o.Calls, hashes: hashes,
		version: o.Version, suggestAddress: o.SuggestAddress, known: o.Folder.ReadPeers(),
	}
	term, termErr := p.raft.Log.Term()
	end, endErr := p.raft.LogEnd()
	p.began = datadir.Mark{Run: datadir.NewID(), Generation: o.Folder.Identity().Generation, Term: term, Index: end.Index()}
	callProgress.Handle(o.Calls.Registry, func(_ context.Context, theirs report) (report, error) {
		if err := p.hear(theirs); err != nil {
			return report{}, err
		}
		return p.reportFor(theirs.Node)
	})
	return p, errors.Join(termErr, endErr)
}

func (p *Progress) reportFor(node string) (report, error) {
	end, err := p.raft.LogEnd()
	p.env.Life.FailOnDamage(err)
	// Unlike the end of the log, what has been applied is never taken back.
	own := datadir.Mark{Run: p.began.Run, Generation: p.folder.Identity().Generation, Term: p.raft.Leader().Term, Index: p.group.Applied()}
	hashes := p.hashes.recent()
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return report{Node: p.raft.ID, Mark: own, Yours: p.known.Marks[node], End: end, Version: p.version, Hashes: hashes}, err
}

// hear fails this node if the report shows that it was rolled back.
func (p *Progress) hear(theirs report) error {
	seen, began := theirs.Yours, p.began
	earlierRun := seen.Run != began.Run && seen.Generation == began.Generation
	if earlierRun && (seen.Term > began.Term || seen.Index > began.Index) {
		other, _ := p.members().Find(theirs.Node)
		err := &durable.DamageError{Path: p.folder.File(datadir.LogName), Cause: fmt.Errorf(
			"it is an old copy: it ends at entry %d in term %d, but %s has seen this node at entry %d in term %d",
			began.Index, began.Term, other.Name, seen.Index, seen.Term)}
		p.env.Life.Fail(err)
		return err
	}
	p.hashes.hear(theirs.Node, theirs.Hashes)
	return nil
}

// members falls back on the remembered ones, for a node that has lost its membership with its log.
func (p *Progress) members() member.List {
	if members := p.raft.Members(); len(members) > 0 {
		return members
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for _, other := range p.known.Members {
		p.suggestAddress(other.ID, other.Address)
	}
	return p.known.Members
}

// run exchanges reports often while the node starts, each second while it is busy, and rarely on an idle cluster.
func (p *Progress) run(ctx context.Context) {
	const shortest, busy, idle = 20 * time.Millisecond, time.Second, 30 * time.Second
	type news struct{ applied, hashed uint64 }
	var told news
	var toldAt time.Time
	for pause, started := shortest, time.Now(); wait.For(ctx, pause); {
		if !p.raft.Started() {
			pause, started = 50*time.Millisecond, time.Now()
			continue
		}
		// A second round after the last change hears what the others made of it.
		latest := news{p.group.Applied(), p.hashes.latest().Index}
		if latest != told || p.group.Readiness.Ready() != nil {
			told, toldAt = latest, time.Time{}
			p.Exchange(ctx)
		} else if time.Since(toldAt) > idle {
			toldAt = time.Now()
			p.Exchange(ctx)
		}
		p.hashes.Judge()
		pause = busy
		if !p.group.Readiness.HasRegistered() {
			pause = min(100*time.Millisecond+time.Since(started)/10, busy)
		}
	}
}

// Exchange swaps reports with every other member, and stores what it has learned.
func (p *Progress) Exchange(ctx context.Context) {
	members := p.members()
	others := members.Without(p.raft.ID)
	answers := wait.All(ctx, p.env.AnswerLimit(), others, func(ctx context.Context, other member.Member) (report, error) {
		own, err := p.reportFor(other.ID)
		if err != nil {
			return report{}, err
		}
		theirs, err := callProgress.Ask(ctx, p.calls, other.ID, own)
		if err != nil {
			return report{}, err
		}
		return theirs, p.hear(theirs)
	})
	if p.env.Life.Live() != nil {
		return
	}
	known := datadir.Peers{Name: p.folder.Identity().Name, Members: members, Marks: map[string]datadir.Mark{}}
	changed := p.record(known, others, answers)
	if _, err := os.Stat(p.folder.File(datadir.PeersName)); err == nil && !changed {
		return
	}
	if err := p.folder.WritePeers(known); err != nil {
		p.env.Log.WarnRarely("cannot record what this node knows of its peers", "error", err)
	}
}

// record fills in the marks of next, and makes it what this node knows.
//
// It takes a peer's mark only from an answer, never from a request. A node that was rolled back
// sends requests with a mark that is too low, and that must not replace the evidence against it.
// It answers only after it has been shown its old mark and has found no fault.
func (p *Progress) record(next datadir.Peers, others member.List, answers []wait.Outcome[report]) (changed bool) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	var longest consensus.LogEnd
	for i, other := range others {
		seen := p.known.Marks[other.ID]
		if answers[i].Err != nil {
			next.Marks[other.ID] = seen
			continue
		}
		theirs := answers[i].Result
		// A node that has restarted reports little until it has applied its log again.
		if theirs.Mark.Generation == seen.Generation {
			theirs.Mark.Index = max(theirs.Mark.Index, seen.Index)
		}
		next.Marks[other.ID] = theirs.Mark
		if other.Voter && longest.Compare(theirs.End) < 0 {
			longest = theirs.End
		}
	}
	if longest != p.longest || p.longestSince.IsZero() {
		p.longest, p.longestSince = longest, time.Now()
	}
	changed = !reflect.DeepEqual(next, p.known)
	p.known = next
	return changed
}

// MayElect reports whether this node may vote for, or stand as, a candidate whose log ends there.
func (p *Progress) MayElect(end consensus.LogEnd) bool {
	if p.env.Life.Err() != nil {
		return false
	}
	// The library makes this check too, but not for a repeated vote, and after a snapshot install by a log that is gone.
	if own, err := p.raft.LogEnd(); err != nil || end.Compare(own) < 0 {
		return false
	}
	if p.group.Readiness.HasRegistered() {
		return true
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.longestSince.IsZero() {
		return false
	}
	// The voter with the longest log may reach no majority, and must not keep the others waiting for good.
	return end.Compare(p.longest) >= 0 || time.Since(p.longestSince) > 5*p.env.LeaseLimit()
}
