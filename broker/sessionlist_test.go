package broker

import (
	"fmt"
	"slices"
	"testing"

	"raftbus/fsm/message"
	"raftbus/fsm/model"
)

// countingTable is one entity's sessions, and counts the visits to them.
type countingTable struct {
	ids    []string
	visits int
}

func newCountingTable(sessions int) *countingTable {
	table := new(countingTable)
	for i := range sessions {
		table.ids = append(table.ids, fmt.Sprintf("s%07d", i))
	}
	return table
}

func (c *countingTable) Sessions(_ model.EntityID, from string, visit func(model.SessionInfo) bool) {
	first, _ := slices.BinarySearch(c.ids, from)
	for _, id := range c.ids[first:] {
		c.visits++
		if !visit(model.SessionInfo{ID: id, Messages: 1}) {
			return
		}
	}
}

func (c *countingTable) SessionAt(_ model.EntityID, position int) (string, bool) {
	if position >= len(c.ids) {
		return "", false
	}
	return c.ids[position], true
}

func (c *countingTable) SessionAfter(entity model.EntityID, earlier string) (string, bool) {
	position, _ := slices.BinarySearch(c.ids, earlier+"\x00")
	return c.SessionAt(entity, position)
}

// listAll pages as a client does, and calls between after each page.
func (c *countingTable) listAll(fetch func(view func(func(sessionTable)), listed []string) []model.SessionInfo, between func()) (listed []string) {
	for {
		page := fetch(func(read func(sessionTable)) { read(c) }, listed)
		if len(page) == 0 {
			return listed
		}
		for _, session := range page {
			listed = append(listed, session.ID)
		}
		between()
	}
}

func TestListingVisitsEachSessionOnce(t *testing.T) {
	const sessions, top = 20_000, 100
	var connection bookmarks
	for name, way := range map[string]struct {
		fetch  func(view func(func(sessionTable)), listed []string) []model.SessionInfo
		stable bool
	}{
		"by skip on one connection": {stable: true, fetch: func(view func(func(sessionTable)), listed []string) []model.SessionInfo {
			return connection.page(1, SessionQuery{Skip: len(listed), Most: top}, view)
		}},
		"by skip in separate requests": {fetch: func(view func(func(sessionTable)), listed []string) []model.SessionInfo {
			return new(bookmarks).page(1, SessionQuery{WithHeld: true, Skip: len(listed), Most: top}, view)
		}},
		"after an id": {stable: true, fetch: func(view func(func(sessionTable)), listed []string) []model.SessionInfo {
			query := SessionQuery{WithHeld: true, Skip: len(listed), Most: top}
			if len(listed) > 0 {
				query.After = message.StringValue(listed[len(listed)-1])
			}
			return new(bookmarks).page(1, query, view)
		}},
	} {
		table := newCountingTable(sessions)
		want := slices.Clone(table.ids)
		listed := table.listAll(way.fetch, func() {
			if way.stable {
				// Sessions that have been listed go, and a new one comes before them.
				table.ids = table.ids[10:]
				table.ids[0] = "a"
			}
		})
		if !slices.Equal(listed, want) || table.visits != sessions {
			t.Errorf("%s: listed %d of %d sessions with %d visits", name, len(listed), sessions, table.visits)
		}
	}
}

func TestSkipWithNoEarlierPageCountsFromTheStart(t *testing.T) {
	table := newCountingTable(3 * sessionsPerView)
	const skip = 2*sessionsPerView + 5
	page := new(bookmarks).page(1, SessionQuery{Skip: skip, Most: 2}, func(read func(sessionTable)) { read(table) })
	if len(page) != 2 || page[0].ID != table.ids[skip] {
		t.Fatalf("got %+v, want a page from %s", page, table.ids[skip])
	}
}
