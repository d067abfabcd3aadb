package datadir

import (
	"testing"
	"time"
)

func TestAClockThatWasPutBackMakesNoCopy(t *testing.T) {
	born := time.Unix(1_000_000, 0)
	earlier, later := born.Add(-time.Hour), born.Add(time.Second)
	for name, test := range map[string]struct {
		modified, changed time.Time
		want              bool
	}{
		"written":                              {later, later, false},
		"written after the clock was put back": {earlier, earlier, false},
		"copied":                               {earlier, later, true},
		"copied within one tick of the clock":  {earlier, born, true},
	} {
		if got := (fileTimes{born, test.modified, test.changed}).backdated(); got != test.want {
			t.Errorf("a file that was %s counts as a copy: %t", name, got)
		}
	}
}
