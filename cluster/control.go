package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"raftbus/cluster/peer"
)

// A control call is one JSON request and one reply on a connection of its own. It needs no quorum.
const (
	callDescribe   = "describe"
	callAdmit      = "admit"
	callLeaderLost = "leader-lost"
	callTransfer   = "transfer-leadership"

	controlTimeout = 30 * time.Second
)

type controlRequest struct {
	Call     string          `json:"call"`
	Argument json.RawMessage `json:"argument"`
}

type controlReply struct {
	Error  string          `json:"error,omitempty"`
	Result json.RawMessage `json:"result,omitempty"`
}

// nothing is the argument or result of a call that has none.
type nothing struct{}

func (c *Cluster) serveControl(conn *peer.Conn) {
	defer conn.Close()
	conn.SetPatience(c.leaseLimit())
	var request controlRequest
	if conn.ReceiveJSON(&request) != nil {
		return
	}
	ctx, cancel := context.WithTimeout(c.running, controlTimeout)
	defer cancel()
	result, err := c.answer(ctx, conn.Remote, request)
	reply := controlReply{Result: result}
	if err != nil {
		reply = controlReply{Error: err.Error()}
	}
	_ = conn.SendJSON(reply)
}

func (c *Cluster) answer(ctx context.Context, caller peer.Identity, request controlRequest) (json.RawMessage, error) {
	if request.Call == callDescribe {
		return json.Marshal(c.describe())
	}
	if request.Call == callVouch {
		// The caller may have lost its identity.
		return handle(ctx, request.Argument, c.vouch)
	}
	if result, known, err := c.answerRegions(ctx, caller, request); known {
		return result, err
	}
	if c.raft.Load() == nil || caller.Cluster != c.ID() || !c.sharesGeneration(caller) {
		return nil, errors.New("the two nodes are not in one cluster and generation")
	}
	switch request.Call {
	case callAdmit:
		return handle(ctx, request.Argument, c.admit)
	case callNotes:
		return handle(ctx, request.Argument, c.answerNotes)
	case callLeaderLost:
		return handle(ctx, request.Argument, c.witness)
	case callTransfer:
		return handle(ctx, request.Argument, c.handOver)
	case callRemove:
		return handle(ctx, request.Argument, c.remove)
	case callDismiss:
		return handle(ctx, request.Argument, c.dismissClients)
	case callFinalize:
		return handle(ctx, request.Argument, c.finalize)
	}
	return c.answerQuestion(request.Call)
}

func handle[Argument, Result any](ctx context.Context, encoded json.RawMessage,
	handler func(context.Context, Argument) (Result, error),
) (json.RawMessage, error) {
	var argument Argument
	if err := json.Unmarshal(encoded, &argument); err != nil {
		return nil, err
	}
	result, err := handler(ctx, argument)
	if err != nil {
		return nil, err
	}
	return json.Marshal(result)
}

// callNode makes a control call to the node with that id.
func callNode[Result any](ctx context.Context, c *Cluster, node, call string, argument any) (result Result, err error) {
	conn, err := c.dialNode(ctx, node, peer.Control)
	if err != nil {
		return result, err
	}
	return exchange[Result](ctx, conn, call, argument)
}

func exchange[Result any](ctx context.Context, conn *peer.Conn, call string, argument any) (result Result, err error) {
	defer conn.Close()
	defer context.AfterFunc(ctx, conn.Close)()
	conn.SetPatience(controlTimeout)
	request := controlRequest{Call: call}
	var reply controlReply
	if request.Argument, err = json.Marshal(argument); err != nil {
		return result, err
	}
	if err = conn.SendJSON(request); err == nil {
		err = conn.ReceiveJSON(&reply)
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return result, fmt.Errorf("%s did not answer: %w", conn.Remote.Address, ctx.Err())
	case err != nil:
		return result, err
	case reply.Error != "":
		return result, errors.New(reply.Error)
	}
	err = json.Unmarshal(reply.Result, &result)
	return result, err
}

// outcome is what one of several calls came to.
type outcome[Result any] struct {
	result Result
	err    error
}

// askAll makes a call for each target at once, and waits for all of them or the timeout.
func askAll[Target, Result any](ctx context.Context, timeout time.Duration, targets []Target,
	ask func(context.Context, Target) (Result, error),
) []outcome[Result] {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	outcomes := make([]outcome[Result], len(targets))
	var calls sync.WaitGroup
	for i, target := range targets {
		calls.Go(func() { outcomes[i].result, outcomes[i].err = ask(ctx, target) })
	}
	calls.Wait()
	return outcomes
}

// isRemote is errors.Is for an error that may have come from another node.
func isRemote(err, target error) bool { return err != nil && err.Error() == target.Error() }

// callMember is callNode, or for this node itself a plain call of the handler.
func callMember[Argument, Result any](ctx context.Context, c *Cluster, node, call string,
	handler func(context.Context, Argument) (Result, error), argument Argument,
) (Result, error) {
	if node == c.NodeID() {
		return handler(ctx, argument)
	}
	return callNode[Result](ctx, c, node, call, argument)
}

// askLeader makes a control call to the leader, which may be this node. It waits through an election.
func askLeader[Argument, Result any](ctx context.Context, c *Cluster, call string, argument Argument,
	handler func(context.Context, Argument) (Result, error),
) (none Result, err error) {
	for waited := time.Duration(0); waited < 2*c.leaseLimit(); waited += tick / 5 {
		if leader := c.leader().id; leader != "" {
			if result, err := callMember(ctx, c, leader, call, handler, argument); !isRemote(err, errNotLeader) {
				return result, err
			}
		}
		if !pause(ctx, tick/5) {
			break
		}
	}
	return none, errors.New("the cluster has no leader: a majority of its voters must be up and connected")
}

func answered[Result any](outcomes []outcome[Result]) (results []Result) {
	for _, answer := range outcomes {
		if answer.err == nil {
			results = append(results, answer.result)
		}
	}
	return results
}
