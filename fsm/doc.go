// Package fsm decides what happens to every message.
//
// A Machine applies log entries. Replicas that apply the same entries reach the
// same state, so nothing here reads a clock, a file or a random source, or
// depends on map order. Time is the stamp on the entry. The one exception is
// Reader, through which rules read the properties of a message, and those never
// change once stored.
//
// The caller must:
//   - apply entries in log order, from one goroutine, and run no query meanwhile;
//   - carry out Effects.Stored and then Effects.Freed before the next entry;
//   - apply an entry, even an empty one, when NextDeadline has come;
//   - propose FinishFetch for each of Fetches, if it ever proposes MarkCold;
//   - stop the node if Apply fails. A refused command is no failure: it is a
//     Result, and every replica gives the same one.
//
// A restart repeats effects and a snapshot install skips them, so effects for
// clients are addressed to an Epoch, which outlives neither.
//
// From version 2 an entry does a few milliseconds of work at most, which meter.go counts. A command
// that does not fit becomes a task (task.go) and has its result in a later entry; arrival.go keeps
// such a send all-or-nothing. Whatever is left over, tasks or due timers, makes NextDeadline due at once.
// Work that would read properties from the disk waits until they have been fetched (fetch.go).
//
// Version 1 is released, and must compute the same state for ever. version.go lists the versions.
package fsm
