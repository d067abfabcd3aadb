package api

import (
	"cmp"
	"regexp"
	"strings"

	"raftbus/fsm/model"
)

// entitySearch is what a list of entities is narrowed to. An empty field lets every entity through.
type entitySearch struct {
	kind string
	// typed is in lower case, and joined is the same without spaces around its slashes.
	typed, joined string
	// forwardsTo is a queue or topic, to which an entity passes on its messages or its dead letters.
	forwardsTo string
}

var spacedSlash = regexp.MustCompile(` */ *`)

func (q *query) entitySearch() entitySearch {
	typed := strings.ToLower(strings.TrimSpace(q.Get("search")))
	search := entitySearch{kind: q.Get("kind"), typed: typed, joined: spacedSlash.ReplaceAllString(typed, "/"), forwardsTo: model.ForwardTarget(q.Get("forwardsTo"))}
	if search.kind != "" {
		_, err := parseKind(search.kind)
		q.err = cmp.Or(q.err, err)
	}
	return search
}

// finds takes the entity's path in lower case.
func (s *entitySearch) finds(info *model.EntityInfo, path string) bool {
	return (s.kind == "" || s.kind == KindName(info.Kind)) && s.findsName(info, path) && (s.forwardsTo == "" ||
		s.forwardsTo == model.ForwardTarget(info.Settings.ForwardTo) || s.forwardsTo == model.ForwardTarget(info.Settings.ForwardDeadLetteredMessagesTo))
}

// findsName finds a subscription by its path, and also as the console shows it: "events / eu".
func (s *entitySearch) findsName(info *model.EntityInfo, path string) bool {
	if s.typed == "" {
		return true
	}
	shown := path
	if info.Kind == model.Subscription {
		shown = strings.ToLower(info.Path.Name + "/" + info.Path.Subscription)
	}
	// Without a slash, "script" would find every subscription by a word that they all have in their path.
	return strings.Contains(shown, s.joined) || strings.Contains(s.typed, "/") && strings.Contains(path, s.typed)
}
