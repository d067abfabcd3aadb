package broker

import (
	"context"
	"fmt"

	"raftbus/fsm"
	"raftbus/fsm/model"
)

// Contents are what would go with an entity that is deleted.
type Contents struct {
	// ID tells the entity from any other that had or will have its name.
	ID string `json:"id"`
	// Messages counts those in every state, and for a topic those of its subscriptions too.
	Messages      int64 `json:"messages"`
	Subscriptions int64 `json:"subscriptions"`
	// Archived counts the messages in the archives, which are not among Messages.
	Archived int64 `json:"archived,omitempty"`
}

// ContentsOf counts what an entity of the machine holds.
func ContentsOf(m *fsm.Machine, info *model.EntityInfo) Contents {
	// The time of creation tells apart the entities that get one number before and after a restore.
	contents := Contents{ID: fmt.Sprintf("%d-%d", info.ID, info.CreatedAt), Messages: info.Messages(), Subscriptions: int64(info.Subscriptions)}
	contents.Archived = info.Archive.Messages
	for _, subscription := range m.Entities(model.Subscription, info.ID, 0, info.Subscriptions) {
		contents.Messages += subscription.Messages()
		contents.Archived += subscription.Archive.Messages
	}
	return contents
}

// Contents needs the Manage or the Monitor right.
func (a Admin) Contents(ctx context.Context, path model.Path) (contents Contents, err error) {
	info, err := a.Entity(ctx, path)
	if err == nil {
		contents = a.client.broker.state.contents(&info)
	}
	return contents, err
}

// checkWithin refuses to delete more than a user has agreed to.
func (now Contents) checkWithin(confirmed *Contents, path model.Path) error {
	switch {
	case now.ID != confirmed.ID:
		return errMadeAgain(path)
	case now.Subscriptions > confirmed.Subscriptions:
		return model.Errorf(model.Conflict, "'%s' has gained subscriptions since they were counted, and now has %d. It was not deleted.", path, now.Subscriptions)
	case now.Messages > confirmed.Messages:
		return model.Errorf(model.Conflict, "'%s' has gained messages since they were counted, and now holds %d. It was not deleted.", path, now.Messages)
	default:
		return nil
	}
}

func errMadeAgain(path model.Path) error {
	return model.Errorf(model.Conflict, "'%s' was deleted and made again since its messages were counted. The new one was left alone.", path.Entity())
}
