package history

import (
	"slices"
	"testing"
	"time"
)

func TestArchiveIsHeldAgainstTheHistory(t *testing.T) {
	for name, c := range map[string]struct {
		wrong  bool
		change func(*Archive)
	}{
		"as it should be":    {false, func(*Archive) {}},
		"evicted":            {false, func(a *Archive) { a.Messages, a.Evicted = a.Messages[1:], 1 }},
		"a replay cut short": {false, func(a *Archive) { a.Copies, a.Unfinished = []int{1, 2}, 1 }},
		"missing":            {true, func(a *Archive) { a.Messages = a.Messages[1:] }},
		"twice":              {true, func(a *Archive) { a.Messages = append(a.Messages, a.Messages[0]) }},
		"another outcome":    {true, func(a *Archive) { a.Messages[0].Outcome = "expired" }},
		"another settler":    {true, func(a *Archive) { a.Messages[0].By = "" }},
		"another count":      {true, func(a *Archive) { a.Messages[0].Count++ }},
		"replayed twice":     {true, func(a *Archive) { a.Copies, a.Unfinished = []int{1, 1}, 1 }},
		"a copy is lost":     {true, func(a *Archive) { a.Copies = nil }},
		"a replay left some": {true, func(a *Archive) { a.Selected++ }},
	} {
		t.Run(name, func(t *testing.T) {
			s := &story{History: &History{Origin: time.UnixMilli(0), LockDuration: 5 * time.Second, Drained: true, Entities: []Entity{plain: {Path: "plain"}}}}
			archive := Archive{Entity: plain, Settler: "key", Copies: []int{1}, Selected: 1, Reported: 1}
			for range 2 {
				d := s.consume(s.send(Acknowledged, plain), plain)
				archive.Messages = append(archive.Messages, Archived{Message: d.Message, Sequence: d.Sequence, Outcome: "completed", By: "key", Count: 1})
			}
			c.change(&archive)
			s.AddArchive(archive)
			violations := s.Check()
			if c.wrong != (len(violations) > 0) || slices.ContainsFunc(violations, func(v Violation) bool { return v.Invariant != "I13" }) {
				t.Errorf("got %v", violations)
			}
		})
	}
}
