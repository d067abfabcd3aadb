//go:build !linux

package datadir

// timesOf knows nothing here: on macOS and Windows, a copy can keep the time at which its original was made.
func timesOf(string) (times fileTimes, known bool) { return times, false }
