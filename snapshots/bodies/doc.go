// Package bodies is the live store of message bodies: a bounded cache in front of Pebble.
//
// It is never synced and never trusted after a stop. Every start replaces it with the checkpoint
// in the newest snapshot, and then replays the log.
package bodies
