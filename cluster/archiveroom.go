package cluster

import "raftbus/fsm"

// trimArchives is the command that keeps the archives from ever making this node's disk low, or nil if they have room.
//
// Dropping a message frees no disk at once. Its body stays until half of the stored bytes are garbage, and the reserve
// grows by half of what is stored. So a live byte can take three, and archives give way while live bytes take over a quarter.
func (d *diskGauge) trimArchives() *fsm.TrimArchives {
	var archived int
	var live int64
	d.group.View(func(machine *fsm.Machine) { archived, live = machine.ArchivedMessages(), machine.LiveBytes() })
	if archived == 0 {
		return nil
	}
	// The log and the snapshots swell and shrink by about the working room, and may be at their smallest now.
	spare, stored := d.room()-d.config.workingRoom(), d.group.Bodies.DiskBytes()
	most := spare/4 + (stored+stored/2)/4
	if live <= most {
		return nil
	}
	// A little more than must go, so that a full archive does not need a command at every tick.
	return &fsm.TrimArchives{LiveBytes: most - most/16}
}
