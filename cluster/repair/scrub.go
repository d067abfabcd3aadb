package repair

import (
	"context"
	"errors"
	"time"

	"raftbus/cluster/consensus"
	"raftbus/cluster/datadir"
	"raftbus/cluster/host"
	"raftbus/cluster/wait"
)

const (
	scrubEvery = time.Hour
	// scrubBytesPerSecond leaves the disk to the traffic.
	scrubBytesPerSecond = 16 << 20
)

// scrubber finds damage in files that the node is not reading anyway.
type scrubber struct {
	env    host.Env
	folder *datadir.Folder
	raft   *consensus.Raft
}

func (s *scrubber) scrubLog(ctx context.Context) { s.keepScrubbing(ctx, "log", s.raft.Log.Scrub) }

func (s *scrubber) scrubSnapshot(ctx context.Context) {
	s.keepScrubbing(ctx, "snapshot", func(ctx context.Context) error { return s.raft.Snapshots.ScrubAt(ctx, scrubBytesPerSecond) })
}

// keepScrubbing reads stored data through, since a start checks only the sizes of tables and a quiet node may never read them.
func (s *scrubber) keepScrubbing(ctx context.Context, what string, scrub func(context.Context) error) {
	for {
		err := scrub(ctx)
		if !s.env.Life.FailOnDamage(err) && err != nil && ctx.Err() == nil {
			s.env.Log.Warn("cannot check the "+what, "error", err)
		}
		if !wait.For(ctx, scrubEvery) {
			return
		}
	}
}

// watchFiles notices a file that is removed or cut short under the running node, which would
// otherwise go on acknowledging writes that no restart could find.
func (s *scrubber) watchFiles(ctx context.Context) {
	for !s.env.Life.FailOnDamage(s.checkFiles()) && s.env.Rest.Beat(ctx, time.Second) {
	}
}

func (s *scrubber) checkFiles() error {
	return errors.Join(s.folder.CheckIdentity(), s.raft.Log.CheckFiles(), s.raft.Snapshots.CheckFiles())
}
