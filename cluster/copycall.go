package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"raftbus/cluster/directory"
	"raftbus/fsm/model"
)

// CopyCall is a kind of request to one node's copy of a namespace. A *model.Error arrives as one, with its code.
type CopyCall[Argument, Result any] string

type copyRequest[Argument any] struct {
	Name     string   `json:"name"`
	ID       string   `json:"id"`
	Argument Argument `json:"argument"`
}

type copyReply[Result any] struct {
	Result  Result       `json:"result"`
	Refusal *model.Error `json:"refusal,omitempty"`
}

func (c CopyCall[Argument, Result]) call() NodeCall[copyRequest[Argument], copyReply[Result]] {
	return NodeCall[copyRequest[Argument], copyReply[Result]](c)
}

// Handle sets the function that answers the call on this node.
func (c CopyCall[Argument, Result]) Handle(n *Node, answer func(context.Context, *Namespace, Argument) (Result, error)) {
	c.call().Handle(n, func(ctx context.Context, request copyRequest[Argument]) (reply copyReply[Result], err error) {
		open, err := n.OpenCopy(request.Name, request.ID)
		if err != nil {
			return reply, err
		}
		if reply.Result, err = answer(ctx, open, request.Argument); errors.As(err, &reply.Refusal) {
			return reply, nil
		}
		return reply, err
	})
}

// Ask makes the call to the copy on the node with that name, which may be this one.
func (c CopyCall[Argument, Result]) Ask(ctx context.Context, n *Node, node string, record directory.Record, argument Argument) (Result, error) {
	reply, err := c.call().Ask(ctx, n, node, copyRequest[Argument]{record.Name, record.ID, argument})
	if reply.Refusal != nil {
		return reply.Result, reply.Refusal
	}
	return reply.Result, err
}

// OpenCopy is Namespace for a caller that must not get another namespace of the same name. Its error says why there is none.
func (n *Node) OpenCopy(name, id string) (*Namespace, error) {
	if open := n.Namespace(name); open != nil && open.Record().ID == id {
		return open, nil
	}
	return nil, cmp.Or(n.Problem(name), fmt.Errorf("%s has no open copy of it", n.Name()))
}
