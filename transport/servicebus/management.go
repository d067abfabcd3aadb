package servicebus

import (
	"context"
	"net/http"
	"slices"

	"raftbus/broker"
	"raftbus/fsm/message"
	"raftbus/fsm/model"
	"raftbus/transport/amqp/wire"
)

// In replies an array and a list are not interchangeable: each SDK casts to the one that Service Bus sends.
var managementOperations = map[string]operation{
	"com.microsoft:renew-lock":                 {run: (*request).renewLocks},
	"com.microsoft:peek-message":               {run: (*request).peek, bulky: true},
	"com.microsoft:schedule-message":           {run: (*request).schedule},
	"com.microsoft:cancel-scheduled-message":   {run: (*request).cancelScheduled},
	"com.microsoft:receive-by-sequence-number": {run: (*request).receiveDeferred, bulky: true},
	"com.microsoft:update-disposition":         {run: (*request).settle},
	"com.microsoft:batch-delete-messages":      {run: (*request).batchDelete},
	"com.microsoft:renew-session-lock":         {run: (*request).renewSession},
	"com.microsoft:get-session-state":          {run: (*request).getSessionState, bulky: true},
	"com.microsoft:set-session-state":          {run: (*request).setSessionState},
	"com.microsoft:get-message-sessions":       {run: (*request).listSessions, bulky: true},
	"com.microsoft:add-rule":                   {run: (*request).addRule},
	"com.microsoft:remove-rule":                {run: (*request).removeRule},
	"com.microsoft:enumerate-rules":            {run: (*request).listRules, bulky: true},
}

// dispositions has Service Bus's own spelling of "defered".
var dispositions = map[string]model.Disposition{"completed": model.Complete, "abandoned": model.Abandon, "suspended": model.DeadLetter, "defered": model.Defer}

func (r *request) renewLocks(ctx context.Context) error {
	tokens := r.lockTokens()
	if r.invalid != nil {
		return r.invalid
	}
	until, err := r.client.Source(r.entity).RenewLocks(ctx, tokens...)
	r.reply.String("expirations")
	r.reply.Timestamps(slices.Repeat([]int64{int64(until)}, len(tokens)))
	return err
}

func (r *request) peek(ctx context.Context) error {
	query := broker.PeekQuery{
		From: r.integer("from-sequence-number"), Most: r.count("message-count"),
		SessionID: r.sessionID(), WithoutBody: r.body.Get("omit-message-body").Bits() != 0,
	}
	if r.invalid != nil {
		return r.invalid
	}
	page, err := r.client.Source(r.entity).Peek(ctx, query)
	if err != nil {
		return err
	}
	if len(page.Messages) == 0 {
		r.status = http.StatusNoContent
	}
	r.replyWithMessages(page)
	return nil
}

// replyWithBody continues a binary value whose head is written.
func (r *request) replyWithBody(d *broker.Delivery) {
	r.reply.Buffer = append(r.reply.Buffer, d.Body...)
	if d.Stream != nil {
		r.gaps = append(r.gaps, gap{r.reply.Omit(d.Stream.Len()), d.Stream})
	}
}

func (r *request) replyWithMessages(answer *broker.Answer) {
	r.answer = answer
	e := &r.reply
	e.String("messages")
	list := e.List()
	var head, tail []byte
	for _, delivery := range answer.Messages {
		entry := e.Map()
		if delivery.LockedUntil != 0 {
			e.String("lock-token")
			e.UUID(delivery.Token)
		}
		r.decoder.adapt(&delivery.Message)
		head, tail = encodeMessage(head[:0], &delivery.Message, delivery.BodyLen(), &delivery.Envelope)
		e.String("message")
		e.BinaryHead(len(head) + delivery.BodyLen() + len(tail))
		e.Buffer = append(e.Buffer, head...)
		r.replyWithBody(delivery)
		e.Buffer = append(e.Buffer, tail...)
		e.End(entry)
	}
	e.End(list)
}

