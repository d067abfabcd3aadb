package fsm

import (
	"slices"
	"strings"
	"testing"

	"raftbus/fsm/message"
	"raftbus/fsm/model"
	"raftbus/fsm/table"
)

// runUse runs the steps of a scenario that are about uses, and reports false for any other.
func (s *scenario) runUse(st step) bool {
	if len(st.words) == 0 {
		return false
	}
	id := UseID(number(strings.TrimPrefix(st.words[0], "u")))
	var command Command
	switch st.verb {
	case "client-id":
		command = &UseClientID{id, st.words[1]}
	case "temporary-queue":
		command = &CreateTemporary{id, model.Queue, [16]byte{15: byte(id)}}
	case "temporary-topic":
		command = &CreateTemporary{id, model.Topic, [16]byte{15: byte(id)}}
	case "subscribe":
		key := model.SubscriptionKey{Name: st.options["name"], ClientID: st.options["client"], Durable: st.has("durable")}
		known, _ := s.Subscribed(key)
		if st.has("unchecked") {
			known.ID = 0
		}
		subscriber := model.Subscriber{Key: key, Shared: st.has("shared"), Selector: strings.Join(st.lines, " ")}
		command = &Subscribe{id, s.queueID(st.words[1]).Entity, subscriber, known.ID, s.queueID(st.options["only"]).Entity, st.has("any-client"), span(st.options["idle"])}
	case "end-use":
		command = &EndUse{id}
	case "unsubscribe":
		command = &Unsubscribe{s.queueID(st.words[0]).Entity}
	default:
		return false
	}
	for _, outcome := range s.submit(s.node(st), command) {
		if info, described := outcome.Result.Value.(model.EntityInfo); described {
			s.printf("%s", info.Path)
		}
		if err := outcome.Result.Err; err != nil && err.Detail == model.UserOutOfTouch {
			s.printf("its node is out of touch")
		}
	}
	return true
}

func (g *generator) use(from *lease) Command {
	g.lastID++
	id := UseID(g.lastID)
	switch roll := g.IntN(10); {
	case roll < 1:
		return &UseClientID{id, g.name()}
	case roll < 2:
		return &CreateTemporary{id, pick(g, model.Queue, model.Topic), [16]byte{byte(g.IntN(4))}}
	case roll < 6:
		key := pick(g, model.SubscriptionKey{}, model.SubscriptionKey{Name: pick(g, "a", "A"), ClientID: pick(g, "", "c"), Durable: !g.chance(4)})
		known, _ := g.r.Subscribed(key)
		subscriber := model.Subscriber{Key: key, Shared: !g.chance(3), Selector: pick(g, "", "", "color = 'red'", "(")}
		return &Subscribe{id, g.entity(model.Topic).id, subscriber, known.ID, pick(g, 0, 0, 0, known.ID), g.chance(2), pick(g, 0, 30*message.Second)}
	case roll < 8:
		first, _ := g.r.uses.First(useKey(from.Epoch, 0))
		return &EndUse{UseID(first.Key.Number)}
	default:
		return &Unsubscribe{g.entity(model.Subscription).id}
	}
}

func (a *audit) checkUses() {
	users, clientIDs := map[model.EntityID]int{}, 0
	for row := range a.uses.From(table.Key{}) {
		a.require(a.lease(Epoch(row.Key.Run)) != nil || a.hasTask(arrivalsOf(0)), "use %v has outlived its lease", row.Key)
		users[row.Value.entity]++
		if row.Value.entity == 0 {
			clientIDs++
			a.require(a.clientIDs[row.Value.clientID] == row.Key, "the client id %q has two users", row.Value.clientID)
		}
	}
	keyed, temporary := 0, 0
	for _, e := range a.entities {
		if e.deleted {
			continue
		}
		a.require(e.users == users[e.id] && (!e.usedExclusively || e.users == 1), "%s counts %d users of %d", e.path(), e.users, users[e.id])
		a.require(e.users > 0 || !e.path().IsTemporary(), "nothing uses %s", e.path())
		if e.subscriber.Key.Name != "" {
			keyed++
			a.require(a.keyed[e.subscriber.Key] == e, "%s is not found by its key", e.path())
		}
		if e.parent == nil && e.path().IsTemporary() {
			temporary++
		}
	}
	a.require(clientIDs == len(a.clientIDs) && keyed == len(a.keyed) && temporary == a.temporaryCount, "an index of uses has stray rows")
}

func TestEverySubscriptionKeyGetsValidNamesOfItsOwn(t *testing.T) {
	seen := map[string]bool{}
	texts := []string{"a", "A", "a~b", "b", "-", "$temp-1", "ü", "a b/c", "\xff", strings.Repeat("x", 50), strings.Repeat("é", 200)}
	for _, name := range texts {
		for _, clientID := range slices.Concat(texts, []string{""}) {
			names := model.SubscriptionKey{Name: name, ClientID: clientID, Durable: true}.EntityNames()
			for _, chosen := range names {
				if err := (model.Path{Name: "t", Subscription: chosen}).Check(model.Subscription); err != nil {
					t.Error(err)
				}
			}
			last := strings.ToLower(names[len(names)-1])
			if seen[last] {
				t.Errorf("two keys fall back on %q", last)
			}
			seen[last] = true
		}
	}
}
