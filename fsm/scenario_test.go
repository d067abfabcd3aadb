package fsm

import (
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"

	"raftbus/fsm/message"
	"raftbus/fsm/model"
)

// start is "0s" in a scenario.
const start message.Time = 1_800_000_000_000

// TestScenarios runs the files in testdata, whose language testdata/README.md describes.
// Each step is also applied to a replica restored from a snapshot just before it.
// A file must give the same output at every version, unless its name ends in the one that it is for.
func TestScenarios(t *testing.T) {
	for _, setup := range setups {
		t.Run(setup.name, func(t *testing.T) { testScenarios(t, setup, false) })
	}
	t.Run("version-2-with-every-blob-cold", func(t *testing.T) { testScenarios(t, setup{version: Version2}, true) })
}

func testScenarios(t *testing.T, setup setup, cold bool) {
	files, err := filepath.Glob(filepath.Join("testdata", "*.txt"))
	if err != nil || len(files) == 0 {
		t.Fatalf("there are no scenarios: %v", err)
	}
	for _, path := range files {
		if strings.Contains(path, ".v") && !strings.HasSuffix(path, fmt.Sprintf(".v%d.txt", setup.version)) {
			continue
		}
		s := newScenario(t, setup)
		s.cold = cold
		datadriven.RunTest(t, path, func(_ *testing.T, d *datadriven.TestData) string {
			words := []string{d.Cmd}
			for _, argument := range d.CmdArgs {
				words = append(words, argument.String())
			}
			s.output = nil
			s.run(parseStep(words, d.Input))
			if len(s.output) == 0 {
				return "ok"
			}
			return strings.Join(s.output, "\n")
		})
	}
}

type stream struct {
	epoch Epoch
	last  uint64
}

type scenarioReceiver struct {
	node  string
	id    ReceiverID
	queue QueueID
}

type scenarioLock struct {
	queue QueueID
	token model.LockToken
}

type scenario struct {
	*replica
	clock     message.Time
	nextIndex uint64
	leader    uint64
	streams   map[string]*stream
	links     map[string]scenarioReceiver
	linkNames []string
	accepted  map[string]AcceptedSession
	locks     []scenarioLock
	uploads   UploadID
	output    []string
	// cold has every step begin with all stored messages out of memory.
	cold bool
}

func newScenario(t *testing.T, setup setup) *scenario {
	s := &scenario{replica: setup.newReplica(t), clock: start - 60_000, leader: 1, streams: map[string]*stream{}, links: map[string]scenarioReceiver{}}
	s.accepted = map[string]AcceptedSession{}
	s.register("n1")
	s.register("n2")
	s.clock = start
	return s
}

func (s *scenario) printf(format string, arguments ...any) {
	s.output = append(s.output, fmt.Sprintf(format, arguments...))
}

func (s *scenario) commitOne(batches ...[]byte) *Effects {
	s.nextIndex++
	entry, twin := SealEntry(s.clock, batches...), s.restored()
	effects := s.apply(s.nextIndex, s.leader, entry)
	if again := twin.apply(s.nextIndex, s.leader, entry); !reflect.DeepEqual(effects, again) || twin.Snapshot().Hash() != s.Snapshot().Hash() {
		s.t.Fatalf("a restored replica went another way:\n%+v\n%+v", effects, again)
	}
	s.audit()
	return effects
}

