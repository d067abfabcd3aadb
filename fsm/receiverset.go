package fsm

import (
	"iter"

	"raftbus/fsm/table"
)

// receiverSet holds receivers in the order of a number, so that work on all of them can stop and go on later.
type receiverSet[K ~uint64] struct{ rows table.Table[*receiver] }

func (s *receiverSet[K]) len() int { return s.rows.Len() }

func (s *receiverSet[K]) get(key K) *receiver {
	r, _ := s.rows.Get(table.Key{Number: uint64(key)})
	return r
}

func (s *receiverSet[K]) add(key K, r *receiver) { s.rows.Set(table.Key{Number: uint64(key)}, r) }

func (s *receiverSet[K]) remove(key K) { s.rows.Delete(table.Key{Number: uint64(key)}) }

// from visits the receivers from a key on. The caller may remove them meanwhile.
func (s *receiverSet[K]) from(key K) iter.Seq[*receiver] {
	return func(visit func(*receiver) bool) {
		for next := uint64(key); ; next++ {
			row, found := s.rows.First(table.Key{Number: next})
			next = row.Key.Number
			if !found || !visit(row.Value) || next+1 == 0 {
				return
			}
		}
	}
}
