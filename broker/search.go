package broker

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"raftbus/fsm"
	"raftbus/fsm/model"
)

// searchPageTime ends a page, so that the caller can show progress, or stop.
const searchPageTime = 100 * time.Millisecond

// SearchQuery asks for one page of a search.
type SearchQuery struct {
	Criteria
	// Cursor is that of the page before, or empty.
	Cursor string
	// From is the first sequence number wanted.
	From int64
	// Most is cut to model.MaxPeekMessages.
	Most int
}

// SearchPage is what one stretch of a search found, which may be nothing. The caller must Close it.
type SearchPage struct {
	*Answer
	// Paths says where each of the messages is.
	Paths []model.Path
	// Read counts the messages that this page looked at, and Left is about how many remain.
	Read, Left int64
	// Failed counts those on which the SQL filter gave an error, and Failure is the first such error.
	Failed  int64
	Failure string
	// Cursor is empty once the search is done.
	Cursor string
}

// searchPlace is a sub-queue to look through.
type searchPlace struct {
	queue    fsm.QueueID
	path     model.Path
	messages int64
}

func placeOf(info *model.EntityInfo, sub model.SubQueue) searchPlace {
	path := info.Path
	path.Sub = sub
	return searchPlace{fsm.QueueID{Entity: info.ID, Sub: sub}, path, info.MessagesIn(sub)}
}

// Search looks through the messages in any state, in order, and locks nothing. It ends at the last that existed when it began.
func (s Source) Search(ctx context.Context, query SearchQuery) (*SearchPage, error) {
	info, err := s.lookupToPeek(ctx)
	if err != nil {
		return nil, err
	}
	run, err := s.client.newSearch(query)
	if err != nil {
		return nil, err
	}
	place := placeOf(&info, s.path.Sub)
	if query.Cursor != "" && run.at.queue != place.queue {
		return nil, model.Errorf(model.Conflict, "The cursor is not for '%s', or the entity was deleted and made again. Search from the start.", s.path)
	}
	return run.page(ctx, func() ([]searchPlace, error) { return []searchPlace{place}, nil })
}

// Find is Search through every sub-queue that the client may peek, of all entities or of one and its subscriptions.
func (c *Client) Find(ctx context.Context, within model.Path, query SearchQuery) (*SearchPage, error) {
	right := model.ListenRight
	if within.Sub == model.Archive {
		// To find nothing there would be taken for proof that nothing is there.
		right = model.ManageRight
	}
	if _, err := c.Credentials.ScopesAfterBarrier(ctx, within, right); err != nil {
		return nil, err
	}
	if within != (model.Path{}) {
		if _, missing := c.broker.state.lookup(within); missing != nil {
			return nil, missing
		}
	}
	run, err := c.newSearch(query)
	if err != nil {
		return nil, err
	}
	return run.page(ctx, func() ([]searchPlace, error) { return run.placesWithin(ctx, within) })
}

// placesWithin lists what is left to search. It takes turns too, since a namespace can have many thousands of entities.
func (s *search) placesWithin(ctx context.Context, within model.Path) (places []searchPlace, err error) {
	s.client.broker.LocalEntities(func(info *model.EntityInfo) {
		if err != nil || !holdsAny(info) {
			return
		}
		for _, sub := range searchedSubQueues {
			place := placeOf(info, sub)
			if compareQueues(place.queue, s.at.queue) >= 0 && liesWithin(place.path, within) && s.client.Credentials.CheckLocally(place.path, model.ListenRight) == nil {
				places = append(places, place)
			}
		}
		err = s.share.yieldIfDue(ctx)
	})
	slices.SortFunc(places, func(a, b searchPlace) int { return compareQueues(a.queue, b.queue) })
	return places, err
}

var searchedSubQueues = []model.SubQueue{model.Main, model.DeadLetterQueue, model.TransferDeadLetterQueue, model.Archive}

// holdsAny looks at the whole entity, since a message may move into an empty sub-queue while the one before is searched.
func holdsAny(info *model.EntityInfo) bool { return info.Messages()+info.Archive.Messages > 0 }

func liesWithin(path, within model.Path) bool {
	return (within.Name == "" || strings.EqualFold(path.Name, within.Name)) &&
		(within.Subscription == "" || strings.EqualFold(path.Subscription, within.Subscription)) &&
		(within.Sub == model.Main || path.Sub == within.Sub)
}

// search makes one page.
type search struct {
	client   *Client
	query    SearchQuery
	examiner *examiner
	share    *searchShare
	at       searchCursor
	result   SearchPage
	deadline time.Time
	// full is set when the page can take no more messages.
	full bool
	list []model.Envelope
}

