package fsm

import (
	"encoding/binary"
	"testing"

	"raftbus/fsm/message"
	"raftbus/fsm/model"
)

func TestOneLockTokenTellsNothingOfTheNext(t *testing.T) {
	locksUnder := func(secondaryKey string) (*bulk, QueueID, []model.LockToken) {
		b := newBulk(t)
		b.do(start, &Initialize{PrimaryKey: "public", SecondaryKey: secondaryKey, Seed: 1})
		queue, tokens := b.lockAll(2, message.Properties{})
		return b, queue, tokens
	}
	b, queue, tokens := locksUnder("secret")
	for step := range uint64(100) {
		guess := newLockToken(binary.LittleEndian.Uint64(tokens[0][:])+step, 2)
		if b.try(start, &Settle{Queue: queue, Token: guess}).Outcomes[0].Result.Err != model.ErrMessageLockLost {
			t.Fatalf("the token %d after a client's own settled another's message", step)
		}
	}
	if _, _, others := locksUnder("another secret"); others[1] == tokens[1] {
		t.Fatal("a token does not depend on the root keys")
	}
	b.do(start, &Settle{Queue: queue, Token: tokens[1]})
}
