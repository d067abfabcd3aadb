package broker

import (
	"context"

	"raftbus/fsm/message"
	"raftbus/fsm/model"
)

// CreateIfMissing creates a queue or topic with the default settings, and with autoDeleteOnIdle unless that is zero. It does nothing
// if the name is taken, or if the client lacks the Manage right: whatever the client does next then says what is wrong.
func (c *Client) CreateIfMissing(ctx context.Context, kind model.Kind, path model.Path, autoDeleteOnIdle message.Duration) error {
	if _, missing := c.broker.state.lookup(path); missing == nil || c.Credentials.CheckLocally(path, model.ManageRight) != nil {
		return nil
	}
	definition := model.Definition{Kind: kind, Path: path, Settings: model.DefaultSettings(c.broker.Tier())}
	if autoDeleteOnIdle != 0 {
		definition.Settings.AutoDeleteOnIdle = autoDeleteOnIdle
	}
	if _, err := c.Admin().CreateEntity(ctx, definition); !HasCode(err, model.AlreadyExists) {
		return err
	}
	return nil
}
