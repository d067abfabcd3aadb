package atom

import (
	"fmt"
	"strings"

	"raftbus/broker/entities"
	"raftbus/fsm/message"
	"raftbus/fsm/model"
)

// layouts are the elements of each description, in the order that Service Bus writes them.
var layouts = [...][]string{
	model.Queue: strings.Fields(`LockDuration MaxSizeInMegabytes RequiresDuplicateDetection RequiresSession DefaultMessageTimeToLive
		DeadLetteringOnMessageExpiration DuplicateDetectionHistoryTimeWindow MaxDeliveryCount EnableBatchedOperations SizeInBytes
		MessageCount IsAnonymousAccessible AuthorizationRules Status ForwardTo CreatedAt UpdatedAt AccessedAt UserMetadata SupportOrdering
		CountDetails AutoDeleteOnIdle EnablePartitioning EntityAvailabilityStatus ForwardDeadLetteredMessagesTo EnableExpress
		MaxMessageSizeInKilobytes`),
	model.Topic: strings.Fields(`DefaultMessageTimeToLive MaxSizeInMegabytes RequiresDuplicateDetection DuplicateDetectionHistoryTimeWindow
		EnableBatchedOperations SizeInBytes FilteringMessagesBeforePublishing IsAnonymousAccessible AuthorizationRules Status CreatedAt
		UpdatedAt AccessedAt UserMetadata SupportOrdering CountDetails SubscriptionCount AutoDeleteOnIdle EnablePartitioning
		EntityAvailabilityStatus EnableSubscriptionPartitioning EnableExpress MaxMessageSizeInKilobytes SqlFilterCount CorrelationFilterCount`),
	model.Subscription: strings.Fields(`LockDuration RequiresSession DefaultMessageTimeToLive DeadLetteringOnMessageExpiration
		DeadLetteringOnFilterEvaluationExceptions MessageCount MaxDeliveryCount EnableBatchedOperations Status ForwardTo CreatedAt UpdatedAt
		AccessedAt CountDetails UserMetadata ForwardDeadLetteredMessagesTo AutoDeleteOnIdle EntityAvailabilityStatus IsClientAffine`),
}

// firstVersion is the api-version that introduced an element. Older clients are not sent it.
var firstVersion = map[string]string{"MaxMessageSizeInKilobytes": "2021-05", "SqlFilterCount": "2024-05", "CorrelationFilterCount": "2024-05"}

func descriptionName(kind model.Kind) string { return kind.String() + "Description" }

// readSettings lays a description over settings. Elements that are empty, read-only or unknown change nothing.
func readSettings(description *element, kind model.Kind, settings *model.Settings) error {
	for _, setting := range entities.SettingsOf(kind) {
		if text := description.child(setting.Name).text(); text != "" && !setting.Extension {
			if err := setting.Parse(settings, text); err != nil {
				return fmt.Errorf("The value of %s is not valid: %w.", setting.Name, err)
			}
		}
	}
	for _, item := range description.child("AuthorizationRules").children() {
		rule := model.AccessRule{
			Name: item.child("KeyName").text(), PrimaryKey: item.child("PrimaryKey").text(), SecondaryKey: item.child("SecondaryKey").text(),
		}
		for _, name := range item.child("Rights").children() {
			right, err := entities.ParseRight(name.Text)
			if err != nil {
				return fmt.Errorf("The rights of '%s' are not valid: %w.", rule.Name, err)
			}
			rule.Rights |= right
		}
		settings.AccessRules = append(settings.AccessRules, rule)
	}
	return nil
}

// updatedSettings replaces all that the description can express, and keeps the rest.
func updatedSettings(description *element, current *model.EntityInfo, tier model.Tier, from sdk) (model.Settings, error) {
	before := &current.Settings
	settings := model.DefaultSettings(tier)
	for _, setting := range entities.SettingsOf(current.Kind) {
		// No SDK knows raftbus's own settings, and those that are fixed at creation cannot return to a default.
		// Of those that have no effect, each SDK knows only some.
		if setting.Extension || setting.Fixed || setting.Inert {
			setting.Copy(&settings, before)
		}
	}
	// An older client does not know the message size.
	settings.MaxMessageSizeInKilobytes = before.MaxMessageSizeInKilobytes
	if !before.RequiresDuplicateDetection {
		// .NET then leaves the window out.
		settings.DuplicateDetectionHistoryTimeWindow = before.DuplicateDetectionHistoryTimeWindow
	}
	if err := readSettings(description, current.Kind, &settings); err != nil {
		return settings, err
	}
	// A partitioned entity reports the size of all its partitions, and clients write that back.
	if current.Kind != model.Subscription && settings.MaxSizeInMegabytes == current.QuotaMegabytes {
		settings.MaxSizeInMegabytes = before.MaxSizeInMegabytes
	}
	from.keepEchoedSettings(&settings, before)
	settings.AccessRules = entities.FillKeys(settings.AccessRules, before.AccessRules)
	if err := settings.CheckAzureLimits(before); err != nil {
		return settings, err
	}
	neverIdleOnceForwarding(&settings, before)
	return settings, nil
}

