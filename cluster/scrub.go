package cluster

import (
	"context"
	"errors"
	"time"

	"raftbus/snapshots"
)

const (
	scrubEvery = time.Hour
	// scrubBytesPerSecond leaves the disk to the traffic.
	scrubBytesPerSecond = 16 << 20
)

func (c *Cluster) scrubLog(ctx context.Context) { c.keepScrubbing(ctx, "log", c.log.Scrub) }

func (c *Cluster) scrubSnapshot(ctx context.Context) {
	c.keepScrubbing(ctx, "snapshot", func(ctx context.Context) error { return c.snapshots.ScrubAt(ctx, scrubBytesPerSecond) })
}

// keepScrubbing reads stored data through, since a start checks only the sizes of tables and a quiet node may never read them.
func (c *Cluster) keepScrubbing(ctx context.Context, what string, scrub func(context.Context) error) {
	for {
		if err := scrub(ctx); !c.failOnDamage(err) && err != nil && ctx.Err() == nil {
			c.logger.Warn("cannot check the "+what, "error", err)
		}
		if !pause(ctx, scrubEvery) {
			return
		}
	}
}

// watchFiles notices a file that is removed or cut short under the running node, which would
// otherwise go on acknowledging writes that no restart could find.
func (c *Cluster) watchFiles(ctx context.Context) {
	for !c.failOnDamage(c.checkFiles()) && pause(ctx, 4*tick) {
	}
}

func (c *Cluster) checkFiles() error {
	return errors.Join(snapshots.CheckRecord(c.folder.file(identityName)), c.log.CheckFiles(), c.snapshots.CheckFiles())
}

// failOnDamage stops the node if that is what err reports.
func (c *Cluster) failOnDamage(err error) bool {
	damage, damaged := errors.AsType[*snapshots.DamageError](err)
	if damaged {
		c.fail(damage)
	}
	return damaged
}
