package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"raftbus/cluster/member"
	"raftbus/cluster/peer"
	"raftbus/cluster/wait"
)

const callTimeout = 30 * time.Second

// Call is one kind of request, with the types of its argument and its result.
type Call[Argument, Result any] struct {
	Name    string
	Callers Callers
	// Repeatable means that carrying the call out twice does no harm.
	Repeatable bool
}

// Nothing is the argument or result of a call that has none.
type Nothing struct{}

type request struct {
	Call     string          `json:"call"`
	Argument json.RawMessage `json:"argument"`
}

type reply struct {
	Error  string          `json:"error,omitempty"`
	Code   string          `json:"code,omitempty"`
	Result json.RawMessage `json:"result,omitempty"`
}

// Dialer opens connections to other nodes.
type Dialer interface {
	// DialNode connects to a node by its id, wherever it is now.
	DialNode(ctx context.Context, id string, purpose peer.Purpose) (*peer.Conn, error)
	// DialAddress connects to whichever node is at an address.
	DialAddress(ctx context.Context, address string, purpose peer.Purpose) (*peer.Conn, error)
}

// Client makes a node's calls. One that is addressed to the node itself goes straight to its Registry.
type Client struct {
	Registry *Registry
	Dialer   Dialer
	// Self is this node's id.
	Self string
	// Leader gives the leader's id, which is empty while none is known.
	Leader func() string
}

// Ask makes the call to the node with that id, which may be this one.
func (c Call[Argument, Result]) Ask(ctx context.Context, client *Client, id string, argument Argument) (result Result, err error) {
	if id == client.Self {
		return c.askSelf(ctx, client.Registry, argument)
	}
	conn, err := client.Dialer.DialNode(ctx, id, peer.Control)
	if err != nil {
		return result, err
	}
	return c.AskOver(ctx, conn, argument)
}

func (c Call[Argument, Result]) askSelf(ctx context.Context, registry *Registry, argument Argument) (result Result, err error) {
	encoded, err := json.Marshal(argument)
	if err != nil {
		return result, err
	}
	encoded, err = registry.find(c.Name).run(ctx, encoded)
	if err != nil {
		return result, err
	}
	err = json.Unmarshal(encoded, &result)
	return result, err
}

// AskAddress makes the call to whichever node is at an address.
func (c Call[Argument, Result]) AskAddress(ctx context.Context, client *Client, address string, argument Argument) (result Result, err error) {
	conn, err := client.Dialer.DialAddress(ctx, address, peer.Control)
	if err != nil {
		return result, err
	}
	return c.AskOver(ctx, conn, argument)
}

// AskEach makes the call to several members at once. The outcomes are in their order.
func (c Call[Argument, Result]) AskEach(ctx context.Context, client *Client, timeout time.Duration, members member.List,
	argument Argument,
) []wait.Outcome[Result] {
	return wait.All(ctx, timeout, members, func(ctx context.Context, m member.Member) (Result, error) {
		return c.Ask(ctx, client, m.ID, argument)
	})
}

// AskLeader makes the call to the leader, which may be this node, and waits through an election.
// It asks again if that node no longer leads. A Repeatable call is made again after any error,
// for as long as the context allows.
func (c Call[Argument, Result]) AskLeader(ctx context.Context, client *Client, argument Argument) (none Result, err error) {
	const pause = wait.Tick / 5
	patience := 2 * client.Registry.env.LeaseLimit()
	for waited := time.Duration(0); ; waited += pause {
		obstacle := errors.New("the cluster has no leader: a majority of its voters must be up and connected")
		if leader := client.Leader(); leader != "" {
			result, err := c.Ask(ctx, client, leader, argument)
			switch {
			case err == nil:
				return result, nil
			case c.Repeatable:
				obstacle = err
			case !errors.Is(err, ErrNotLeader):
				return none, err
			}
		}
		if !c.Repeatable && waited >= patience || !wait.For(ctx, pause) {
			return none, obstacle
		}
	}
}

// AskOver makes the call on a connection that was opened for peer.Control, and closes it.
func (c Call[Argument, Result]) AskOver(ctx context.Context, conn *peer.Conn, argument Argument) (result Result, err error) {
	defer conn.Close()
	defer context.AfterFunc(ctx, conn.Close)()
	conn.SetPatience(callTimeout)
	encoded, err := json.Marshal(argument)
	if err != nil {
		return result, err
	}
	var received reply
	err = conn.SendJSON(request{c.Name, encoded})
	if err == nil {
		err = conn.ReceiveJSON(&received)
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return result, fmt.Errorf("%s did not answer: %w", conn.Remote.Address, ctx.Err())
	case err != nil:
		return result, err
	case received.Error != "":
		return result, received.err()
	}
	err = json.Unmarshal(received.Result, &result)
	return result, err
}
