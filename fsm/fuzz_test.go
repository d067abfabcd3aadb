package fsm

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"testing"

	"raftbus/fsm/codec"
	"raftbus/fsm/message"
)

// busyReplica has applied a random log, and so holds a bit of everything.
func busyReplica(t testing.TB) (*replica, *generator) {
	r := setups[len(setups)-1].newReplica(t)
	g := newGenerator(rand.New(rand.NewPCG(3, 0)), r)
	for r.index < 150 || len(r.Leases()) == 0 {
		entry, _ := g.entry()
		g.learn(r.apply(r.index+1, g.term, entry))
	}
	return r, g
}

// FuzzCommands shows that no commands that decode can crash the machine or break its invariants.
func FuzzCommands(f *testing.F) {
	base, g := busyReplica(f)
	from := base.lease(base.Leases()[0].Epoch)
	for range 200 {
		var encoded []byte
		for _, command := range g.commands(from) {
			encoded = AppendCommand(encoded, command)
		}
		if len(encoded) < 4096 {
			f.Add(encoded)
		}
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var commands []Command
		for c := codec.Decoder(data); len(c.Buffer()) > 0; {
			command, err := commandLayouts.decode(c, base.version)
			if err != nil || CheckCommand(AppendCommand(nil, command), base.version) != nil {
				break
			}
			commands = append(commands, command)
		}
		base.t = t
		r := base.restored()
		r.apply(r.index+1, r.term, SealEntry(r.now, encodeBatch(from.Epoch, from.applied+1, commands...)))
		r.audit()
		r.apply(r.index+1, r.term, SealEntry(r.now+100_000))
		r.audit()
		r.restored()
	})
}

// FuzzRestore mends the checksums of what it is given, so that the rows' decoders see it.
func FuzzRestore(f *testing.F) {
	base, _ := busyReplica(f)
	f.Add(snapshotBytes(f, base.Snapshot()))
	f.Fuzz(func(_ *testing.T, data []byte) {
		data = slices.Clone(data)
		var checksum uint32
		for rest := data; len(rest) >= chunkHeaderSize; {
			end := min(chunkHeaderSize+int(binary.BigEndian.Uint32(rest)), len(rest))
			checksum = crc32.Update(checksum, codec.Castagnoli, rest[chunkHeaderSize:end])
			binary.BigEndian.PutUint32(rest[4:], checksum)
			rest = rest[end:]
		}
		if m, err := Restore(bytes.NewReader(data), nil); err == nil {
			m.Snapshot().Hash()
		}
	})
}

func TestDamageIsNoticed(t *testing.T) {
	r, g := busyReplica(t)
	snapshot := snapshotBytes(t, r.Snapshot())
	entry := SealEntry(g.now, encodeBatch(0, 0, &Register{Node: "n9"}))
	for name, test := range map[string]struct {
		whole []byte
		read  func([]byte) error
	}{
		"snapshot": {snapshot, func(data []byte) error { _, err := Restore(bytes.NewReader(data), nil); return err }},
		"entry":    {entry, func(data []byte) error { _, _, err := openEntry(data); return err }},
	} {
		for at := 0; at < len(test.whole); at += 1 + len(test.whole)/300 {
			flipped := slices.Clone(test.whole)
			flipped[at] ^= 1 << (at % 8)
			if test.read(flipped) == nil || test.read(test.whole[:at]) == nil {
				t.Fatalf("a %s that is flipped or cut at byte %d was accepted", name, at)
			}
		}
	}
}

func TestWhatALaterReleaseWroteStopsTheMachine(t *testing.T) {
	for name, batch := range map[string][]byte{
		"command": AppendBatch(nil, 0, 0, 1, []byte{byte(len(commandLayouts.rows))}),
		"version": encodeBatch(0, 0, &RaiseVersion{SupportedVersion + 1}),
	} {
		if _, err := New(nil).Apply(1, 1, SealEntry(start, batch)); !errors.Is(err, ErrNewerFormat) {
			t.Errorf("an unknown %s gave %v", name, err)
		}
	}
}

func TestAFailedReadStopsTheMachine(t *testing.T) {
	b := newBulk(t)
	queue := b.create("orders", nil)
	b.do(start, sendOf(queue, 1, message.Properties{ScheduledAt: start + 1}))
	clear(b.blobs)
	if _, err := b.Apply(b.index+1, 1, SealEntry(start+1)); err == nil {
		t.Fatal("the machine went on without the message's properties")
	}
}
