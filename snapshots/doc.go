// Package snapshots keeps everything on disk except the Raft log: message bodies and snapshots.
//
// Bodies is the live store, a bounded cache in front of Pebble. It is never synced and never
// trusted after a stop: every start discards it, reopens the newest snapshot and replays the log.
//
// A snapshot is one self-contained folder: the machine's state, the bodies that were cached, a
// Pebble checkpoint of the rest (hard links), and a manifest with each file's size and checksum.
// It appears by write, sync and rename, and only the newest is kept. Store implements
// raft.SnapshotStore, whose streams carry those same files to a peer and are checked at both ends.
//
// Stored bytes that fail a check are reported as a *DamageError that names the file.
package snapshots
