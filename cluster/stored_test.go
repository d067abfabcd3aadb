package cluster

import (
	"archive/zip"
	"bytes"
	"errors"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"raftbus/cluster/datadir"
	"raftbus/cluster/logstore"
	"raftbus/fsm"
	"raftbus/fsm/message"
	"raftbus/fsm/model"
	"raftbus/snapshots"
	"raftbus/snapshots/bodies"
)

// To write the folders anew: go test ./cluster -run StoredData -rewrite-stored
func TestStoredData(t *testing.T) {
	t.Parallel()
	eachLogStore(t, func(t *testing.T, logStore func(*Config)) {
		if *rewriteStored {
			writeStoredFolder(t, logStore)
		}
		n := plan(t, 1, alone, logStore)[0]
		archive, err := zip.OpenReader(storedArchive(n.config))
		must(t, err)
		must(t, errors.Join(os.CopyFS(n.config.DataDir, archive), archive.Close()))
		if tables, _ := filepath.Glob(filepath.Join(n.config.DataDir, datadir.SnapshotsName, "*/bodies/*.sst")); len(tables) == 0 {
			t.Fatal("the snapshot has no table of bodies")
		}
		for number := range storedPlaces {
			t.Run("at the time of writing, the "+storedPlaces[number], func(t *testing.T) {
				stored := replayFolder(t, n.config.DataDir)
				stored.expectWhatLasts(storedPlaces[number])
				stored.expectWhatPasses(number)
			})
		}
		// Today locks may have run out and schedules come due, but nothing is gone.
		startAll(n)
		n.View(func(machine *fsm.Machine) {
			for _, place := range storedPlaces {
				(&storedState{t: t, machine: machine, bodies: n.group.Bodies}).expectWhatLasts(place)
			}
		})
		n.halt()
	})
}

type storedState struct {
	t       *testing.T
	machine *fsm.Machine
	bodies  *bodies.Store
	// term and sent continue the log and the stream of the node that wrote the folder.
	term, sent uint64
}

// replayFolder reads a folder as a start does, but with no leader to move the time on.
func replayFolder(t *testing.T, path string) *storedState {
	f, options := datadir.At(path), bodies.Options{Logger: slog.New(slog.DiscardHandler), OnFailure: func(err error) { t.Error(err) }}
	own := f.Remains()
	store, err := snapshots.OpenStore(f.File(datadir.SnapshotsName), options)
	must(t, err)
	must(t, store.Scrub(t.Context()))
	log, err := logstore.Open(f.File(datadir.LogName), logstore.Options{Kind: own.LogStore, Owner: own.Node, Logger: hclog.NewNullLogger()})
	must(t, err)
	s := &storedState{t: t, bodies: bodies.New(f.File(datadir.BodiesName), options)}
	t.Cleanup(func() { must(t, errors.Join(log.Close(), s.bodies.Close())) })
	s.machine, err = snapshots.Restore(store.Latest(), s.bodies)
	must(t, err)
	_, missing := s.machine.Lookup(model.Path{Name: "log-orders"})
	s.entity("snapshot-orders")
	s.equal("whether the snapshot ends before the log", missing != nil, true)
	_, last := log.Bounds()
	for index := store.Index() + 1; index <= last; index++ {
		var entry raft.Log
		if must(t, log.GetLog(index, &entry)); entry.Type == raft.LogCommand {
			s.term = entry.Term
			s.apply(index, entry.Data)
		}
	}
	// The machine skips the numbers that it has applied, so these bring the stream to a known one.
	s.sent = 1000
	noops := bytes.Repeat(fsm.AppendCommand(nil, &fsm.Noop{}), int(s.sent))
	s.apply(last+1, fsm.SealEntry(0, fsm.AppendBatch(nil, s.machine.Leases()[0].Epoch, 1, int(s.sent), noops)))
	return s
}

func (s *storedState) apply(index uint64, entry []byte) *fsm.Effects {
	effects, err := s.machine.Apply(index, s.term, entry)
	must(s.t, err)
	s.bodies.Put(effects.Stored, len(entry))
	must(s.t, s.bodies.Free(effects.Freed))
	return effects
}

func (s *storedState) do(command fsm.Command) {
	s.t.Helper()
	s.sent++
	batch := fsm.AppendBatch(nil, s.machine.Leases()[0].Epoch, s.sent, 1, fsm.AppendCommand(nil, command))
	if refusal := s.apply(s.machine.Index()+1, fsm.SealEntry(0, batch)).Outcomes[0].Result.Err; refusal != nil {
		s.t.Fatalf("%T: %v", command, refusal)
	}
}