// commit applies an entry and those that finish its work, and prints their effects as if they were one.
func (s *scenario) commit(batches ...[]byte) *Effects {
	if s.cold {
		s.coldThrough = s.lastBlob
	}
	effects := s.commitOne(batches...)
	for s.version >= Version2 && s.hasWork(s.clock) {
		more := s.commitOne(s.finishFetches())
		effects.Outcomes, effects.Accepted = append(effects.Outcomes, more.Outcomes...), append(effects.Accepted, more.Accepted...)
		effects.Grants, effects.Closed = append(effects.Grants, more.Grants...), append(effects.Closed, more.Closed...)
	}
	effects.Outcomes = slices.DeleteFunc(effects.Outcomes, func(outcome Outcome) bool { return outcome.Unfinished })
	for _, outcome := range effects.Outcomes {
		s.printResult(outcome.Result)
	}
	for _, accepted := range effects.Accepted {
		s.accepted[s.linkNames[accepted.Receiver-1]] = accepted
		s.printf("%s holds session %q until %s", s.linkNames[accepted.Receiver-1], accepted.SessionID, since(accepted.Until))
	}
	for _, grant := range effects.Grants {
		name := s.linkNames[grant.Receiver-1]
		s.printf("%s gets %s", name, s.showLocked(s.links[name].queue, grant.Envelope))
	}
	for _, closed := range effects.Closed {
		s.printf("%s is closed: %s", s.linkNames[closed.Receiver-1], closed.Err.Code)
	}
	return effects
}

func (s *scenario) register(node string) {
	effects := s.commit(encodeBatch(0, 0, &Register{Node: node, Nonce: [16]byte{byte(s.nextIndex)}}))
	s.streams[node] = &stream{epoch: effects.Registered[0].Epoch}
}

func (s *scenario) submit(node string, commands ...Command) []Outcome {
	from := s.streams[node]
	first := from.last + 1
	from.last += uint64(len(commands))
	return s.commit(encodeBatch(from.epoch, first, commands...)).Outcomes
}

func (s *scenario) printResult(result Result) {
	if result.Err != nil {
		s.printf("refused %s: %s", result.Err.Code, result.Err.Text)
	}
	switch value := result.Value.(type) {
	case message.Time:
		s.printf("until %s", since(value))
	case int64, []int64:
		s.printf("sequence %v", value)
	case model.Undelivered:
		s.printf("undelivered: duplicates=%d unmatched=%d dead-lettered=%d", value.Duplicates, value.Unmatched, value.DeadLettered)
	}
}

func since(moment message.Time) string { return moment.Sub(start).Std().String() }

func (s *scenario) showLocked(queue QueueID, envelope model.Envelope) string {
	s.locks = append(s.locks, scenarioLock{queue, envelope.Token})
	return fmt.Sprintf("%s as t%d until %s", s.show(envelope), len(s.locks), since(envelope.LockedUntil))
}

func (s *scenario) show(envelope model.Envelope) string {
	var m message.Message
	if err := message.Decode(s.blobs[envelope.Blob][0], &m); err != nil {
		s.t.Fatal(err)
	}
	properties := s.readPatched(envelope, &m.Properties)
	envelope.Explain(properties)
	text := fmt.Sprintf("#%d %s", envelope.Sequence, strings.TrimRight(string(m.Body), "."))
	for _, detail := range []struct {
		name  string
		shown bool
		value any
	}{
		{"parts", envelope.Size > PartSize, len(s.blobs[envelope.Blob])},
		{"topic-sequence", envelope.TopicSequence != 0, envelope.TopicSequence},
		{"session", !properties.SessionID.IsNull(), properties.SessionID},
		{"subject", !properties.Subject.IsNull(), properties.Subject},
		{"deliveries", envelope.Deliveries != 0, envelope.Deliveries},
		{"state", envelope.State != model.StateActive, [...]string{"", "deferred", "scheduled"}[envelope.State]},
		{"expires", envelope.ExpiresAt != 0, since(envelope.ExpiresAt)},
		{"source", !properties.DeadLetterSource.IsNull(), properties.DeadLetterSource},
	} {
		if detail.shown {
			text += fmt.Sprintf(" %s=%v", detail.name, detail.value)
		}
	}
	text += showArchived(envelope.Archived)
	for _, property := range properties.User {
		text += fmt.Sprintf(" [%s: %s]", property.Name, property.Value)
	}
	return text
}

func (s *scenario) readPatched(envelope model.Envelope, sent *message.Properties) *message.Properties {
	if envelope.Patch == 0 {
		return sent
	}
	patched, err := message.DecodeProperties(s.blobs[envelope.Patch][0])
	if err != nil {
		s.t.Fatal(err)
	}
	return patched
}
