package fsm

import (
	"sort"

	"raftbus/fsm/model"
)

// rowAt finds the row that comes so many places after the first one that is not less than from.
// The tree knows the size of each branch, so a late page of a listing costs no more than an early one.
func rowAt[T any](rows tree[T], from T, places int) (T, bool) {
	first := sort.Search(rows.Len(), func(at int) bool {
		row, _ := rows.GetAt(at)
		return !rows.Less(row, from)
	})
	return rows.GetAt(first + places)
}

// ascendAfter is Ascend that leaves out the first skip rows.
func ascendAfter[T any](rows tree[T], from T, skip int, visit func(T) bool) {
	if first, found := rowAt(rows, from, skip); found {
		rows.Ascend(first, visit)
	}
}

// SessionAt returns the id at a position, counted from zero, among an entity's sessions in the order of their ids.
func (m *Machine) SessionAt(id model.EntityID, position int) (sessionID string, found bool) {
	row, found := rowAt(m.sessionNames, sessionName{entity: id}, position)
	return row.name, found && row.entity == id
}

// SessionAfter returns the first id of the entity's sessions that comes after one, which need not exist.
func (m *Machine) SessionAfter(id model.EntityID, earlier string) (sessionID string, found bool) {
	m.sessionNames.Ascend(sessionName{entity: id, name: earlier}, func(row sessionName) bool {
		sessionID, found = row.name, row.entity == id && row.name != earlier
		return row.entity == id && !found
	})
	return sessionID, found
}
