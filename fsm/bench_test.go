package fsm

import (
	"bytes"
	"fmt"
	"io"
	"testing"

	"raftbus/fsm/message"
)

// BenchmarkMessageLife measures one message's send, lock and complete, in entries of 100.
func BenchmarkMessageLife(b *testing.B) {
	const perEntry = 100
	for _, backlog := range []int{0, 1_000_000} {
		b.Run(fmt.Sprint("backlog=", backlog), func(b *testing.B) {
			m := newBulk(b)
			queue := QueueID{Entity: m.create("orders", nil)}
			one := sendOf(queue.Entity, 1, message.Properties{MessageID: message.StringValue("0123456789abcdef0123456789abcdef")})
			m.do(start, sendOf(queue.Entity, backlog, message.Properties{}), &Attach{Receiver: 1, Queue: queue})
			var grants []Grant
			b.ReportAllocs()
			b.ResetTimer()
			for done := 0; done < b.N; done += perEntry {
				commands := []Command{&Credit{1, uint64(done + perEntry)}}
				for i := range perEntry {
					if commands = append(commands, one); len(grants) > 0 {
						commands = append(commands, &Settle{Queue: queue, Token: grants[i].Envelope.Token})
					}
				}
				effects, err := m.Apply(m.index+1, 1, m.entry(start, commands...))
				if err != nil {
					b.Fatal(err)
				}
				grants = effects.Grants
			}
		})
	}
}

func BenchmarkSnapshotOfAMillion(b *testing.B) {
	m := newBulk(b)
	m.do(start, sendOf(m.create("orders", nil), 1_000_000, message.Properties{}))
	written := snapshotBytes(b, m.Snapshot())
	b.Run("capture", func(b *testing.B) {
		for b.Loop() {
			m.Snapshot()
		}
	})
	b.Run("write", func(b *testing.B) {
		for snapshot := m.Snapshot(); b.Loop(); {
			_, _ = snapshot.WriteTo(io.Discard)
		}
	})
	b.Run("restore", func(b *testing.B) {
		for b.Loop() {
			if _, err := Restore(bytes.NewReader(written), nil); err != nil {
				b.Fatal(err)
			}
		}
	})
}

// BenchmarkCapture measures the part of a snapshot that is copied while no entry can be applied.
func BenchmarkCapture(b *testing.B) {
	for name, fill := range map[string]func(*bulk){
		"most queues":      func(m *bulk) { m.createMany(mostQueues) },
		"100000 receivers": func(m *bulk) { m.holdSessions(100_000) },
	} {
		b.Run(name, func(b *testing.B) {
			m := newBulk(b)
			fill(m)
			for b.Loop() {
				m.Snapshot()
			}
		})
	}
}
