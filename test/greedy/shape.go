package greedy

import (
	"context"
	"strconv"

	"raftbus/fsm/model"
	"raftbus/transport/api"
)

// Shape is a set of entities, and what the client does with them.
type Shape struct {
	// Name is also that of the queue or topic that the messages are sent to.
	Name string
	// stages are created one after the other.
	stages [][]entity
	load   func(context.Context, *Client) error
	// takers should get every message that is accepted, once.
	takers []model.Path
}

// Size chooses each number of a shape, from 1 to the most that the shape has for it.
type Size func(most int) int

// Full is the largest size.
func Full(most int) int { return most }

type entity struct {
	path model.Path
	api.EntityChange
}

func queue(name string, settings api.Settings) entity {
	return entity{model.Path{Name: name}, api.EntityChange{Kind: "queue", Settings: settings}}
}

func topic(name string, settings api.Settings) entity {
	return entity{model.Path{Name: name}, api.EntityChange{Kind: "topic", Settings: settings}}
}

// Subscription is the path of a shape's subscription with that number, from 0.
func Subscription(topic string, number int) model.Path {
	return model.Path{Name: topic, Subscription: "s" + strconv.Itoa(number)}
}

// subscriptions have the same settings. Without rules they take every message.
func subscriptions(topic string, count int, settings api.Settings, rules func(number int) []api.Rule) []entity {
	list := make([]entity, count)
	for i := range list {
		list[i] = entity{Subscription(topic, i), api.EntityChange{Kind: "subscription", Settings: settings}}
		if rules != nil {
			list[i].Rules = rules(i)
		}
	}
	return list
}

// toQueue sends the traffic to a queue.
func toQueue(t traffic, settings api.Settings) Shape {
	return Shape{Name: t.to, stages: [][]entity{{queue(t.to, settings)}}, load: t.send, takers: []model.Path{{Name: t.to}}}
}

// toTopic sends the traffic to a topic whose rules decide who gets it.
func toTopic(t traffic, count int, settings api.Settings, rules func(number int) []api.Rule) Shape {
	return Shape{
		Name: t.to, stages: [][]entity{{topic(t.to, nil)}, subscriptions(t.to, count, settings, rules)},
		load: t.send, takers: []model.Path{{Name: t.to}},
	}
}

// toAll is toTopic where every subscription takes every message.
func toAll(t traffic, count int, rules func(number int) []api.Rule) Shape {
	shape := toTopic(t, count, nil, rules)
	shape.takers = append(shape.takers, Subscription(t.to, 0), Subscription(t.to, count/2), Subscription(t.to, count-1))
	return shape
}

// then adds a step to the shape's load.
func (s Shape) then(step func(context.Context, *Client) error) Shape {
	first := s.load
	s.load = func(ctx context.Context, c *Client) error {
		if err := first(ctx, c); err != nil {
			return err
		}
		return step(ctx, c)
	}
	return s
}
