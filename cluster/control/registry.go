package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"raftbus/cluster/host"
	"raftbus/cluster/peer"
)

// Callers says which nodes may make a call. All of them have proved the cluster secret.
type Callers int

const (
	// SameGeneration is the nodes of this cluster, generation and timeline.
	SameGeneration Callers = iota
	// SameCluster also lets in other generations, for the calls that lead from one to the next.
	SameCluster
	// Anyone also lets in a node that has no cluster yet, or has lost its identity.
	Anyone
)

var errStranger = errors.New("the two nodes are not in one cluster and generation")

type handler struct {
	callers Callers
	run     func(context.Context, json.RawMessage) (json.RawMessage, error)
}

// Registry has the handlers of a node's calls. It is safe for concurrent use.
type Registry struct {
	env host.Env
	// self is asked at each call, since the node may have entered another generation since the handshake.
	self func() (own peer.Identity, joined bool)

	mutex    sync.Mutex
	handlers map[string]handler
}

// NewRegistry takes a function that says who this node is now, and whether it takes part in a cluster yet.
func NewRegistry(env host.Env, self func() (own peer.Identity, joined bool)) *Registry {
	return &Registry{env: env, self: self, handlers: map[string]handler{}}
}

// Handle sets the function that answers the call on this node.
func (c Call[Argument, Result]) Handle(r *Registry, answer func(context.Context, Argument) (Result, error)) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.handlers[c.Name] = handler{c.Callers, func(ctx context.Context, encoded json.RawMessage) (json.RawMessage, error) {
		var argument Argument
		if err := json.Unmarshal(encoded, &argument); err != nil {
			return nil, err
		}
		result, err := answer(ctx, argument)
		if err != nil {
			return nil, err
		}
		return json.Marshal(result)
	}}
}

func (r *Registry) find(call string) handler {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if found, known := r.handlers[call]; known {
		return found
	}
	return handler{SameGeneration, func(context.Context, json.RawMessage) (json.RawMessage, error) {
		return nil, fmt.Errorf("this release has no call %q", call)
	}}
}

// Serve answers the one call on a connection.
func (r *Registry) Serve(conn *peer.Conn) {
	defer conn.Close()
	conn.SetPatience(r.env.LeaseLimit())
	var received request
	if conn.ReceiveJSON(&received) != nil {
		return
	}
	ctx, cancel := context.WithTimeout(r.env.Life.Context(), callTimeout)
	defer cancel()
	_ = conn.SendJSON(r.answer(ctx, conn.Remote, received))
}

func (r *Registry) answer(ctx context.Context, caller peer.Identity, received request) reply {
	found := r.find(received.Call)
	if !r.admits(found.callers, caller) {
		return replyOf(errStranger)
	}
	result, err := found.run(ctx, received.Argument)
	if err != nil {
		return replyOf(err)
	}
	return reply{Result: result}
}

func (r *Registry) admits(callers Callers, caller peer.Identity) bool {
	if callers == Anyone {
		return true
	}
	own, joined := r.self()
	if !joined || caller.Cluster != own.Cluster {
		return false
	}
	return callers == SameCluster || caller.Generation == own.Generation && caller.History == own.History
}
