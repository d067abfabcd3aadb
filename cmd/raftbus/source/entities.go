package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"

	"raftbus/broker/sas"
	"raftbus/fsm/model"
	"raftbus/transport/atom"
)

// Entities reads every queue, topic, subscription and rule, each topic before its subscriptions.
func (n *Namespace) Entities(ctx context.Context) ([]model.Definition, error) {
	definitions, err := n.entities(ctx, "$Resources/Queues", model.Queue, "")
	if err != nil {
		return nil, err
	}
	topics, err := n.entities(ctx, "$Resources/Topics", model.Topic, "")
	if err != nil {
		return nil, err
	}
	for _, topic := range topics {
		subscriptions, err := n.entities(ctx, topic.Path.Name+"/Subscriptions", model.Subscription, topic.Path.Name)
		for i := 0; i < len(subscriptions) && err == nil; i++ {
			subscriptions[i].Rules, err = list(ctx, n, subscriptions[i].Path.String()+"/Rules", atom.ReadRules)
		}
		if err != nil {
			return nil, err
		}
		definitions = append(append(definitions, topic), subscriptions...)
	}
	return definitions, nil
}

func (n *Namespace) entities(ctx context.Context, path string, kind model.Kind, topic string) ([]model.Definition, error) {
	return list(ctx, n, path, func(feed io.Reader) ([]model.Definition, error) { return atom.ReadEntities(feed, kind, topic) })
}

// list does without the SDK's administration client, which lacks some settings and fails on a long or a duration in a rule.
func list[T any](ctx context.Context, n *Namespace, path string, read func(io.Reader) ([]T, error)) (all []T, err error) {
	const pageSize = 100
	for full := true; full; {
		var page []T
		feed, err := n.get(ctx, path, fmt.Sprintf("$skip=%d&$top=%d", len(all), pageSize))
		if err == nil {
			page, err = read(feed)
			err = errors.Join(err, feed.Close())
		}
		if err != nil {
			return nil, describe("listing "+path, err)
		}
		all, full = append(all, page...), len(page) >= pageSize
	}
	return all, nil
}

func (n *Namespace) get(ctx context.Context, path, query string) (io.ReadCloser, error) {
	root := "https://" + n.client.Endpoint() + "/"
	request, err := runtime.NewRequest(ctx, http.MethodGet, root+path+"?api-version=2021-05&"+query)
	if err != nil {
		return nil, err
	}
	request.Raw().Header.Set("Authorization", cmp.Or(n.client.Signature, sas.Sign(root, n.client.KeyName, n.client.Key, time.Now().Add(time.Hour))))
	response, err := n.pipeline.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		return nil, runtime.NewResponseError(response)
	}
	return response.Body, nil
}