func (s *storedState) equal(what string, got, want any) {
	s.t.Helper()
	if !reflect.DeepEqual(got, want) {
		s.t.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

func (s *storedState) entity(path string) model.EntityInfo {
	s.t.Helper()
	info, refusal := s.machine.Lookup(model.ParsePath(path))
	if refusal != nil {
		s.t.Fatal(refusal)
	}
	return info
}

func (s *storedState) blob(blob model.BlobID, size uint32) (whole []byte) {
	for part := range fsm.PartCount(size) {
		data, err := s.bodies.ReadPart(blob, uint32(part))
		must(s.t, err)
		whole = append(whole, data...)
	}
	return whole
}

// expectMessages takes each message as its name and application properties, sorted.
func (s *storedState) expectMessages(path, want string) {
	s.t.Helper()
	envelopes, _ := s.machine.Peek(fsm.QueueID{Entity: s.entity(path).ID, Sub: model.ParsePath(path).Sub}, message.Value{}, 1, math.MaxInt)
	var found []string
	for _, envelope := range envelopes {
		var decoded message.Message
		must(s.t, message.Decode(s.blob(envelope.Blob, envelope.Size), &decoded))
		properties, text := &decoded.Properties, string(decoded.Body)
		if text == largeBody {
			text = decoded.MessageID.Text + "(large body)"
		}
		if envelope.Patch != 0 {
			var err error
			properties, err = message.DecodeProperties(s.blob(envelope.Patch, 1))
			must(s.t, err)
		}
		for _, name := range []string{"amount", "note", "size"} {
			if value, isSet := properties.Get(name); isSet {
				text += " " + name + "=" + value.String()
			}
		}
		found = append(found, text)
	}
	slices.Sort(found)
	s.equal(path, strings.Join(found, ", "), want)
}

func (s *storedState) session(place string) (session model.SessionInfo) {
	s.machine.Sessions(s.entity(place+"-carts").ID, "", func(info model.SessionInfo) bool {
		session = info
		return false
	})
	return session
}

func (s *storedState) expectKey(rules []model.AccessRule, name string) {
	s.t.Helper()
	rule := rules[model.FindAccessRule(rules, name)]
	rule.CreatedAt, rule.ModifiedAt = 0, 0
	s.equal("a key", rule, storedKey(name))
}

// expectWhatLasts checks all that time does not change.
func (s *storedState) expectWhatLasts(place string) {
	for _, want := range storedEntities(place) {
		info := s.entity(want.Path.String())
		for _, key := range want.Settings.AccessRules {
			s.expectKey(info.Settings.AccessRules, key.Name)
		}
		info.Settings.AccessRules = want.Settings.AccessRules
		s.equal(want.Path.String(), []any{info.Kind, info.Settings}, []any{want.Kind, want.Settings})
		for _, rule := range want.Rules {
			got, _ := s.machine.Rule(info.ID, rule.Name)
			s.equal("a rule", []any{got.Kind, got.Expression, got.Action, got.Correlation.Subject}, []any{rule.Kind, rule.Expression, rule.Action, rule.Correlation.Subject})
		}
	}
	s.expectKey(s.machine.Namespace().AccessRules, place)
	s.expectMessages("orders", "in a table")
	s.expectMessages(place+"-orders", "deferred note=settled, large(large body), locked, ready, retrying note=settled, scheduled")
	s.expectMessages(place+"-orders/$deadletterqueue", "dead note=settled")
	s.expectMessages(place+"-carts", "item")
	s.expectMessages(place+"-events/subscriptions/all", "payment amount=50, plain")
	s.expectMessages(place+"-events/subscriptions/sql", "payment amount=50 size=big")
	s.expectMessages(place+"-events/subscriptions/correlated", "payment amount=50")
	session := s.session(place)
	s.equal("a session", session.ID+": "+string(s.blob(session.State, session.StateSize)), "ada: one item")
}

// expectWhatPasses checks the locks, waits, history and upload, by carrying on where the folder stops.
func (s *storedState) expectWhatPasses(number int) {
	place := storedPlaces[number]
	orders := s.entity(place + "-orders").ID
	expectCounts := func(want model.Counts) {
		s.t.Helper()
		got := s.entity(place + "-orders").Counts[model.Main]
		got.Bytes = 0
		s.equal("the counts", got, want)
	}
	expectCounts(model.Counts{Ready: 2, Locked: 1, Deferred: 1, Scheduled: 1, Retrying: 1})
	s.equal("the session's holder", s.session(place).HolderNode, s.machine.Leases()[0].Node)

	s.do(&fsm.Settle{Queue: fsm.QueueID{Entity: orders}, Token: model.LockToken(s.machine.ClusterValue(place + "-token"))})
	s.do(sendTo(orders, storedMessage("completed")))
	s.do(sendTo(s.entity(place+"-inbox").ID, storedMessage("forwarded")))
	upload := storedUpload + fsm.UploadID(number)
	_, rest := largeParts("staged")
	s.do(&fsm.Stage{Upload: upload, Data: rest})
	s.do(sendTo(orders, fsm.Payload{Upload: upload}))
	s.do(sendTo(s.entity(place+"-events").ID, storedMessage("refund", paidEvent), storedMessage("other")))
	s.apply(s.machine.Index()+1, fsm.SealEntry(s.machine.Now().Add(3*message.Hour)))

	expectCounts(model.Counts{Ready: 6, Deferred: 1})
	s.expectMessages(place+"-orders", "deferred note=settled, forwarded, large(large body), ready, retrying note=settled, scheduled, staged(large body)")
	s.expectMessages(place+"-events/subscriptions/sql", "payment amount=50 size=big, refund amount=50 size=big")
	s.expectMessages(place+"-events/subscriptions/correlated", "payment amount=50, refund amount=50")
	s.equal("the session's holder, later", s.session(place).HolderNode, "")
}
