package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"raftbus/cluster/peer"
	"raftbus/fsm"
)

// The control calls of regions. The first four cross generations.
const (
	callReport    = "geo-report"
	callPledge    = "geo-pledge"
	callTakeOver  = "geo-take-over"
	callLineage   = "geo-lineage"
	callFence     = "geo-fence"
	callSetMaxLag = "geo-set-max-lag"
	callPromote   = "geo-promote"
)

// The cluster values of regions.
const (
	maxLagKey    = "geo/max-lag"
	promotingKey = "geo/promoting"
	// droppedKey lists the members that a recovery dropped from a cluster of a primary and its secondaries.
	droppedKey = "geo/dropped"
)

// regions is what a node keeps in memory for replication between regions.
type regions struct {
	// single is set while the cluster has one region and no replicas.
	single atomic.Bool
	// asked is set once this process has given the other region a chance to say that it has taken over.
	asked atomic.Bool
	// fencing allows one change at a time to the stored generation and fence.
	fencing sync.Mutex
	// successor is the address at which a later generation was last met.
	successor  atomic.Pointer[string]
	superseded signal

	hold hold
	lag  lagBook
}

func (c *Cluster) regionTasks() []func(context.Context) {
	return []func(context.Context){c.askOtherRegions, c.watchLag, c.keepPromoting, c.followSuccessor}
}

func inRegion(members []member, region string) []member {
	return slices.DeleteFunc(slices.Clone(members), func(m member) bool { return m.Region != region })
}

func hasReplicas(members []member) bool {
	return slices.ContainsFunc(members, func(m member) bool { return m.Replica })
}

func spansRegions(members []member) bool {
	return slices.ContainsFunc(members, func(m member) bool { return m.Region != members[0].Region })
}

func isRegional(members []member) bool { return hasReplicas(members) || spansRegions(members) }

// majorityByName counts a node once while its successor of the same name catches up.
func majorityByName(members []member) int {
	names := map[string]bool{}
	for _, m := range members {
		names[m.Name] = true
	}
	return majorityOf(len(names))
}

// secondaries are the members that must keep up with a leader in the primary region, by region.
func secondaries(members []member, primary string) map[string][]member {
	groups := map[string][]member{}
	for _, belongs := range []func(member) bool{
		func(m member) bool { return m.Region != primary && hasReplicas(inRegion(members, m.Region)) },
		// Halfway through a planned promotion every member votes.
		func(m member) bool { return m.Region != primary },
		func(m member) bool { return m.Replica },
	} {
		for _, m := range members {
			if belongs(m) {
				groups[m.Region] = append(groups[m.Region], m)
			}
		}
		if len(groups) > 0 {
			break
		}
	}
	return groups
}

// inheritedRole is whether a new member is a replica. One that replaces a node takes that node's
// role, since its --replica flag may date from before a promotion. One that returns after a recovery
// takes the role of its region, which the recovery may have changed. It runs on the leader.
func (c *Cluster) inheritedRole(members []member, node member) bool {
	replaced := func(among []member) []member { return inRegion(namesakes(among, node), node.Region) }
	if earlier := replaced(members); len(earlier) > 0 && hasReplicas(members) {
		return earlier[0].Replica
	}
	if len(replaced(readSetting[[]member](c, droppedKey, nil))) > 0 {
		return node.Region != c.config.Region
	}
	return node.Replica
}

// Standby says why this node's role lets it serve no clients, or is nil.
func (c *Cluster) Standby() error {
	if err := c.fenced(); err != nil {
		return err
	}
	if c.self().Replica {
		return errors.New("this node is a replica, which serves no clients until its region is promoted")
	}
	return nil
}

// regionSetting holds for one generation of one cluster. A forced promotion, a recovery or a
// restore therefore ends it at once, also for the entries that are still to be applied.
type regionSetting[T any] struct {
	Cluster    string `json:"cluster"`
	Generation uint64 `json:"generation"`
	Value      T      `json:"value"`
}

func encodeSetting[T time.Duration | string | []member](cluster string, generation uint64, value T) []byte {
	encoded, _ := json.Marshal(regionSetting[T]{cluster, generation, value}) // Numbers and strings always encode.
	return encoded
}

func readSetting[T any](c *Cluster, key string, otherwise T) T {
	var stored []byte
	if c.View(func(machine *fsm.Machine) { stored = machine.ClusterValue(key) }); stored == nil {
		return otherwise
	}
	var setting regionSetting[T]
	if json.Unmarshal(stored, &setting) != nil || setting.Cluster != c.ID() || setting.Generation != c.Generation() {
		return otherwise
	}
	return setting.Value
}

// commitAlone proposes an entry of its own, past the office and whatever waits there.
func (c *Cluster) commitAlone(ctx context.Context, batches ...[]byte) error {
	return await(ctx, c.raft.Load().Apply(fsm.SealEntry(c.Now(), batches...), c.leaseLimit()))
}

// answerRegions reports false for a call that is not one of regions, or that this caller may not make.
func (c *Cluster) answerRegions(ctx context.Context, caller peer.Identity, request controlRequest) (result json.RawMessage, known bool, err error) {
	if c.raft.Load() == nil || caller.Cluster != c.ID() {
		return nil, false, nil
	}
	switch sameGeneration := c.sharesGeneration(caller); {
	case request.Call == callReport:
		result, err = handle(ctx, request.Argument, c.report)
	case request.Call == callPledge:
		result, err = handle(ctx, request.Argument, c.pledge)
	case request.Call == callTakeOver:
		result, err = handle(ctx, request.Argument, c.takeOver)
	case request.Call == callLineage:
		result, err = handle(ctx, request.Argument, c.traceLineage)
	case request.Call == callFence && sameGeneration:
		result, err = handle(ctx, request.Argument, c.obeyFence)
	case request.Call == callSetMaxLag && sameGeneration:
		result, err = handle(ctx, request.Argument, c.commitMaxLag)
	case request.Call == callPromote && sameGeneration:
		result, err = handle(ctx, request.Argument, c.commitPromotion)
	default:
		return nil, false, nil
	}
	return result, true, err
}

// tellLeader repeats a call that is safe to repeat until a leader has carried it out.
func tellLeader[Argument any](ctx context.Context, c *Cluster, call string,
	handler func(context.Context, Argument) (nothing, error), argument Argument,
) error {
	ctx, cancel := context.WithTimeout(ctx, 4*c.leaseLimit())
	defer cancel()
	for {
		if err := c.fenced(); err != nil {
			return err
		}
		err := errors.New("this node knows no leader")
		if leader := c.leader().id; leader != "" {
			if _, err = callMember(ctx, c, leader, call, handler, argument); err == nil {
				return nil
			}
		}
		if !pause(ctx, tick/2) {
			return fmt.Errorf("the primary did not confirm the change: %w", err)
		}
	}
}

// Region is where this node runs, or empty.
func (c *Cluster) Region() string { return c.config.Region }
