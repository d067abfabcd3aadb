package snapshots

import (
	"context"
	"io"
	"math"
	"slices"
	"time"

	"raftbus/snapshots/durable"
)

// Scrub reads all of the newest snapshot against its checksums.
func (s *Store) Scrub(ctx context.Context) error { return s.ScrubAt(ctx, math.MaxInt64) }

// ScrubAt is Scrub at a limited pace. It holds a snapshot only while it reads a file, so that a
// long scrub keeps no freed space from the disk. Files that later snapshots add wait for the next.
func (s *Store) ScrubAt(ctx context.Context, bytesPerSecond int64) error {
	first := s.Latest()
	if first == nil {
		return nil
	}
	err := durable.CheckRecord(first.path(manifestName))
	first.Release()
	if err != nil {
		return err
	}
	var rest time.Duration
	for _, file := range first.manifest.Files {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(rest):
		}
		size, err := s.scrubFile(file.Name)
		if err != nil {
			return err
		}
		rest = time.Duration(float64(size) / float64(bytesPerSecond) * float64(time.Second))
	}
	return nil
}

// scrubFile reads nothing if the newest snapshot no longer has a file of that name.
func (s *Store) scrubFile(name string) (size int64, err error) {
	snapshot := s.Latest()
	defer snapshot.Release()
	at := slices.IndexFunc(snapshot.manifest.Files, func(listed file) bool { return listed.Name == name })
	if at < 0 {
		return 0, nil
	}
	return snapshot.manifest.Files[at].Size, snapshot.read(name, func(io.Reader) error { return nil })
}