func (r *request) schedule(ctx context.Context) error {
	messages := listOf(r, "messages", "maps that each hold a message", func(entry wire.Value) (*message.Message, bool) {
		m, encoded := new(message.Message), entry.Get("message")
		if encoded.Type() != wire.Binary {
			return nil, false
		}
		r.fail(decodeMessage(encoded.Bytes(), m))
		return m, true
	})
	if r.invalid != nil {
		return r.invalid
	}
	var sequences []int64
	var err error
	if r.transaction != nil {
		sequences, err = r.transaction.Schedule(ctx, r.entity, messages)
	} else {
		sequences, err = r.client.Target(r.entity).Schedule(ctx, messages)
	}
	r.reply.String("sequence-numbers")
	r.reply.Longs(sequences)
	return err
}

func (r *request) cancelScheduled(ctx context.Context) error {
	switch sequences := r.sequenceNumbers(); {
	case r.invalid != nil:
		return r.invalid
	case r.transaction != nil:
		return r.transaction.CancelScheduled(ctx, r.entity, sequences)
	default:
		return r.client.Target(r.entity).CancelScheduled(ctx, sequences)
	}
}

func (r *request) receiveDeferred(ctx context.Context) (err error) {
	sequences, deleting := r.sequenceNumbers(), r.integer("receiver-settle-mode") == 0
	if r.invalid != nil {
		return r.invalid
	}
	var holder *broker.Receiver
	if !r.sessionID().IsNull() {
		if holder, err = r.holder(); err != nil {
			return err
		}
	}
	answer, err := r.client.Source(r.entity).ReceiveDeferred(ctx, sequences, deleting, holder)
	if err == nil {
		r.replyWithMessages(answer)
	}
	return err
}

func (r *request) settle(ctx context.Context) error {
	disposition, known := dispositions[r.text("disposition-status")]
	if !known {
		r.expected("disposition-status", "completed, abandoned, suspended or defered")
	}
	modify, err := decodeProperties(r.body.Get("properties-to-modify"))
	r.fail(err)
	if disposition == model.DeadLetter {
		reasons := deadLetterProperties(textValue(r.body.Get("deadletter-reason")), textValue(r.body.Get("deadletter-description")))
		modify = dropEmptyReasons(append(modify, reasons...))
	}
	var settlements []broker.Settlement
	for _, token := range r.lockTokens() {
		settlements = append(settlements, broker.Settlement{Token: token, Disposition: disposition, Modify: modify})
	}
	if r.invalid != nil {
		return r.invalid
	}
	err = r.settleByToken(ctx, settlements)
	if broker.HasCode(err, model.SessionLockLost) && r.holdsSession() {
		// Only this message's lock is gone, and a client that heard otherwise would give the session up.
		return model.ErrMessageLockLost
	}
	return err
}

func (r *request) settleByToken(ctx context.Context, settlements []broker.Settlement) error {
	source := r.client.Source(r.entity)
	switch err := source.ClaimLocks(ctx, r.associated, settlements); {
	case err != nil:
		if r.transaction != nil {
			r.transaction.Rollback()
		}
		return err
	case r.transaction != nil:
		return r.transaction.SettleByToken(ctx, r.entity, settlements...)
	default:
		return source.Settle(ctx, settlements...)
	}
}

func (r *request) batchDelete(ctx context.Context) error {
	if err := r.client.Credentials.CheckWithBarrierIfRefused(ctx, r.entity, model.ListenRight); err != nil {
		return err
	}
	most, before := r.count("message-count"), r.timestamp("enqueued-time-utc")
	r.only("message-count", "enqueued-time-utc", "session-id")
	if !r.body.Get("session-id").IsNull() {
		r.text("session-id")
	}
	if r.invalid != nil {
		return r.invalid
	}
	if r.transaction != nil {
		return model.Errorf(notImplemented, "A batch delete cannot be part of a transaction: a rollback would not undo it.")
	}
	// The broker reads a time of zero as no limit.
	count, err := r.client.Source(r.entity).BatchDelete(ctx, most, max(before, 1), r.sessionID())
	r.reply.String("message-count")
	r.reply.Int(int32(count))
	return err
}