func (c *Client) newSearch(query SearchQuery) (s *search, err error) {
	s = &search{client: c, query: query}
	if query.Most < 1 {
		return nil, model.Errorf(model.OutOfRange, "A search must ask for at least one message.")
	}
	if query.Cursor != "" {
		if s.at, err = parseSearchCursor(query.Cursor); err != nil {
			return nil, err
		}
	}
	s.examiner, err = newExaminer(passingStore{c.broker.bodies}, query.Criteria, c.broker.MachineVersion())
	return s, err
}

func (s *search) page(ctx context.Context, listPlaces func() ([]searchPlace, error)) (_ *SearchPage, err error) {
	if s.share, err = s.client.broker.searching.admit(ctx); err != nil {
		return nil, err
	}
	defer s.share.close()
	places, err := listPlaces()
	if err != nil {
		return nil, err
	}
	s.result.Answer, s.deadline, s.list = newAnswer(s.client), time.Now().Add(searchPageTime), make([]model.Envelope, 0, sliceMessages)
	for len(places) > 0 {
		if s.at.queue != places[0].queue {
			s.at = searchCursor{queue: places[0].queue, next: s.query.From, left: places[0].messages}
		}
		if s.isOver() {
			break
		}
		finished, err := s.step(ctx, &places[0])
		if err != nil {
			s.result.Close()
			return nil, AsError(err)
		}
		if finished {
			places = places[1:]
		}
	}
	if len(places) > 0 {
		s.result.Cursor, s.result.Left = s.at.String(), min(s.at.left, places[0].messages)
		for _, place := range places[1:] {
			s.result.Left += place.messages
		}
	}
	return &s.result, nil
}

func (s *search) isOver() bool { return s.full || time.Now().After(s.deadline) }

// step looks at the next few messages of a place, and reports whether there were none.
func (s *search) step(ctx context.Context, place *searchPlace) (finished bool, err error) {
	b := s.client.broker
	if s.at.through == 0 {
		// A send that is half placed gets its later numbers after this bound, so it must not be seen yet.
		err := b.wholeViews.view(ctx, place.queue.Entity, func(m *fsm.Machine) {
			info, _ := m.Entity(place.queue.Entity)
			s.at.through = info.LastSequence
		})
		if err != nil {
			return false, err
		}
	}
	// An entity that was deleted meanwhile has no messages.
	s.list, _ = b.state.appendMessages(s.list[:0], place.queue, s.query.SessionID, s.at.next)
	for i := range s.list {
		envelope := &s.list[i]
		if envelope.Sequence > s.at.through {
			return true, nil
		}
		if s.full || s.share.began.After(s.deadline) && s.result.Read > 0 {
			return false, nil
		}
		err := s.examine(ctx, place, envelope)
		if errors.Is(err, errGone) {
			// It was removed or changed, and the state says which. Only if that is not known yet is there reason to wait.
			if b.state.stillHas(place.queue, envelope) && !pause(ctx) {
				return false, errTimedOut
			}
			return false, nil
		}
		if errors.Is(err, errNoRoomToAnswer) && len(s.result.Messages) > 0 {
			s.full = true
			return false, nil
		}
		if err != nil {
			return false, err
		}
		s.result.Read++
		s.at.next, s.at.left = envelope.Sequence+1, max(min(s.at.left-1, s.at.through-envelope.Sequence), 0)
	}
	return len(s.list) < cap(s.list), s.share.yieldIfDue(ctx)
}

// examine adds a message to the page if it matches.
func (s *search) examine(ctx context.Context, place *searchPlace, envelope *model.Envelope) error {
	if err := s.share.yieldIfDue(ctx); err != nil {
		return err
	}
	matched, err := s.examiner.matches(ctx, envelope, s.share)
	if failure, failed := errors.AsType[filterFailure](err); failed {
		s.result.Failed++
		s.result.Failure = cmp.Or(s.result.Failure, failure.Error())
		return nil
	}
	if !matched {
		return err
	}
	b := s.client.broker
	delivery, err := load(s.examiner.store, envelope, maxInlineBytes)
	if err != nil {
		return err
	}
	if delivery.Stream != nil {
		// The transport reads it in pieces much smaller than a part.
		delivery.Stream.store = b.bodies
	}
	if err := s.result.addUnlocked(ctx, place.queue, delivery); err != nil {
		return err
	}
	s.result.Paths = append(s.result.Paths, place.path)
	s.full = len(s.result.Messages) == min(s.query.Most, model.MaxPeekMessages) || !s.result.hasRoom()
	return nil
}
