package source

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus/admin"

	"raftbus/broker/entities"
	"raftbus/fsm/filter"
	"raftbus/fsm/message"
	"raftbus/fsm/model"
)

type pager[Page any] interface {
	More() bool
	NextPage(context.Context) (Page, error)
}

func gather[Page, Item any](ctx context.Context, pages pager[Page], items func(Page) []Item) (all []Item, err error) {
	for pages.More() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		all = append(all, items(page)...)
	}
	return all, nil
}

// Entities reads every queue, topic, subscription and rule, each topic before its subscriptions.
func (n *Namespace) Entities(ctx context.Context) ([]model.Definition, error) {
	var definitions []model.Definition
	queues, err := gather(ctx, n.admin.NewListQueuesPager(nil), func(page admin.ListQueuesResponse) []admin.QueueItem { return page.Queues })
	if err != nil {
		return nil, fmt.Errorf("listing the queues: %w", err)
	}
	for _, queue := range queues {
		definition, err := define(model.Queue, model.Path{Name: queue.QueueName}, queue.QueueProperties, queue.AuthorizationRules)
		if err != nil {
			return nil, err
		}
		definitions = append(definitions, definition)
	}
	topics, err := gather(ctx, n.admin.NewListTopicsPager(nil), func(page admin.ListTopicsResponse) []admin.TopicItem { return page.Topics })
	if err != nil {
		return nil, fmt.Errorf("listing the topics: %w", err)
	}
	for _, topic := range topics {
		definition, err := define(model.Topic, model.Path{Name: topic.TopicName}, topic.TopicProperties, topic.AuthorizationRules)
		if err != nil {
			return nil, err
		}
		subscriptions, err := n.subscriptions(ctx, topic.TopicName)
		if err != nil {
			return nil, fmt.Errorf("reading the subscriptions of %s: %w", topic.TopicName, err)
		}
		definitions = append(append(definitions, definition), subscriptions...)
	}
	return definitions, nil
}

func (n *Namespace) subscriptions(ctx context.Context, topic string) ([]model.Definition, error) {
	items, err := gather(ctx, n.admin.NewListSubscriptionsPager(topic, nil),
		func(page admin.ListSubscriptionsResponse) []admin.SubscriptionPropertiesItem {
			return page.Subscriptions
		})
	if err != nil {
		return nil, err
	}
	definitions := make([]model.Definition, len(items))
	for i, item := range items {
		item.DefaultRule = nil
		if definitions[i], err = define(model.Subscription, model.Path{Name: topic, Subscription: item.SubscriptionName}, item.SubscriptionProperties, nil); err != nil {
			return nil, err
		}
		rules, err := gather(ctx, n.admin.NewListRulesPager(topic, item.SubscriptionName, nil),
			func(page admin.ListRulesResponse) []admin.RuleProperties { return page.Rules })
		if err != nil {
			return nil, err
		}
		for _, properties := range rules {
			rule, err := ruleOf(properties)
			if err != nil {
				return nil, fmt.Errorf("the rule %s of %s: %w", properties.Name, item.SubscriptionName, err)
			}
			definitions[i].Rules = append(definitions[i].Rules, rule)
		}
	}
	return definitions, nil
}

// define relies on the SDK's fields having Service Bus's names, as the settings do.
func define(kind model.Kind, path model.Path, properties any, access []admin.AuthorizationRule) (model.Definition, error) {
	definition := model.Definition{Kind: kind, Path: path, Settings: model.DefaultSettings(model.Premium)}
	var fields map[string]any
	encoded, err := json.Marshal(properties)
	if err == nil {
		err = json.Unmarshal(encoded, &fields)
	}
	if err != nil {
		return definition, err
	}
	fields["DeadLetteringOnFilterEvaluationExceptions"] = fields["EnableDeadLetteringOnFilterEvaluationExceptions"]
	for _, setting := range entities.SettingsOf(kind) {
		if value := fields[setting.Name]; value != nil {
			if err := setting.Parse(&definition.Settings, fmt.Sprint(value)); err != nil {
				return definition, fmt.Errorf("%s of %s: %w", setting.Name, path, err)
			}
		}
	}
	for _, rule := range access {
		stored := model.AccessRule{Name: text(rule.KeyName).Text, PrimaryKey: text(rule.PrimaryKey).Text, SecondaryKey: text(rule.SecondaryKey).Text}
		for _, name := range rule.AccessRights {
			right, err := entities.ParseRight(string(name))
			if err != nil {
				return definition, fmt.Errorf("the access rule %s of %s: %w", stored.Name, path, err)
			}
			stored.Rights |= right
		}
		definition.Settings.AccessRules = append(definition.Settings.AccessRules, stored)
	}
	return definition, nil
}

func text(optional *string) message.Value {
	if optional == nil {
		return message.Value{}
	}
	return message.StringValue(*optional)
}

func ruleOf(properties admin.RuleProperties) (rule filter.Rule, err error) {
	rule.Name = properties.Name
	switch f := properties.Filter.(type) {
	case *admin.TrueFilter:
		rule.Kind = filter.True
	case *admin.FalseFilter:
		rule.Kind = filter.False
	case *admin.SQLFilter:
		rule.Kind, rule.Expression = filter.SQL, f.Expression
		rule.Parameters, err = ruleValues(f.Parameters)
	case *admin.CorrelationFilter:
		rule.Kind, rule.Correlation = filter.Correlation, filter.CorrelationFilter{
			CorrelationID: text(f.CorrelationID), MessageID: text(f.MessageID), To: text(f.To), ReplyTo: text(f.ReplyTo), Subject: text(f.Subject),
			SessionID: text(f.SessionID), ReplyToSessionID: text(f.ReplyToSessionID), ContentType: text(f.ContentType),
		}
		rule.Correlation.Properties, err = ruleValues(f.ApplicationProperties)
	default:
		err = fmt.Errorf("its filter is of an unknown kind, %T", f)
	}
	if err != nil {
		return rule, err
	}
	switch action := properties.Action.(type) {
	case nil:
	case *admin.SQLAction:
		rule.Action = action.Expression
		rule.ActionParameters, err = ruleValues(action.Parameters)
	default:
		err = fmt.Errorf("its action is of an unknown kind, %T", action)
	}
	return rule, err
}

func ruleValues(values map[string]any) (properties []message.Property, err error) {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		property := message.Property{Name: name}
		switch value := values[name].(type) {
		case nil:
		case string:
			property.Value = message.StringValue(value)
		case bool:
			property.Value = message.BoolValue(value)
		case float64:
			property.Value = message.FloatValue(value)
		case time.Time:
			property.Value = message.IntValue(message.Timestamp, value.UnixMilli())
		default:
			if property.Value, err = entities.ParseValue("int", fmt.Sprint(value)); err != nil {
				return nil, fmt.Errorf("%s: %w", name, err)
			}
		}
		properties = append(properties, property)
	}
	return properties, nil
}
