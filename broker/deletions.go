package broker

import (
	"slices"

	"raftbus/cluster/memory/fairshare"
)

// Receive-and-delete removes messages ahead of those that it hands over, so that it need not wait for a
// commit after each. A receiver may always be leastAheadBytes ahead, and more while the node has room.
const leastAheadBytes, mostAheadBytes = 32 << 10, 4 << 20

type deletion struct {
	delivery  Delivery
	committed bool
}

// cost is the memory that the deletion takes, and the disk space that it pins.
func (d *deletion) cost() int64 {
	return int64(d.delivery.propertyBytes + d.delivery.BodyLen() + messageOverhead)
}

// deletions are the messages of receive-and-delete between their grant and their delivery, in order. Their flow's lock guards them.
type deletions struct {
	list  []*deletion
	bytes int64
	// all is the sum of bytes over all receivers.
	all *fairshare.Part
}

func (ds *deletions) hasRoom() bool {
	return ds.bytes < leastAheadBytes || ds.bytes < mostAheadBytes && ds.all.Used() < ds.all.Limit()
}

func (ds *deletions) count(bytes int64) {
	ds.bytes += bytes
	ds.all.Add(bytes)
}

func (ds *deletions) add(d *deletion) {
	ds.list = append(ds.list, d)
	ds.count(d.cost())
}

// takeCommitted hands the first message over, if its removal has been committed.
func (ds *deletions) takeCommitted(into *Delivery) bool {
	if len(ds.list) == 0 || !ds.list[0].committed {
		return false
	}
	ds.count(-ds.list[0].cost())
	*into = ds.list[0].delivery
	into.LockedUntil = 0
	ds.list[0], ds.list = nil, ds.list[1:]
	return true
}

func (ds *deletions) drop(d *deletion) {
	ds.list = slices.DeleteFunc(ds.list, func(other *deletion) bool { return other == d })
	ds.discard(d)
}

func (ds *deletions) dropAll() {
	for _, d := range ds.list {
		ds.discard(d)
	}
	ds.list = nil
}

// discard gives back what a deletion has taken, if it will never be handed over.
func (ds *deletions) discard(d *deletion) {
	ds.count(-d.cost())
	d.delivery.Stream.Close()
}
