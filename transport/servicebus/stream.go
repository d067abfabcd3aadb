package servicebus

import (
	"raftbus/broker"
	"raftbus/transport/amqp"
)

// bodyStream is a message's body as an amqp.Stream.
type bodyStream struct {
	*broker.Body
	wake func()
}

// Take implements amqp.Stream.
func (s bodyStream) Take(most int) ([]byte, *amqp.Error) {
	data, err := s.Body.Take(most, s.wake)
	if err != nil {
		return nil, detachment(broker.AsError(err))
	}
	return data, nil
}

// gap is a place in an encoded reply where a body from the store belongs.
type gap struct {
	at   int
	body *broker.Body
}

// reply is an encoded reply, and the amqp.Stream that fills in its gaps as it is written.
type reply struct {
	head, body []byte
	gaps       []gap
	// answer is nil unless the reply has messages, rules or a session's state. It then accounts for the body's memory.
	answer *broker.Answer

	link *replyLink
	// reservedBytes is what the reply has taken from the connection's budget.
	reservedBytes int
	// taken is how much of body has been written, and left what remains of it and of the gaps.
	taken, left int
}

// Len implements amqp.Stream.
func (r *reply) Len() int { return r.left }

// Take implements amqp.Stream.
func (r *reply) Take(most int) (data []byte, err *amqp.Error) {
	for len(r.gaps) > 0 && r.gaps[0].body.Len() == 0 {
		r.gaps = r.gaps[1:]
	}
	end := len(r.body)
	if len(r.gaps) > 0 {
		end = r.gaps[0].at
	}
	if r.taken == end {
		data, err = bodyStream{r.gaps[0].body, r.link.link.Out.Wake}.Take(most)
	} else {
		data = r.body[r.taken:min(end, r.taken+most)]
		r.taken += len(data)
		if r.answer != nil {
			r.answer.Sent(len(data))
		}
	}
	r.left -= len(data)
	return data, err
}

// Close implements amqp.Stream.
func (r *reply) Close() {
	r.link.conn.Account().Unreserve(r.reservedBytes)
	r.answer.Close()
}
