//go:build !linux

package datadir

import "time"

// birthOf knows nothing here: on macOS and Windows, a copy can keep the time at which its original was made.
func birthOf(string) (born, modified time.Time, known bool) { return born, modified, false }
