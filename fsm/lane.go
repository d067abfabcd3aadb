package fsm

import (
	"slices"

	"raftbus/fsm/model"
)

// laneID names a line in which tasks run one after the other. Each entity has two, so that
// receiving never waits for a fan-out. Entity zero stands for the namespace.
type laneID uint64

// These lanes are for work on all entities. No entity's id comes near them.
const (
	generationLane laneID = 1<<63 + iota
	rewindLane
	resumeLane
)

// arrivalsOf is the lane of whatever puts messages into a queue or topic. Changes to a
// topic's rules take it too, so every message of a send meets the same rules.
func arrivalsOf(id model.EntityID) laneID { return laneID(id) << 1 }

// receivesOf is the lane of whatever locks, settles or removes an entity's messages.
func receivesOf(id model.EntityID) laneID { return laneID(id)<<1 | 1 }

// entity is the one whose arrivals or receives the lane has.
func (l laneID) entity() model.EntityID { return model.EntityID(l >> 1) }

// lanesOf appends the lanes of a command. One that has none is cheap, and runs at once.
func (m *Machine) lanesOf(command Command, from *lease, lanes []laneID) []laneID {
	switch c := command.(type) {
	case ownCommand:
		return append(lanes, c.lane())
	case *Register:
		if m.startsGeneration() {
			return append(lanes, generationLane)
		}
	case *Send:
		return append(lanes, arrivalsOf(c.Entity))
	case *Reserve:
		return append(lanes, arrivalsOf(c.Entity))
	case *Place:
		return append(lanes, m.arrivalsAbove(c.Queue.Entity))
	case *PutRule:
		return append(lanes, m.arrivalsAbove(c.Subscription))
	case *DeleteRule:
		return append(lanes, m.arrivalsAbove(c.Subscription))
	case *CreateEntity:
		if topic := m.named(0, model.Topic, c.Path.Name); topic != nil {
			return append(lanes, arrivalsOf(topic.id))
		}
		return append(lanes, arrivalsOf(0))
	case *Subscribe:
		return append(lanes, arrivalsOf(c.Topic))
	case *UseClientID, *CreateTemporary, *EndUse, *Unsubscribe:
		return append(lanes, arrivalsOf(0))
	case *UpdateEntity, *DeleteEntity, *SetAccessRules, *ChangeAccess:
		return append(lanes, arrivalsOf(0))
	case *Sweep:
		if e := m.live(c.Queue.Entity); e != nil && e.kind == model.Topic && c.Action == model.Redrive {
			return append(lanes, arrivalsOf(e.id))
		}
	case *Resubmit:
		if e := m.live(c.Entity); e != nil && e.kind == model.Topic {
			return append(lanes, arrivalsOf(e.id))
		}
	case *Transaction:
		for i := range c.Sends {
			if e := m.live(c.Sends[i].Entity); e != nil && e.kind == model.Topic && !slices.Contains(lanes, arrivalsOf(e.id)) {
				lanes = append(lanes, arrivalsOf(e.id))
			}
		}
		if len(lanes) > 0 {
			return lanes
		}
		if len(c.Sends) > 0 {
			return append(lanes, arrivalsOf(c.Sends[0].Entity))
		}
		entity, _ := c.addressee()
		return append(lanes, receivesOf(entity))
	}
	entity, id := Addressee(command)
	if r := from.detachable(id); entity == 0 && r != nil {
		entity = r.queueID.Entity
	}
	if entity == 0 {
		return lanes
	}
	return append(lanes, receivesOf(entity))
}

func (m *Machine) arrivalsAbove(id model.EntityID) laneID {
	if e := m.entities[id]; e != nil {
		id = e.top().id
	}
	return arrivalsOf(id)
}
