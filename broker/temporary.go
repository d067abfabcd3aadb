package broker

import (
	"context"
	"crypto/rand"

	"raftbus/fsm"
	"raftbus/fsm/model"
)

// maxTemporaryPerClient leaves most of the namespace's temporary queues and topics to other clients.
const maxTemporaryPerClient = model.MaxTemporaryEntities / 10

// CreateTemporary creates a queue or topic that is deleted when its use ends. It needs the Listen right on all
// temporary names. Any client with the Send right on them can send to it, and only this one can receive from it.
func (c *Client) CreateTemporary(ctx context.Context, kind model.Kind, options UseOptions) (*Use, error) {
	if err := c.Credentials.CheckAfterBarrier(ctx, model.Path{Name: model.TemporaryPrefix}, model.ListenRight); HasCode(err, Unauthorized) {
		return nil, model.Errorf(Unauthorized, "%s A temporary queue or topic needs the right on the namespace, or on the scope %s*.", err, model.TemporaryPrefix)
	} else if err != nil {
		return nil, err
	}
	uses := c.broker.uses
	defer uses.countTemporary(c, -1)
	if uses.countTemporary(c, 1) > maxTemporaryPerClient {
		return nil, model.Errorf(model.QuotaExceeded, "A connection can have at most %d temporary queues and topics. Delete those that are no longer needed.", maxTemporaryPerClient)
	}
	return c.beginUse(ctx, options, func(id fsm.UseID) fsm.Command {
		create := &fsm.CreateTemporary{Use: id, Kind: kind}
		_, _ = rand.Read(create.Nonce[:]) // It never fails.
		return create
	})
}

// lookupToReceive finds an entity whose messages the client may take.
func (c *Client) lookupToReceive(ctx context.Context, path model.Path) (model.EntityInfo, error) {
	if path.Sub == model.Archive {
		return model.EntityInfo{}, model.ErrArchiveIsNoQueue
	}
	info, err := c.lookupAfterBarrier(ctx, path, model.ListenRight)
	if err == nil {
		err = c.checkUserIfTemporary(&info)
	}
	return info, err
}

func (c *Client) checkUserIfTemporary(info *model.EntityInfo) error {
	if info.Path.IsTemporary() && !c.broker.uses.isUser(c, info.ID) {
		return model.Errorf(model.NotAllowed, "'%s' is temporary, and only the connection that created it can receive from it.", info.Path)
	}
	return nil
}
