package cluster

import (
	"cmp"
	"context"
	"slices"
	"time"

	"raftbus/cluster/control"
)

// questionTimeout is how long AskAll waits for a node.
const questionTimeout = 3 * time.Second

// Answer has this node give what answer returns, as JSON, when a member asks the named question with AskAll.
func (n *Namespace) Answer(question string, answer func() any) {
	control.Call[control.Nothing, any]{Name: question}.Handle(n.calls.Registry, func(context.Context, control.Nothing) (any, error) {
		return answer(), nil
	})
}

// NodeAnswer is what one member said, or why it said nothing.
type NodeAnswer[T any] struct {
	// Node is the member's name, and Address where the other nodes reach it.
	Node, Address string
	Value         T
	Err           error
}

// AskAll puts a question to every member, this node included, and returns the answers by name. It needs no quorum.
func AskAll[T any](ctx context.Context, n *Namespace, question string) []NodeAnswer[T] {
	answers := askMembers[T](ctx, n, question, control.Nothing{})
	slices.SortStableFunc(answers, func(a, b NodeAnswer[T]) int { return cmp.Compare(a.Node, b.Node) })
	return answers
}

// askMembers returns the answers in the order of the members.
func askMembers[T, Argument any](ctx context.Context, n *Namespace, call string, argument Argument) []NodeAnswer[T] {
	members := n.raft.Members()
	outcomes := control.Call[Argument, T]{Name: call}.AskEach(ctx, n.calls, questionTimeout, members, argument)
	answers := make([]NodeAnswer[T], len(members))
	for i, node := range members {
		answers[i] = NodeAnswer[T]{Node: node.Name, Address: node.Address, Value: outcomes[i].Result, Err: outcomes[i].Err}
	}
	return answers
}
