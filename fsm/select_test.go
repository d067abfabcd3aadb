package fsm

import (
	"slices"

	"raftbus/fsm/model"
)

// mayHold reports whether a queue has a timer that will soon end a hold.
func (a *audit) mayHold(q *queue) bool {

	return slices.ContainsFunc(slices.Collect(a.timers.all), func(t timer) bool {
		return t.entity == q.entity.id && t.kind == queueTimer && t.sub == q.sub && t.due <= a.steadyAfter(longestHold)
	})
}

func (g *generator) selection(r *receiver) Command {
	if g.chance(3) {
		return &Pass{r.queueID, r.queue.entity.lastSequence - int64(g.IntN(3))}
	}
	command := &Pick{Receiver: r.id, Queue: r.queueID}
	for _, ready := range g.r.AppendReady(make([]model.Envelope, 0, 8), r.queueID, 1, r.queue.entity.lastSequence) {
		if g.chance(2) {
			command.Messages = append(command.Messages, Picked{ready.Sequence + pick[int64](g, 0, 0, 1), ready.Patch, ready.Deliveries})
		}
	}
	return command
}

func (s *scenario) selection(st step) Command {
	link := s.links[st.words[0]]
	if st.verb == "pass" {
		return &Pass{link.queue, number(st.options["through"])}
	}
	command := &Pick{Receiver: link.id, Queue: link.queue}
	for _, sequence := range numbers(st.words[1:]) {
		command.Messages = append(command.Messages, Picked{Sequence: sequence, Deliveries: uint32(number(st.options["deliveries"]))})
	}
	return command
}
