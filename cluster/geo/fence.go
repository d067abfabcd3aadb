package geo

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"raftbus/cluster/control"
	"raftbus/cluster/datadir"
	"raftbus/cluster/member"
	"raftbus/cluster/wait"
)

var callFence = control.Call[fenceOrder, control.Nothing]{Name: "geo-fence"}

// fenceOrder comes from an operator, or with Superseded from a peer that has met a later generation.
type fenceOrder struct {
	Unfence    bool   `json:"lift"`
	Superseded uint64 `json:"superseded"`
	Successor  string `json:"successor"`
}

// Fence keeps a node out of its generation. While it is up, the node sends and takes no Raft request
// and applies nothing new. It is stored in the node's identity, and only this type changes it or the generation.
type Fence struct {
	site
	gate *Gate
	// changing allows one change at a time to the stored generation and fence.
	changing sync.Mutex
	// successor is the address at which a later generation was last met, and superseded is raised at each meeting.
	successor  atomic.Pointer[string]
	superseded wait.Signal
}

func newFence(s site, gate *Gate) *Fence {
	f := &Fence{site: s, gate: gate, superseded: wait.NewSignal()}
	callFence.Handle(s.calls.Registry, func(ctx context.Context, order fenceOrder) (control.Nothing, error) {
		switch {
		case order.Superseded != 0:
			return control.Nothing{}, f.Supersede(order.Superseded, order.Successor)
		case order.Unfence:
			return control.Nothing{}, f.unfence(ctx)
		}
		return control.Nothing{}, f.raise()
	})
	return f
}

// Err says why this node is fenced, or is nil.
func (f *Fence) Err() error { return f.fenced() }

// change stores what edit makes of the identity. A node that cannot store it stops.
func (f *Fence) change(edit func(next *datadir.Identity) error) error {
	f.changing.Lock()
	defer f.changing.Unlock()
	if err := f.env.Life.Live(); err != nil {
		return err
	}
	own := f.identity()
	next := *own
	if err := edit(&next); err != nil {
		return err
	}
	if next.Fence == own.Fence && next.Takeover == own.Takeover && next.Generation == own.Generation {
		return nil
	}
	if err := f.folder.Save(next); err != nil {
		f.env.Life.Fail(err)
		return err
	}
	f.gate.changed.Raise()
	return nil
}

// enterGeneration is for an edit that is given to change. It takes the fence down.
func (f *Fence) enterGeneration(next *datadir.Identity, generation uint64, timeline datadir.Timeline, takeover datadir.Takeover) {
	next.Generation, next.Timeline, next.Takeover, next.Fence = generation, timeline, takeover, datadir.Fence{}
	f.gate.forgetUncommitted()
}

// Supersede fences this node for a later generation, which was met at the address. It fails only on a node that is stopping.
func (f *Fence) Supersede(generation uint64, address string) error {
	defer f.superseded.Raise()
	return f.change(func(next *datadir.Identity) error {
		if generation <= next.Generation || generation < next.Superseded {
			return nil
		}
		if generation > next.Superseded && generation != next.Promised {
			f.env.Log.Warn("audit", "action", "fenced by a later generation", "target", next.Name, "generation", generation, "address", address)
		}
		next.Fenced, next.Superseded = true, generation
		f.successor.Store(&address)
		return nil
	})
}

func (f *Fence) raise() error {
	return f.change(func(next *datadir.Identity) error {
		f.env.Log.Warn("audit", "action", "fenced by an operator", "target", next.Name, "generation", next.Generation)
		next.Fenced = true
		return nil
	})
}

func (f *Fence) unfence(ctx context.Context) error {
	promised := f.identity().Promised
	if promised != 0 {
		if err := f.checkNobodyTookOver(ctx); err != nil {
			return err
		}
	}
	return f.change(func(next *datadir.Identity) error {
		switch {
		case !next.Fenced:
			return nil
		case next.Superseded != 0:
			return fmt.Errorf("generation %d has taken over", next.Superseded)
		case next.Promised != promised:
			return errors.New("a forced promotion has just begun")
		}
		f.env.Log.Warn("audit", "action", "fence lifted", "target", next.Name, "generation", next.Generation)
		next.Fence = datadir.Fence{}
		if !next.Tentative {
			next.Takeover = datadir.Takeover{}
		}
		return nil
	})
}

// checkNobodyTookOver must hear from the whole region, this node included. One that took over unseen would
// return to supersede the old primary, and with it all that was acknowledged after the fence came down.
func (f *Fence) checkNobodyTookOver(ctx context.Context) error {
	local, later := f.raft.Members().InRegion(f.region), f.identity().Generation+1
	for i, answer := range f.reports(ctx, local) {
		if answer.Err != nil {
			return fmt.Errorf("%s does not answer, and may have taken over. Start it, or repeat the forced promotion. "+
				"If it is lost for good and the primary is up, move this node's data folder away and start it again", local[i].Name)
		}
		if answer.Result.Generation >= later || answer.Result.End.Term() >= FirstTerm(later) {
			return fmt.Errorf("%s has begun to take over: repeat the forced promotion", local[i].Name)
		}
	}
	return nil
}

// FenceResult names the nodes that obeyed, and gives a line for each that did not.
type FenceResult struct {
	Done   []string `json:"done"`
	Missed []string `json:"missed"`
}

// FencePrimary stops the primary that this node belongs to, until it meets a promoted region. It needs no
// quorum, and fails if the voters that it misses could still form one.
func (f *Fence) FencePrimary(ctx context.Context) (FenceResult, error) {
	if own := f.self(); own.Replica {
		return FenceResult{}, fmt.Errorf("%s is a replica: name a node of the primary that is to stop, with --node", own.Name)
	}
	members := f.raft.Members()
	if !isRegional(members) {
		return FenceResult{}, errors.New("the cluster has no secondary region, so nothing could take its place")
	}
	result, missed := f.order(ctx, primaryOf(members), fenceOrder{})
	if len(missed.Voters()) >= members.Quorum() {
		return result, fmt.Errorf("%s is fenced, but a majority of the voters may still serve. Repeat this with --node for each: %s",
			strings.Join(result.Done, ", "), strings.Join(result.Missed, "; "))
	}
	return result, nil
}

// UnfenceAll undoes FencePrimary, or a forced promotion that came to nothing, on the nodes that this one reaches.
func (f *Fence) UnfenceAll(ctx context.Context) (FenceResult, error) {
	// Asking first lets a region that has taken over say so.
	f.calls.DescribeEach(ctx, f.env.AnswerLimit(), f.raft.Members())
	if err := f.unfence(ctx); err != nil {
		return FenceResult{}, fmt.Errorf("%s stays fenced: %w", f.identity().Name, err)
	}
	result, _ := f.order(ctx, f.raft.Members(), fenceOrder{Unfence: true})
	return result, nil
}

func (f *Fence) order(ctx context.Context, targets member.List, order fenceOrder) (result FenceResult, missed member.List) {
	result = FenceResult{Done: []string{}, Missed: []string{}}
	for i, answer := range callFence.AskEach(ctx, f.calls, f.env.LeaseLimit(), targets, order) {
		if answer.Err == nil {
			result.Done = append(result.Done, targets[i].Name)
			continue
		}
		result.Missed = append(result.Missed, targets[i].Name+": "+answer.Err.Error())
		missed = append(missed, targets[i])
	}
	slices.Sort(result.Done)
	slices.Sort(result.Missed)
	return result, missed
}
