package cluster

import (
	"log/slog"
	"testing"
	"time"

	"raftbus/cluster/host"
	"raftbus/cluster/member"
)

func TestAMemberIsGoneOnlyAfterAnUnbrokenAbsence(t *testing.T) {
	n := namesakes{env: host.New(slog.Default(), DefaultElectionTimeout), absences: map[string]absence{}}
	silent, now := member.Member{ID: "old", Name: "n1", Address: "here"}, time.Now()
	elsewhere := application{Member: member.Member{ID: "new", Name: "n1", Address: "there"}}
	seenAlive := elsewhere
	seenAlive.SawNamesake = true
	for name, test := range map[string]struct {
		absence absence
		request application
		gone    bool
	}{
		"away for a short time":               {absence{now.Add(-restartLimit / 2), now}, elsewhere, false},
		"away for long":                       {absence{now.Add(-restartLimit), now}, elsewhere, true},
		"away long ago, and not called since": {absence{now.Add(-time.Hour), now.Add(-restartLimit)}, elsewhere, false},
		"away for long, but once seen alive":  {absence{now.Add(-time.Hour), now}, seenAlive, false},
	} {
		n.absences[silent.ID] = test.absence
		if err := n.checkGone(silent, test.request); (err == nil) != test.gone {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
