package filter

import (
	"slices"

	"raftbus/fsm/message"
	"raftbus/fsm/text"
)

// nameTable finds the application properties of one message, as the methods of
// message.Properties do. It searches from the start until that has cost about as
// much as building a map, so neither a few reads nor thousands are wasteful.
type nameTable struct {
	// work is what searching and building have cost so far.
	work int64
	// places has the position of the first property of each folded name, or removed.
	places map[string]int
	// hasRemoved is set while properties that were removed are still in the list.
	hasRemoved bool
}

const removed = -1

// find takes a folded name, and gives a negative position if the message lacks it.
func (t *nameTable) find(s *Subject, folded string) int {
	if s.Properties == nil {
		return removed
	}
	user := s.Properties.User
	if t.places == nil && t.work <= placeWork*int64(len(user)/2+8) {
		work := int64(0)
		position := slices.IndexFunc(user, func(p message.Property) bool {
			work += 5 + 2*int64(min(len(p.Name), len(folded)))
			return text.EqualFold(p.Name, folded)
		})
		t.work += work
		s.Work += work
		return position
	}
	t.build(s)
	if position, found := t.places[folded]; found {
		return position
	}
	return removed
}

func (t *nameTable) build(s *Subject) {
	if t.places != nil {
		return
	}
	t.places = make(map[string]int, len(s.Properties.User))
	for i, p := range slices.Backward(s.Properties.User) {
		t.places[text.Fold(p.Name)] = i
		work := placeWork + foldWork*int64(len(p.Name))
		t.work += work
		s.Work += work
	}
}

func (t *nameTable) set(s *Subject, target property, value message.Value) {
	p := s.Properties
	if position := t.find(s, target.folded); position >= 0 {
		p.User[position].Value = value
		return
	}
	if t.places != nil {
		t.places[target.folded] = len(p.User)
	}
	p.User = append(p.User, message.Property{Name: target.name, Value: value})
}

// remove leaves the property in the list, so that the others keep their positions until compact.
func (t *nameTable) remove(s *Subject, folded string) {
	if t.find(s, folded) >= 0 {
		t.build(s)
		t.places[folded], t.hasRemoved = removed, true
	}
}

// compact drops what was removed. The table is of no use afterwards.
func (t *nameTable) compact(s *Subject) {
	if !t.hasRemoved {
		return
	}
	kept := s.Properties.User[:0]
	for i, p := range s.Properties.User {
		// A name that was set again after its removal has a later position.
		if first := t.places[text.Fold(p.Name)]; first != removed && first <= i {
			kept = append(kept, p)
		}
		s.Work += placeWork + foldWork*int64(len(p.Name))
	}
	s.Properties.User = kept
}
