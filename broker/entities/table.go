package entities

import "raftbus/fsm/model"

var (
	everyKind = []model.Kind{model.Queue, model.Topic, model.Subscription}
	sendable  = []model.Kind{model.Queue, model.Topic}
	readable  = []model.Kind{model.Queue, model.Subscription}
)

const onlyStored = "only stored and reported"

// allSettings is the one description of each setting. The entities file, both administration APIs,
// the flags of the command line and the console's forms are all made from it, in this order.
var allSettings = []Setting{
	{
		Name: "LockDuration", Flag: "lock-duration", Since: 1, Common: true,
		Help:  "how long a lock lasts, up to 1h",
		kinds: readable, field: func(s *model.Settings) any { return &s.LockDuration },
	},
	{
		Name: "MaxDeliveryCount", Flag: "max-delivery-count", Since: 1, Common: true,
		Help:  "dead-letter a message after this many deliveries",
		kinds: readable, field: func(s *model.Settings) any { return &s.MaxDeliveryCount },
	},
	{
		Name: "RetryBackoffMin", Since: 1, Common: true, Extension: true,
		Help:  "the wait after a first failure; 0s for none",
		kinds: readable, field: func(s *model.Settings) any { return &s.RetryBackoffMin },
	},
	{
		Name: "RetryBackoffMax", Since: 1, Common: true, Extension: true,
		Help:  "the wait doubles up to this",
		kinds: readable, field: func(s *model.Settings) any { return &s.RetryBackoffMax },
	},
	{
		Name: "RequiresSession", Flag: "requires-session", Since: 1, Fixed: true,
		Help:  "deliver in order within each session",
		kinds: readable, field: func(s *model.Settings) any { return &s.RequiresSession },
	},
	{
		Name: "DefaultMessageTimeToLive", Flag: "ttl", Since: 1, Common: true,
		Help:  "messages expire after this time, such as 14d, or forever",
		kinds: everyKind, field: func(s *model.Settings) any { return &s.DefaultMessageTimeToLive },
		riskIfLess: "new messages will expire sooner",
	},
	{
		Name: "DeadLetteringOnMessageExpiration", Flag: "dead-letter-expired", Since: 1,
		Help:  "dead-letter expired messages instead of dropping them",
		kinds: readable, field: func(s *model.Settings) any { return &s.DeadLetteringOnMessageExpiration },
		riskIfLess: "messages that expire will be dropped instead of dead-lettered",
	},
	{
		Name: "DeadLetteringOnFilterEvaluationExceptions", Flag: "dead-letter-filter-errors", Since: 1,
		Help:  "dead-letter a message on which a rule fails",
		kinds: []model.Kind{model.Subscription}, field: func(s *model.Settings) any { return &s.DeadLetteringOnFilterEvaluationExceptions },
		riskIfLess: "messages on which a rule fails will be dropped instead of dead-lettered",
	},
	{
		Name: "RequiresDuplicateDetection", Flag: "duplicate-detection", Since: 1, Fixed: true,
		Help:  "drop messages whose id was seen before",
		kinds: sendable, field: func(s *model.Settings) any { return &s.RequiresDuplicateDetection },
	},
	{
		Name: "DuplicateDetectionHistoryTimeWindow", Flag: "duplicate-window", Since: 1,
		Help:  "how long message ids are remembered",
		kinds: sendable, field: func(s *model.Settings) any { return &s.DuplicateDetectionHistoryTimeWindow },
		risk: func(from, to *model.Settings) string {
			longer := to.DuplicateDetectionHistoryTimeWindow > from.DuplicateDetectionHistoryTimeWindow
			return when(longer && to.RequiresDuplicateDetection, "a message that reuses an id will be dropped for longer")
		},
	},
	{
		Name: "Archive", Flag: "archive", Since: 2, Common: true, Extension: true, NoneIsZero: true,
		Help:  "keep consumed and expired messages for this long, such as 24h, or none",
		kinds: readable, field: func(s *model.Settings) any { return &s.Archive },
		risk: func(from, to *model.Settings) string {
			if to.Archive == 0 {
				return "every archived message will be deleted"
			}
			return when(to.Archive < from.Archive, "archived messages that are older than that will be deleted")
		},
	},
	{
		Name: "ForwardTo", Flag: "forward-to", Since: 1,
		Help:  "pass messages on to this queue or topic; empty for none",
		kinds: readable, field: func(s *model.Settings) any { return &s.ForwardTo },
		risk: func(_, to *model.Settings) string {
			if to.ForwardTo == "" {
				return "its messages will no longer reach the old target"
			}
			return "all its messages will leave for the new target, whose rules and settings may drop them"
		},
	},
	{
		Name: "ForwardDeadLetteredMessagesTo", Flag: "forward-dead-letters-to", Since: 1,
		Help:  "pass dead letters on to this queue or topic; empty for none",
		kinds: readable, field: func(s *model.Settings) any { return &s.ForwardDeadLetteredMessagesTo },
		risk: func(_, to *model.Settings) string {
			return when(to.ForwardDeadLetteredMessagesTo != "", "all its dead letters will leave for the new target, whose rules and settings may drop them")
		},
	},
	{
		Name: "MaxSizeInMegabytes", Flag: "max-size", Since: 1, Common: true,
		Help:  "the quota, in megabytes",
		kinds: sendable, field: func(s *model.Settings) any { return &s.MaxSizeInMegabytes },
		riskIfLess: "beyond the smaller quota, sends will be refused and forwarded messages dead-lettered",
	},
	{
		Name: "MaxMessageSizeInKilobytes", Flag: "max-message-size", Since: 1,
		Help:  "the largest message, in kilobytes",
		kinds: sendable, field: func(s *model.Settings) any { return &s.MaxMessageSizeInKilobytes },
		riskIfLess: "larger messages will be refused",
	},
	{
		Name: "AutoDeleteOnIdle", Flag: "auto-delete-on-idle", Since: 1,
		Help:  "delete the entity after this time without use, or forever",
		kinds: everyKind, field: func(s *model.Settings) any { return &s.AutoDeleteOnIdle },
		riskIfLess: "it will be deleted with all its messages once it has been idle for that long",
	},
	{
		Name: "Unmatched", Flag: "unmatched", Since: 1, Common: true, Extension: true,
		Help:  "what becomes of a message that no subscription matches",
		kinds: []model.Kind{model.Topic}, field: func(s *model.Settings) any { return &s.Unmatched },
		risk: func(_, to *model.Settings) string {
			return when(to.Unmatched == model.DropUnmatched, "messages that no subscription matches will be dropped")
		},
	},
	{
		Name: "Status", Flag: "status", Since: 1, Common: true,
		Help:  "suspend sending, receiving or both",
		kinds: everyKind, field: func(s *model.Settings) any { return &s.Status },
		risk: func(_, to *model.Settings) string {
			return when(to.Status != model.Active, "clients will be refused, while messages can still expire and the entity can go idle")
		},
	},
	{
		Name: "UserMetadata", Flag: "user-metadata", Since: 1,
		Help:  "any text",
		kinds: everyKind, field: func(s *model.Settings) any { return &s.UserMetadata },
	},
	{
		Name: "EnablePartitioning", Flag: "partitioning", Since: 1, Fixed: true,
		Help:  "a duplicate must have the same partition key too, and on Standard the quota is 16 times as large",
		kinds: sendable, field: func(s *model.Settings) any { return &s.EnablePartitioning },
	},
	{
		Name: "EnableBatchedOperations", Flag: "batched-operations", Since: 1, Inert: true, Help: onlyStored,
		kinds: everyKind, field: func(s *model.Settings) any { return &s.EnableBatchedOperations },
	},
	{
		Name: "EnableExpress", Flag: "express", Since: 1, Inert: true, Help: onlyStored,
		kinds: sendable, field: func(s *model.Settings) any { return &s.EnableExpress },
	},
	{
		Name: "SupportOrdering", Flag: "support-ordering", Since: 1, Inert: true, Help: onlyStored,
		kinds: sendable, field: func(s *model.Settings) any { return &s.SupportOrdering },
	},
}

func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}
