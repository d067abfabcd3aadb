package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"
)

// questionTimeout is how long AskAll waits for a node.
const questionTimeout = 3 * time.Second

// Answer has this node give what answer returns, as JSON, when a member asks the named question with AskAll.
func (c *Cluster) Answer(question string, answer func() any) { c.questions.Store(question, answer) }

func (c *Cluster) answerQuestion(question string) (json.RawMessage, error) {
	stored, _ := c.questions.Load(question)
	answer, known := stored.(func() any)
	if !known {
		return nil, fmt.Errorf("this release has no call %q", question)
	}
	return json.Marshal(answer())
}

// NodeAnswer is what one member said, or why it said nothing.
type NodeAnswer[T any] struct {
	// Node is the member's name, and Address where the other nodes reach it.
	Node, Address string
	Value         T
	Err           error
}

// AskAll puts a question to every member, this node included, and returns the answers by name. It needs no quorum.
func AskAll[T any](ctx context.Context, c *Cluster, question string) []NodeAnswer[T] {
	members := c.members()
	outcomes := askAll(ctx, questionTimeout, members, func(ctx context.Context, node member) (value T, err error) {
		if node.ID != c.NodeID() {
			return callNode[T](ctx, c, node.ID, question, nothing{})
		}
		encoded, err := c.answerQuestion(question)
		if err == nil {
			err = json.Unmarshal(encoded, &value)
		}
		return value, err
	})
	answers := make([]NodeAnswer[T], len(members))
	for i, node := range members {
		answers[i] = NodeAnswer[T]{Node: node.Name, Address: node.Address, Value: outcomes[i].result, Err: outcomes[i].err}
	}
	slices.SortStableFunc(answers, func(a, b NodeAnswer[T]) int { return cmp.Compare(a.Node, b.Node) })
	return answers
}
