// Package snapshots keeps the snapshots of a machine and its message bodies.
//
// A snapshot is one self-contained folder: the machine's state, the bodies that were cached, a
// Pebble checkpoint of the rest (hard links), and a manifest with each file's size and checksum.
// It appears by write, sync and rename, and only the newest is kept. Store implements
// raft.SnapshotStore, whose streams carry those same files to a peer and are checked at both ends.
//
// Package bodies is the live store, and package durable has the tools for files.
// Stored bytes that fail a check are reported as a *durable.DamageError that names the file.
package snapshots
