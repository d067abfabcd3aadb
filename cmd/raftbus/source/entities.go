package source

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus/admin"

	"raftbus/broker/entities"
	"raftbus/broker/sas"
	"raftbus/fsm/filter"
	"raftbus/fsm/model"
	"raftbus/transport/atom"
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
		if definitions[i].Rules, err = n.rules(ctx, definitions[i].Path); err != nil {
			return nil, fmt.Errorf("the rules of %s: %w", item.SubscriptionName, err)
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
		stored := model.AccessRule{Name: text(rule.KeyName), PrimaryKey: text(rule.PrimaryKey), SecondaryKey: text(rule.SecondaryKey)}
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

func text(optional *string) string {
	if optional == nil {
		return ""
	}
	return *optional
}

// rules does without the SDK's client, which fails on a value that is a long or a duration.
func (n *Namespace) rules(ctx context.Context, subscription model.Path) (all []filter.Rule, err error) {
	const pageSize = 100
	address := "https://" + n.client.Endpoint() + "/" + subscription.String() + "/Rules"
	for {
		request, err := runtime.NewRequest(ctx, http.MethodGet, fmt.Sprintf("%s?api-version=2021-05&$skip=%d&$top=%d", address, len(all), pageSize))
		if err != nil {
			return nil, err
		}
		request.Raw().Header.Set("Authorization", cmp.Or(n.client.Signature, sas.Sign(address, n.client.KeyName, n.client.Key, time.Now().Add(time.Hour))))
		response, err := n.pipeline.Do(request)
		if err != nil {
			return nil, err
		}
		if response.StatusCode != http.StatusOK {
			return nil, runtime.NewResponseError(response)
		}
		page, err := atom.ReadRules(response.Body)
		if err = errors.Join(err, response.Body.Close()); err != nil || len(page) < pageSize {
			return append(all, page...), err
		}
		all = append(all, page...)
	}
}