// neverIdleOnceForwarding does as Service Bus does, unless the request changes neither setting.
func neverIdleOnceForwarding(settings, before *model.Settings) {
	if settings.ForwardTo != "" && (before.ForwardTo == "" || settings.AutoDeleteOnIdle != before.AutoDeleteOnIdle) {
		settings.AutoDeleteOnIdle = message.Forever
	}
}

func (w *writer) entity(info *model.EntityInfo, settings *model.Settings, version string) {
	texts := map[string]string{
		"IsAnonymousAccessible": "false", "FilteringMessagesBeforePublishing": "false", "EnableSubscriptionPartitioning": "false",
		"IsClientAffine": "false", "EntityAvailabilityStatus": "Available",
		"CreatedAt": formatTime(info.CreatedAt), "UpdatedAt": formatTime(info.UpdatedAt), "AccessedAt": formatTime(info.AccessedAt),
	}
	if info.Kind == model.Subscription {
		// In Service Bus, making a subscription counts as access.
		texts["AccessedAt"] = formatTime(max(info.AccessedAt, info.CreatedAt))
	}
	for _, setting := range entities.SettingsOf(info.Kind) {
		texts[setting.Name] = setting.Text(settings)
	}
	numbers := map[string]int64{
		"MaxSizeInMegabytes": info.QuotaMegabytes, "SizeInBytes": info.SizeInBytes, "MessageCount": info.Messages(),
		"SubscriptionCount": int64(info.Subscriptions), "SqlFilterCount": int64(info.SQLFilters), "CorrelationFilterCount": int64(info.CorrelationFilters),
	}
	w.description(descriptionName(info.Kind), func() {
		for _, name := range layouts[info.Kind] {
			switch number, isNumber := numbers[name]; {
			case version < firstVersion[name]:
			case isNumber:
				w.number(name, number)
			case name == "AuthorizationRules":
				w.accessRules(settings.AccessRules)
			case name == "CountDetails":
				w.counts(info)
			case texts[name] != "":
				w.text(name, texts[name])
			}
		}
	})
}

func (w *writer) counts(info *model.EntityInfo) {
	w.nest("CountDetails", func() {
		w.number("d2p1:ActiveMessageCount", info.ActiveMessages())
		w.number("d2p1:DeadLetterMessageCount", info.Counts[model.DeadLetterQueue].Messages())
		w.number("d2p1:ScheduledMessageCount", info.Counts[model.Main].Scheduled)
		// A message that waits to be forwarded is counted as active.
		w.number("d2p1:TransferMessageCount", 0)
		w.number("d2p1:TransferDeadLetterMessageCount", info.Counts[model.TransferDeadLetterQueue].Messages())
	}, "xmlns:d2p1", countsNamespace)
}

func (w *writer) accessRules(rules []model.AccessRule) {
	w.nest("AuthorizationRules", func() {
		for _, rule := range rules {
			w.nest("AuthorizationRule", func() {
				w.text("ClaimType", "SharedAccessKey")
				w.text("ClaimValue", "None")
				w.nest("Rights", func() {
					for _, right := range rule.Rights.Names() {
						w.text("AccessRights", right)
					}
				})
				w.text("KeyName", rule.Name)
				w.text("PrimaryKey", rule.PrimaryKey)
				w.text("SecondaryKey", rule.SecondaryKey)
			}, "i:type", "SharedAccessAuthorizationRule")
		}
	})
}

func (w *writer) namespace(name string, namespace model.Namespace) {
	w.description("NamespaceInfo", func() {
		w.time("CreatedTime", namespace.CreatedAt)
		w.text("MessagingSKU", namespace.Tier.String())
		if namespace.Tier == model.Premium {
			// The size whose limits apply.
			w.number("MessagingUnits", 16)
		}
		w.time("ModifiedTime", namespace.UpdatedAt)
		w.text("Name", name)
		w.text("NamespaceType", "Messaging")
	})
}
