package broker

import (
	"raftbus/fsm"
	"raftbus/fsm/model"
)

// passes has ReceiverOptions.Check look at the first grant, which has been read. It needs the flow's lock.
func (f *flow) passes(first *Delivery) bool {
	refusal := f.options.Check(first)
	if refusal == nil {
		return true
	}
	if first.Stream != nil {
		first.Stream.Close()
	}
	// Messages that are being removed would be lost with the receiver, so they go out first.
	if len(f.deletions.list) == 0 {
		f.refusal, f.credit = refusal, 0
		f.grants.useFirst()
		f.recall()
		f.stream.Submit(&fsm.Settle{Queue: f.queue, Token: first.Token, Disposition: model.Abandon}, nil)
	}
	return false
}
