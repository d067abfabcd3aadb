package atom

import (
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"io"

	"raftbus/fsm/filter"
	"raftbus/fsm/model"
)

// ReadEntities reads a page of a list that Service Bus gave. topic is empty unless they are subscriptions.
func ReadEntities(feed io.Reader, kind model.Kind, topic string) ([]model.Definition, error) {
	return readFeed(feed, descriptionName(kind), func(title string, description *element) (model.Definition, error) {
		definition := model.Definition{Kind: kind, Path: model.Path{Name: title}, Settings: model.DefaultSettings(model.Premium)}
		if kind == model.Subscription {
			definition.Path = model.Path{Name: topic, Subscription: title}
		}
		err := readSettings(description, kind, &definition.Settings)
		return definition, err
	})
}

// ReadRules is ReadEntities for a list of rules.
func ReadRules(feed io.Reader) ([]filter.Rule, error) {
	return readFeed(feed, "RuleDescription", func(_ string, description *element) (filter.Rule, error) { return readRule(description) })
}

func readFeed[T any](feed io.Reader, name string, read func(title string, description *element) (T, error)) (items []T, err error) {
	var page element
	if err := xml.NewDecoder(feed).Decode(&page); err != nil || page.name() != "feed" {
		return nil, cmp.Or(err, errors.New("the answer is not an ATOM feed"))
	}
	for _, entry := range page.children() {
		if entry.name() != "entry" {
			continue
		}
		title, description := entry.child("title").text(), entry.child("content").child(name)
		if description == nil {
			return nil, fmt.Errorf("the entry %.300q has no %s", title, name)
		}
		item, err := read(title, description)
		if err != nil {
			return nil, fmt.Errorf("%.300s: %w", title, err)
		}
		items = append(items, item)
	}
	return items, nil
}
