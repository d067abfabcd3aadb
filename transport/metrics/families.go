package metrics

import (
	dto "github.com/prometheus/client_model/go"

	"raftbus/fsm"
	"raftbus/fsm/message"
)

// entity is an entity at the time of a scrape.
type entity struct {
	*fsm.EntityInfo
	now message.Time
}

type family struct {
	name, help string
	kind       dto.MetricType
	series     []series
}

type series struct {
	// label is nil in a family that has one series for each entity.
	label *dto.LabelPair
	// applies says whether the series is reported even at zero.
	applies func(entity) bool
	value   func(entity) float64
}

func always(entity) bool           { return true }
func isTopic(e entity) bool        { return e.Kind == fsm.Topic }
func isSubscription(e entity) bool { return e.Kind == fsm.Subscription }
func isReadable(e entity) bool     { return e.Kind != fsm.Topic }
func isSendable(e entity) bool     { return e.Kind != fsm.Subscription }
func hasSessions(e entity) bool    { return e.Settings.RequiresSession }
func forwards(e entity) bool {
	return e.Settings.ForwardTo != "" || e.Settings.ForwardDeadLetteredMessagesTo != ""
}

var families = []family{
	{"messages", "Messages in the entity, by state.", dto.MetricType_GAUGE, []series{
		state("ready", isReadable, func(e entity) int64 { return e.Counts[fsm.Main].Ready }),
		state("locked", isReadable, func(e entity) int64 { return e.Counts[fsm.Main].Locked }),
		state("deferred", isReadable, func(e entity) int64 { return e.Counts[fsm.Main].Deferred }),
		state("retrying", isReadable, func(e entity) int64 { return e.Counts[fsm.Main].Retrying }),
		state("scheduled", always, func(e entity) int64 { return e.Counts[fsm.Main].Scheduled }),
		state("dead_letter", always, func(e entity) int64 { return e.Counts[fsm.DeadLetterQueue].Messages() }),
		state("transfer_dead_letter", forwards, func(e entity) int64 { return e.Counts[fsm.TransferDeadLetterQueue].Messages() }),
	}},
	gauge("bytes", "Size of the entity's messages. A topic's includes its subscriptions'.", always, func(e entity) float64 { return float64(e.Size()) }),
	gauge("quota_bytes", "Size at which the queue or topic refuses sends.", isSendable, func(e entity) float64 {
		if isSubscription(e) {
			return 0
		}
		return float64(e.QuotaMegabytes << 20)
	}),
	gauge("memory_bytes", "Estimated memory of the entity on every node. A topic's includes its subscriptions'.", always, func(e entity) float64 {
		return float64(e.MemoryBytes)
	}),
	gauge("oldest_message_age_seconds", "Age of the oldest message that is neither scheduled nor dead-lettered.", isReadable, oldestAge),
	gauge("sessions", "Sessions in the entity.", isReadable, func(e entity) float64 { return float64(e.Sessions) }),
	gauge("receivers", "Open receivers, on all nodes.", isReadable, func(e entity) float64 { return float64(e.Receivers) }),

	total("sent_total", "Messages that entered the entity, forwarded and redriven ones too.", always, fsm.Enqueue),
	total("deliveries_total", "Messages locked for a receiver.", isReadable, fsm.Deliver),
	{"settlements_total", "Locks that receivers settled, by outcome.", dto.MetricType_COUNTER, []series{
		settlement("complete", fsm.Complete), settlement("abandon", fsm.Abandon), settlement("defer", fsm.Defer),
		settlement("dead_letter", fsm.DeadLetter), settlement("release", fsm.Release),
	}},
	total("expired_locks_total", "Message and session locks that receivers let run out.", isReadable, fsm.ExpireLock),
	total("expired_messages_total", "Messages whose time to live ran out.", isReadable, fsm.Expire),
	{"dead_letters_total", "Messages dead-lettered, by cause.", dto.MetricType_COUNTER, causes()},
	total("duplicates_total", "Messages that duplicate detection dropped.", isSendable, fsm.DropDuplicate),
	total("unmatched_total", "Messages that matched no subscription, whether dropped, kept or refused.", isTopic, fsm.Unmatch),
	total("forwarded_total", "Messages and dead letters forwarded to another entity.", forwards, fsm.Forward),
	total("redriven_total", "Dead letters redriven.", always, fsm.Revive),
	total("purged_total", "Messages removed by a purge or a batch delete.", always, fsm.Delete),
}

func gauge(name, help string, applies func(entity) bool, value func(entity) float64) family {
	return family{name, help, dto.MetricType_GAUGE, []series{{applies: applies, value: value}}}
}

func total(name, help string, applies func(entity) bool, event fsm.Event) family {
	value := func(e entity) float64 { return float64(e.Totals.Count[event]) }
	return family{name, help, dto.MetricType_COUNTER, []series{{applies: applies, value: value}}}
}

func state(name string, applies func(entity) bool, count func(entity) int64) series {
	return series{label("state", name), applies, func(e entity) float64 { return float64(count(e)) }}
}

func settlement(name string, disposition fsm.Disposition) series {
	return series{label("outcome", name), isReadable, func(e entity) float64 { return float64(e.Totals.Settlements[disposition]) }}
}

func causes() (all []series) {
	for cause := fsm.ByReceiver; cause < fsm.CauseCount; cause++ {
		applies := forwards
		switch cause {
		case fsm.ByReceiver, fsm.MaxDeliveryCountExceeded, fsm.Expired:
			applies = isReadable
		case fsm.SessionIDMissing:
			applies = hasSessions
		case fsm.FilterFailed, fsm.ActionFailed:
			applies = isSubscription
		case fsm.NoSubscriptionMatched:
			applies = isTopic
		}
		all = append(all, series{label("cause", cause.String()), applies, func(e entity) float64 { return float64(e.Totals.DeadLetters[cause]) }})
	}
	return all
}

func oldestAge(e entity) float64 {
	if e.OldestAt[fsm.Main] == 0 {
		return 0
	}
	return max(0, e.now.Sub(e.OldestAt[fsm.Main]).Std().Seconds())
}
