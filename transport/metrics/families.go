package metrics

import (
	dto "github.com/prometheus/client_model/go"

	"raftbus/fsm/message"
	"raftbus/fsm/model"
)

// entity is an entity at the time of a scrape.
type entity struct {
	*model.EntityInfo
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
func isTopic(e entity) bool        { return e.Kind == model.Topic }
func isSubscription(e entity) bool { return e.Kind == model.Subscription }
func isReadable(e entity) bool     { return e.Kind != model.Topic }
func isSendable(e entity) bool     { return e.Kind != model.Subscription }
func hasSessions(e entity) bool    { return e.Settings.RequiresSession }
func archives(e entity) bool       { return e.Settings.Archive != 0 }
func forwards(e entity) bool {
	return e.Settings.ForwardTo != "" || e.Settings.ForwardDeadLetteredMessagesTo != ""
}

var families = []family{
	{"messages", "Messages in the entity, by state.", dto.MetricType_GAUGE, []series{
		state("ready", isReadable, func(e entity) int64 { return e.Counts[model.Main].Ready }),
		state("locked", isReadable, func(e entity) int64 { return e.Counts[model.Main].Locked }),
		state("deferred", isReadable, func(e entity) int64 { return e.Counts[model.Main].Deferred }),
		state("retrying", isReadable, func(e entity) int64 { return e.Counts[model.Main].Retrying }),
		state("scheduled", always, func(e entity) int64 { return e.Counts[model.Main].Scheduled }),
		state("dead_letter", always, func(e entity) int64 { return e.Counts[model.DeadLetterQueue].Messages() }),
		state("transfer_dead_letter", forwards, func(e entity) int64 { return e.Counts[model.TransferDeadLetterQueue].Messages() }),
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
	gauge("oldest_message_age_seconds", "Age of the oldest message that is neither scheduled nor dead-lettered.", isReadable, func(e entity) float64 {
		return e.age(e.OldestAt[model.Main])
	}),
	gauge("sessions", "Sessions in the entity.", isReadable, func(e entity) float64 { return float64(e.Sessions) }),
	gauge("receivers", "Open receivers, on all nodes.", isReadable, func(e entity) float64 { return float64(e.Receivers) }),
	gauge("archived_messages", "Messages in the entity's archive.", archives, func(e entity) float64 { return float64(e.Archive.Messages) }),
	gauge("archived_bytes", "Size of the messages in the entity's archive.", archives, func(e entity) float64 { return float64(e.Archive.Bytes) }),
	gauge("oldest_archived_age_seconds", "How far back the entity's archive reaches.", archives, func(e entity) float64 { return e.age(e.Archive.OldestAt) }),

	total("sent_total", "Messages that entered the entity, forwarded and redriven ones too.", always, model.Enqueue),
	total("deliveries_total", "Messages locked for a receiver.", isReadable, model.Deliver),
	{"settlements_total", "Locks that receivers settled, by outcome.", dto.MetricType_COUNTER, []series{
		settlement("complete", model.Complete), settlement("abandon", model.Abandon), settlement("defer", model.Defer),
		settlement("dead_letter", model.DeadLetter), settlement("release", model.Release),
	}},
	total("expired_locks_total", "Message and session locks that receivers let run out.", isReadable, model.ExpireLock),
	total("expired_messages_total", "Messages whose time to live ran out.", isReadable, model.Expire),
	{"dead_letters_total", "Messages dead-lettered, by cause.", dto.MetricType_COUNTER, causes()},
	total("duplicates_total", "Messages that duplicate detection dropped.", isSendable, model.DropDuplicate),
	total("unmatched_total", "Messages that matched no subscription, whether dropped, kept or refused.", isTopic, model.Unmatch),
	total("forwarded_total", "Messages and dead letters forwarded to another entity.", forwards, model.Forward),
	total("redriven_total", "Dead letters redriven.", always, model.Revive),
	total("purged_total", "Messages removed by a purge or a batch delete.", always, model.Delete),
	counter("replayed_total", "Copies that replays made of archived messages.", archives, func(e entity) uint64 { return e.Archive.Replayed }),
	counter("archive_evicted_total", "Archived messages dropped before their time, for memory or disk.", archives, func(e entity) uint64 { return e.Archive.Evicted }),
}

func gauge(name, help string, applies func(entity) bool, value func(entity) float64) family {
	return family{name, help, dto.MetricType_GAUGE, []series{{applies: applies, value: value}}}
}

func total(name, help string, applies func(entity) bool, event model.Event) family {
	return counter(name, help, applies, func(e entity) uint64 { return e.Totals.Count[event] })
}

func counter(name, help string, applies func(entity) bool, count func(entity) uint64) family {
	value := func(e entity) float64 { return float64(count(e)) }
	return family{name, help, dto.MetricType_COUNTER, []series{{applies: applies, value: value}}}
}

func state(name string, applies func(entity) bool, count func(entity) int64) series {
	return series{label("state", name), applies, func(e entity) float64 { return float64(count(e)) }}
}

func settlement(name string, disposition model.Disposition) series {
	return series{label("outcome", name), isReadable, func(e entity) float64 { return float64(e.Totals.Settlements[disposition]) }}
}

func causes() (all []series) {
	for cause := model.ByReceiver; cause < model.CauseCount; cause++ {
		applies := forwards
		switch cause {
		case model.ByReceiver, model.MaxDeliveryCountExceeded, model.Expired:
			applies = isReadable
		case model.SessionIDMissing:
			applies = hasSessions
		case model.FilterFailed, model.ActionFailed:
			applies = isSubscription
		case model.NoSubscriptionMatched:
			applies = isTopic
		}
		all = append(all, series{label("cause", cause.String()), applies, func(e entity) float64 { return float64(e.Totals.DeadLetters[cause]) }})
	}
	return all
}

// age is in seconds, and zero for no moment.
func (e entity) age(moment message.Time) float64 {
	if moment == 0 {
		return 0
	}
	return max(0, e.now.Sub(moment).Std().Seconds())
}
