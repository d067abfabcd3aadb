package broker

import (
	"context"
	"slices"
	"sync"
	"time"

	"raftbus/fsm"
	"raftbus/fsm/message"
	"raftbus/fsm/model"
)

const (
	// sessionsPerView bounds one look at the state, so that a long search does not hold up the log.
	sessionsPerView = 4096
	// maxBookmarks is how many listings one client can have under way at full speed.
	maxBookmarks = 16
	// bookmarkLife is how long after a page the next one still counts as a part of the same listing.
	bookmarkLife = 5 * time.Minute
)

// SessionQuery picks a page of sessions, in the order of their ids.
type SessionQuery struct {
	// UpdatedAfter picks the sessions whose state was set later. Zero picks those that have messages or a state.
	UpdatedAfter message.Time
	// WithHeld also picks sessions that only have a holder.
	WithHeld bool
	// After, unless null, starts the page behind that id, and Skip is then ignored.
	After      message.Value
	Skip, Most int
}

func (q *SessionQuery) picks(session *model.SessionInfo) bool {
	if q.UpdatedAfter != 0 {
		return session.StateAt > q.UpdatedAfter
	}
	return q.WithHeld || session.Messages > 0 || session.State != 0
}

func (s Source) checkHasSessions(info *model.EntityInfo) error {
	if !info.Settings.RequiresSession || s.path.Sub != model.Main {
		return model.Errorf(model.NotAllowed, "'%s' does not require sessions.", s.path)
	}
	return nil
}

// Sessions lists a page. A page that skips to where this client's last one ended goes on from
// that one's last id. So a listing has every session that exists throughout it, once, however many others come and go.
func (s Source) Sessions(ctx context.Context, query SessionQuery) ([]model.SessionInfo, error) {
	info, err := s.client.lookupWhole(ctx, s.path, model.ListenRight)
	if err != nil {
		return nil, err
	}
	if err := s.checkHasSessions(&info); err != nil {
		return nil, err
	}
	return s.client.bookmarks.page(info.ID, query, func(read func(sessionTable)) {
		s.client.broker.group.View(func(m *fsm.Machine) { read(m) })
	}), nil
}

// sessionTable is what a listing needs of fsm.Machine.
type sessionTable interface {
	Sessions(id model.EntityID, from string, visit func(model.SessionInfo) bool)
	SessionAt(id model.EntityID, position int) (sessionID string, found bool)
	SessionAfter(id model.EntityID, earlier string) (sessionID string, found bool)
}

// listingPlace is a position in one listing, as a client that pages by skip names it.
type listingPlace struct {
	entity       model.EntityID
	updatedAfter message.Time
	withHeld     bool
	skip         int
}

type bookmark struct {
	place  listingPlace
	lastID string
	made   time.Time
}

// bookmarks remembers where a client's latest pages ended, oldest first.
// Without them each page would have to count through all the sessions before it.
type bookmarks struct {
	mu   sync.Mutex
	list []bookmark
}

// take removes the bookmark that it finds, so that a long listing keeps only one.
func (b *bookmarks) take(place listingPlace) (lastID string, found bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.list = slices.DeleteFunc(b.list, func(mark bookmark) bool { return time.Since(mark.made) > bookmarkLife })
	for at, mark := range slices.Backward(b.list) {
		if mark.place == place {
			b.list = slices.Delete(b.list, at, at+1)
			return mark.lastID, true
		}
	}
	return "", false
}

func (b *bookmarks) add(place listingPlace, lastID string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.list) == maxBookmarks {
		b.list = slices.Delete(b.list, 0, 1)
	}
	b.list = append(b.list, bookmark{place, lastID, time.Now()})
}

func (b *bookmarks) page(entity model.EntityID, query SessionQuery, view func(func(sessionTable))) []model.SessionInfo {
	place := listingPlace{entity, query.UpdatedAfter, query.WithHeld, query.Skip}
	from, found := "", true
	startAfter := func(id string) {
		view(func(table sessionTable) { from, found = table.SessionAfter(entity, id) })
		query.Skip = 0
	}
	if !query.After.IsNull() {
		startAfter(query.After.Text)
	} else if lastID, marked := b.take(place); marked {
		startAfter(lastID)
	} else if query.WithHeld && query.UpdatedAfter == 0 {
		// Every session is picked, so the table can count them off without a visit to each.
		view(func(table sessionTable) { from, found = table.SessionAt(entity, query.Skip) })
		query.Skip = 0
	}
	if !found {
		return nil
	}
	page := scanSessions(entity, from, query, view)
	if len(page) > 0 {
		place.skip += len(page)
		b.add(place, page[len(page)-1].ID)
	}
	return page
}

func scanSessions(entity model.EntityID, from string, query SessionQuery, view func(func(sessionTable))) (page []model.SessionInfo) {
	most := min(query.Most, MaxPage)
	for more := true; more && len(page) < most; {
		more = false
		visited := 0
		view(func(table sessionTable) {
			table.Sessions(entity, from, func(session model.SessionInfo) bool {
				visited++
				switch {
				case visited > sessionsPerView:
					from, more = session.ID, true
					return false
				case !query.picks(&session):
				case query.Skip > 0:
					query.Skip--
				default:
					page = append(page, session)
				}
				return len(page) < most
			})
		})
	}
	return page
}
