package broker

import (
	"strings"

	"raftbus/fsm"
	"raftbus/fsm/model"
)

// archiveNote is what the client's completes in an entity must carry. It is zero unless the entity has an archive.
func (c *Client) archiveNote(path model.Path, entity *model.EntityInfo) fsm.ArchiveNote {
	if entity.Settings.Archive == 0 {
		return fsm.ArchiveNote{}
	}
	name := c.Credentials.NameBehind(path, model.ListenRight)
	return fsm.ArchiveNote{By: strings.ToValidUTF8(name[:min(len(name), model.MaxSettlerBytes)], "")}
}

// refreshArchiveNote follows each change of an entity or a right, so that no settlement has to look at either.
func (r *Receiver) refreshArchiveNote() {
	entity, _ := r.client.broker.state.entity(r.queue.Entity)
	r.flow.archiveNote.Store(new(r.client.archiveNote(r.path, &entity)))
}

// noteOf is the note for a settlement on the receiver's link.
func (f *flow) noteOf(disposition model.Disposition) fsm.ArchiveNote {
	if note := f.archiveNote.Load(); note != nil && disposition == model.Complete {
		return *note
	}
	return fsm.ArchiveNote{}
}
