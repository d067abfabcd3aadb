package access

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/Azure/go-amqp"

	"raftbus/fsm/model"
	"raftbus/test/faults/lean"
	"raftbus/test/harness"
	"raftbus/transport/amqp/amqptest"
	"raftbus/transport/amqp/wire"
)

var (
	encodedMessage = amqptest.Encode(amqptest.Described{Descriptor: wire.Data, Value: []byte("x")})
	toSchedule     = []any{amqptest.Map{"message", encodedMessage}}
)

func transfer(conn *lean.Conn, link *lean.Link, payload, state []byte) (transaction []byte, err error) {
	if err := conn.Attached(); err != nil {
		return nil, err
	}
	var rejection error
	link.Send(payload, 0, state, func(answer lean.Answer) {
		switch answer.Outcome {
		case wire.Declared:
			transaction = append(transaction, answer.Fields[0].Bytes()...)
		case wire.Rejected:
			rejection = errors.New(amqptest.ErrorText(answer.Fields[0]))
		}
	})
	err = conn.Await(conn.Idle)
	return transaction, errors.Join(err, rejection)
}

// transact commits whatever work was answered. go-amqp has no transactions, so it uses a client that signs in with the rule's key.
func transact(ctx context.Context, node *harness.Node, who credential, work func(conn *lean.Conn, state []byte) error) error {
	conn, err := lean.Dial(ctx, node.Addr, who.rule, who.key)
	if err != nil {
		return err
	}
	defer conn.Close()
	coordinator := conn.Coordinator()
	control := func(request amqptest.Described) ([]byte, error) {
		return transfer(conn, coordinator, amqptest.Encode(amqptest.Described{Descriptor: wire.AMQPValue, Value: request}), nil)
	}
	id, err := control(amqptest.Composite(wire.Declare))
	if err != nil {
		return err
	}
	workErr := work(conn, amqptest.Encode(amqptest.Composite(wire.TransactionalState, id)))
	_, err = control(amqptest.Composite(wire.Discharge, id, false))
	return errors.Join(workErr, err)
}

func manageWithin(conn *lean.Conn, state []byte, entity, name string, body amqptest.Map) error {
	management := conn.Management(entity)
	management.State = state
	err := conn.Attached()
	if err == nil {
		_, err = management.Call(name, body)
	}
	return err
}

func outcomeOfLean(err error) error {
	if text := fmt.Sprint(err); strings.Contains(text, string(amqp.ErrCondUnauthorizedAccess)) || strings.HasPrefix(text, "SASL ended") {
		return errRefused
	}
	return err
}

func transactionOperations(lock amqp.UUID) (operations []operation) {
	add := func(name, entity string, needs model.Rights, work func(*lean.Conn, []byte) error) {
		operations = append(operations, operation{name + " in a transaction", needs, entity, func(ctx context.Context, node *harness.Node, who credential) error {
			return outcomeOfLean(transact(ctx, node, who, work))
		}})
	}
	add("send", "orders", send, func(conn *lean.Conn, state []byte) error {
		_, err := transfer(conn, conn.Sender("orders"), encodedMessage, state)
		return err
	})
	body := amqptest.Map{
		"messages", toSchedule, "sequence-numbers", []any{1}, "lock-tokens", []any{[16]byte(lock)}, "disposition-status", "completed",
		"session-id", "s", "session-state", []byte("x"),
	}
	for _, request := range []struct {
		entity, name string
		needs        model.Rights
	}{
		{"orders", "schedule-message", send}, {"orders", "cancel-scheduled-message", send},
		{"orders", "update-disposition", listen}, {"carts", "set-session-state", listen},
	} {
		add(request.name, request.entity, request.needs, func(conn *lean.Conn, state []byte) error {
			return manageWithin(conn, state, request.entity, request.name, body)
		})
	}
	return operations
}

func TestACommitNeedsTheRightsOfItsOperations(t *testing.T) {
	t.Parallel()
	node := harness.Start(t, harness.Options{Nodes: 1, Entities: harness.Queues("orders")}).Nodes[0]
	key := createKey(t, node, "narrowed", "--rights", "send")
	err := transact(harness.Context(t), node, credential{rule: key.Name, key: key.PrimaryKey}, func(conn *lean.Conn, state []byte) error {
		harness.Must(t, manageWithin(conn, state, "orders", "schedule-message", amqptest.Map{"messages", toSchedule}))
		run(t, node, "key", "update", key.Name, "--rights", "listen")
		return nil
	})
	if !strings.Contains(fmt.Sprint(err), "'Send' claim(s) are required") {
		t.Fatalf("the commit ended with %v", err)
	}
	if held := run(t, node, "peek", "orders", "--jsonl"); held != "" {
		t.Fatalf("the queue holds %s", held)
	}
}
