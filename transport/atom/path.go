package atom

import (
	"slices"
	"strings"

	"raftbus/fsm/model"
)

// resource is the sort of thing that a path names.
type resource uint8

const (
	nothing resource = iota
	namespaceInfo
	queueList
	topicList
	queueOrTopic
	subscriptionList
	oneSubscription
	ruleList
	oneRule
)

// address is a request's path, taken apart.
type address struct {
	resource resource
	// path is that of the queue, topic or subscription.
	path model.Path
	rule string
}

// parseAddress takes a decoded path. The name of a queue or topic may contain slashes.
func parseAddress(path string) address {
	path = strings.Trim(path, "/")
	switch strings.ToLower(path) {
	case "":
		return address{}
	case "$namespaceinfo":
		return address{resource: namespaceInfo}
	case "$resources/queues":
		return address{resource: queueList}
	case "$resources/topics":
		return address{resource: topicList}
	}
	segments := strings.Split(path, "/")
	if slices.Contains(segments, "") {
		return address{}
	}
	split := 1 + slices.IndexFunc(segments[1:], func(segment string) bool { return strings.EqualFold(segment, "subscriptions") })
	if split == 0 {
		return address{resource: queueOrTopic, path: model.Path{Name: path}}
	}
	topic, rest := strings.Join(segments[:split], "/"), segments[split+1:]
	switch {
	case len(rest) == 0:
		return address{resource: subscriptionList, path: model.Path{Name: topic}}
	case len(rest) == 1:
		return address{resource: oneSubscription, path: model.Path{Name: topic, Subscription: rest[0]}}
	case !strings.EqualFold(rest[1], "rules") || len(rest) > 3:
		return address{}
	case len(rest) == 2:
		return address{resource: ruleList, path: model.Path{Name: topic, Subscription: rest[0]}}
	default:
		return address{resource: oneRule, path: model.Path{Name: topic, Subscription: rest[0]}, rule: rest[2]}
	}
}
