package repair

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"sync"

	"raftbus/cluster/datadir"
	"raftbus/cluster/group"
	"raftbus/cluster/host"
	"raftbus/cluster/member"
	"raftbus/snapshots/durable"
)

// progress remembers how far each member has come.
//
// A folder or a log that was put back from an old copy looks sound to its node, yet has forgotten entries
// and votes, which Raft does not allow for. So a node that a peer has seen further on than its disk now shows is damaged.
type progress struct {
	env            host.Env
	folder         *datadir.Folder
	group          *group.Group
	suggestAddress func(id, address string)
	// began is how far the disk reached when this process opened it.
	began datadir.Mark

	mutex sync.Mutex
	known datadir.Peers
}

func newProgress(o MonitorOptions) (*progress, error) {
	term, termErr := o.Group.Raft.Log.Term()
	end, endErr := o.Group.Raft.LogEnd()
	return &progress{
		env: o.Env, folder: o.Folder, group: o.Group, suggestAddress: o.SuggestAddress, known: o.Folder.ReadPeers(),
		began: datadir.Mark{Run: datadir.NewID(), Generation: o.Folder.Identity().Generation, Term: term, Index: end.Index()},
	}, errors.Join(termErr, endErr)
}

// own is how far this node has come. Unlike the end of the log, what has been applied is never taken back.
func (p *progress) own() datadir.Mark {
	return datadir.Mark{Run: p.began.Run, Generation: p.folder.Identity().Generation, Term: p.group.Raft.Leader().Term, Index: p.group.Applied()}
}

// of is the furthest that this node has seen a peer.
func (p *progress) of(node string) datadir.Mark {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return p.known.Marks[node]
}

// checkNotBehind reports damage if the witness has seen this node further on than its disk reached at the start.
func (p *progress) checkNotBehind(witness string, seen datadir.Mark) error {
	began := p.began
	earlierRun := seen.Run != began.Run && seen.Generation == began.Generation
	if !earlierRun || seen.Term <= began.Term && seen.Index <= began.Index {
		return nil
	}
	other, _ := p.members().Find(witness)
	return &durable.DamageError{Path: p.folder.File(datadir.LogName), Cause: fmt.Errorf(
		"it is an old copy: it ends at entry %d in term %d, but %s has seen this node at entry %d in term %d",
		began.Index, began.Term, other.Name, seen.Index, seen.Term)}
}

// members falls back on the remembered ones, for a node that has lost its membership with its log.
func (p *progress) members() member.List {
	if members := p.group.Raft.Members(); len(members) > 0 {
		return members
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for _, other := range p.known.Members {
		p.suggestAddress(other.ID, other.Address)
	}
	return p.known.Members
}

// record stores the members, with the marks of those that have answered, by id.
//
// It takes a peer's mark only from an answer, never from a request. A node that was rolled back
// sends requests with a mark that is too low, and that must not replace the evidence against it.
// It answers only after it has been shown its old mark and has found no fault.
func (p *progress) record(members member.List, answers map[string]report) {
	next := datadir.Peers{Name: p.folder.Identity().Name, Members: members, Marks: map[string]datadir.Mark{}}
	p.mutex.Lock()
	for _, other := range members.Without(p.group.Raft.ID) {
		seen := p.known.Marks[other.ID]
		theirs, answered := answers[other.ID]
		// An answer from another address may be a copy's, whose mark would count against the original.
		if !answered || theirs.Address != "" && theirs.Address != other.Address {
			next.Marks[other.ID] = seen
			continue
		}
		// A node that has restarted reports little until it has applied its log again.
		if theirs.Mark.Generation == seen.Generation {
			theirs.Mark.Index = max(theirs.Mark.Index, seen.Index)
		}
		next.Marks[other.ID] = theirs.Mark
	}
	changed := !reflect.DeepEqual(next, p.known)
	p.known = next
	p.mutex.Unlock()

	if _, err := os.Stat(p.folder.File(datadir.PeersName)); err == nil && !changed {
		return
	}
	if err := p.folder.WritePeers(next); err != nil {
		p.env.Log.WarnRarely("cannot record what this node knows of its peers", "error", err)
	}
}