func (r *request) renewSession(ctx context.Context) error {
	holder, err := r.holder()
	if err != nil {
		return err
	}
	until, err := holder.SessionLock().Renew(ctx)
	r.reply.String("expiration")
	r.reply.Timestamp(int64(until))
	return err
}

func (r *request) getSessionState(ctx context.Context) error {
	holder, err := r.holder()
	if err != nil {
		return err
	}
	if r.answer, err = holder.SessionLock().State(ctx); err != nil {
		return err
	}
	r.reply.String("session-state")
	if len(r.answer.Messages) == 0 {
		r.reply.Null()
		return nil
	}
	state := r.answer.Messages[0]
	r.reply.BinaryHead(state.BodyLen())
	r.replyWithBody(state)
	return nil
}

func (r *request) setSessionState(ctx context.Context) error {
	state := r.body.Get("session-state")
	if !state.IsNull() && state.Type() != wire.Binary && !state.IsText() {
		r.expected("session-state", "binary or null")
		return r.invalid
	}
	switch holder, err := r.holder(); {
	case err != nil:
		if r.transaction != nil {
			r.transaction.Rollback()
		}
		return err
	case r.transaction != nil:
		return r.transaction.SetSessionState(holder, state.Bytes())
	default:
		return holder.SessionLock().SetState(ctx, state.Bytes())
	}
}

func (r *request) listSessions(ctx context.Context) error {
	query := broker.SessionQuery{Skip: r.count("skip"), Most: r.count("top")}
	// The end of time asks for all sessions.
	if after := r.timestamp("last-updated-time"); after < message.EndOfTime {
		query.UpdatedAfter = max(after, 1)
	}
	if r.invalid != nil {
		return r.invalid
	}
	sessions, err := r.client.Source(r.entity).Sessions(ctx, query)
	if len(sessions) == 0 {
		r.status = http.StatusNoContent
	}
	ids := make([]string, len(sessions))
	for i := range sessions {
		ids[i] = sessions[i].ID
	}
	r.reply.String("skip")
	r.reply.Int(int32(query.Skip + len(ids)))
	r.reply.String("sessions-ids")
	r.reply.Strings(ids)
	return err
}

func (r *request) addRule(ctx context.Context) error {
	rule, err := decodeRule(r.body)
	if r.fail(err); r.invalid != nil {
		return r.invalid
	}
	_, err = r.client.Rules(r.entity).Put(ctx, rule, false)
	return err
}

func (r *request) removeRule(ctx context.Context) error {
	name := r.text("rule-name")
	if r.invalid != nil {
		return r.invalid
	}
	return r.client.Rules(r.entity).Delete(ctx, name)
}

// maxRuleListBytes holds a hundred of the largest rules.
const maxRuleListBytes = 8 << 20

func (r *request) listRules(ctx context.Context) error {
	skip, most := r.count("skip"), r.count("top")
	if r.invalid != nil {
		return r.invalid
	}
	rules, err := r.client.Rules(r.entity).List(ctx, skip, most)
	if err != nil {
		return err
	}
	// The reply is measured first, so that it is not in memory before there is room for it.
	size := 0
	var scratch []byte
	for i := range rules {
		e := wire.Encoder{Buffer: scratch[:0]}
		encodeListedRule(&e, &rules[i])
		scratch = e.Buffer
		size += len(scratch)
		// SDKs take a short page for the last, so it cannot just end here.
		if size > maxRuleListBytes {
			return model.Errorf(broker.MessageTooLarge, "The rules together exceed the limit of %d bytes for one reply. Ask for fewer.", maxRuleListBytes)
		}
	}
	if r.answer, err = r.client.ReserveAnswer(ctx, int64(size)); err != nil {
		return err
	}
	e := &r.reply
	e.String("rules")
	list := e.List()
	e.Buffer = slices.Grow(e.Buffer, size)
	for i := range rules {
		encodeListedRule(e, &rules[i])
	}
	e.End(list)
	return nil
}
