package broker

import (
	"raftbus/fsm/message"
	"raftbus/fsm/model"
)

// maxRecentBytes is room for the properties of several slices of ordinary messages.
const maxRecentBytes = 1 << 20

// recentProperties has the properties that a scanner has just read. Its selectors look
// at the same messages one after another, and each would otherwise read and decode them again.
type recentProperties struct {
	known map[model.Envelope]*message.Properties
	bytes int
}

// read may wait for the disk, and may fail with errGone. On nil it remembers nothing.
func (r *recentProperties) read(store BodyStore, envelope *model.Envelope) (*message.Properties, error) {
	const deliveryBytes, propertyBytes = 1 << 10, 64
	if r != nil && r.known[*envelope] != nil {
		return r.known[*envelope], nil
	}
	delivery, err := load(store, envelope, 0)
	if err != nil {
		return nil, err
	}
	if r != nil {
		if r.known == nil || r.bytes > maxRecentBytes {
			r.known, r.bytes = map[model.Envelope]*message.Properties{}, 0
		}
		delivery.unshare()
		r.known[*envelope] = &delivery.Properties
		r.bytes += deliveryBytes + delivery.propertyBytes + propertyBytes*len(delivery.User)
	}
	return &delivery.Properties, nil
}
