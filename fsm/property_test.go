package fsm

import (
	"bytes"
	"flag"
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"

	"raftbus/fsm/message"
)

var propertySeeds = flag.Int("seeds", 60, "how many random logs TestSameLogSameState tries")

// TestSameLogSameState applies a random log to three replicas: one that never stops, one that is
// restored from its own snapshot at random points, and one that starts late from a snapshot
// that was written only at the end. They must give the same effects and the same hash.
func TestSameLogSameState(t *testing.T) {
	const entries = 400
	succeeded := map[reflect.Type]int{}
	var totals Totals
	for seed := range *propertySeeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			steady, restarting := newReplica(t), newReplica(t)
			g := newGenerator(rand.New(rand.NewPCG(uint64(seed), 0)), steady)
			type logged struct {
				term  uint64
				entry []byte
			}
			var (
				log       []logged
				early     *Snapshot
				earlyHash [32]byte
				earlyCopy *replica
				earlyAt   = g.IntN(entries)
			)
			for index := uint64(1); index <= entries; index++ {
				if len(log) == earlyAt {
					early, earlyCopy = steady.Snapshot(), steady.restored()
					earlyHash = early.Hash()
				}
				entry, commands := g.entry()
				log = append(log, logged{g.term, entry})
				effects := steady.apply(index, g.term, entry)
				steady.audit()
				g.learn(effects)
				for i, outcome := range effects.Outcomes {
					if outcome.Result.Err == nil {
						succeeded[reflect.TypeOf(commands[i])]++
					}
				}
				if g.IntN(10) == 0 {
					restarting = restarting.restored()
				}
				if again := restarting.apply(index, g.term, entry); !reflect.DeepEqual(effects, again) {
					t.Fatalf("entry %d has other effects after a restore:\n%+v\n%+v", index, effects, again)
				}
			}
			if early.Hash() != earlyHash {
				t.Fatal("a snapshot changed while the machine went on")
			}
			late, err := Restore(bytes.NewReader(snapshotBytes(t, early)), earlyCopy.blobs)
			if err != nil {
				t.Fatal(err)
			}
			earlyCopy.Machine = late
			for i, next := range log[earlyAt:] {
				earlyCopy.apply(uint64(earlyAt+i+1), next.term, next.entry)
			}
			if hash := steady.Snapshot().Hash(); hash != restarting.Snapshot().Hash() || hash != late.Snapshot().Hash() {
				t.Fatal("the replicas' hashes differ")
			}
			for _, e := range steady.entities {
				addTotals(&totals, &e.totals)
			}
			requireNothingLeaks(steady, g.term)
		})
	}
	requireCoverage(t, succeeded, &totals)
}

func addTotals(sum, more *Totals) {
	for i := range sum.Count {
		sum.Count[i] += more.Count[i]
	}
	for i := range sum.DeadLetters {
		sum.DeadLetters[i] += more.DeadLetters[i]
	}
}

// requireCoverage keeps the generator honest: a command that is always refused tests nothing.
func requireCoverage(t *testing.T, succeeded map[reflect.Type]int, totals *Totals) {
	outsideStreams := map[reflect.Type]bool{}
	for _, command := range []Command{&Register{}, &Suspend{}, &EndLease{}, &NewGeneration{}, &SetMemoryBudget{}, &SetDiskFull{}} {
		outsideStreams[reflect.TypeOf(command)] = true
	}
	for command := range commandTags {
		if succeeded[command] == 0 && !outsideStreams[command] {
			t.Errorf("no %v succeeded", command)
		}
	}
	for event, count := range totals.Count {
		if count == 0 {
			t.Errorf("event %d never happened", event)
		}
	}
	for cause := ByReceiver; cause < CauseCount; cause++ {
		if totals.DeadLetters[cause] == 0 {
			t.Errorf("nothing was dead-lettered for %s", cause)
		}
	}
}

// requireNothingLeaks deletes everything, and expects an empty machine.
func requireNothingLeaks(r *replica, term uint64) {
	commands := []Command{&ReleaseHold{}}
	for _, l := range r.Leases() {
		commands = append(commands, &EndLease{l.Epoch})
	}
	for _, id := range r.EntityIDs() {
		commands = append(commands, &DeleteEntity{id})
	}
	r.apply(r.index+1, term, SealEntry(r.now, encodeBatch(0, 0, commands...)))
	r.settleDown(term, r.now+message.Time(message.Second))
	r.audit()
	rows := r.ready.Len() + r.held.Len() + r.sessions.Len() + r.seenIDs.Len() + r.timers.Len() + r.rules.Len() + r.wakes.Len() + r.names.Len()
	if rows+len(r.entities)+len(r.blobs)+len(r.forwardTargets)+r.topLevelCount != 0 {
		r.t.Fatalf("left behind: %d rows, %d entities, %d blobs, targets %v", rows, len(r.entities), len(r.blobs), r.forwardTargets)
	}
}

// settleDown ticks until nothing is due, and returns the number of entries that took.
func (r *replica) settleDown(term uint64, now message.Time) (entries int) {
	for due, found := r.NextDeadline(); found && due <= now; due, found = r.NextDeadline() {
		if entries++; entries > 100_000 {
			r.t.Fatal("the machine never comes to rest")
		}
		r.apply(r.index+1, term, SealEntry(now))
	}
	return entries
}
