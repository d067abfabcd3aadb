// Package bodiestest has what the tests of the body store, of snapshots and of nodes share.
package bodiestest

import (
	"bytes"
	"errors"
	"fmt"
	"testing"

	"raftbus/fsm"
	"raftbus/fsm/model"
)

// Store is a bodies.Store, which this package cannot name, since that package's own tests import this one.
type Store interface {
	Put(parts []fsm.StoredPart, entryBytes int)
	Free(blobs []fsm.FreedBlob) error
	ReadPart(blob model.BlobID, part uint32) ([]byte, error)
}

// Model fills a store, and knows what it should hold.
type Model struct {
	// Target is the store. Live has the parts of each blob that it should hold, and LastBlob is the newest ever added.
	Target   Store
	Live     map[model.BlobID][][]byte
	LastBlob model.BlobID

	t         testing.TB
	errNoBlob error
}

// NewModel takes the error with which the store reports a part that it does not have.
func NewModel(t testing.TB, errNoBlob error) *Model {
	return &Model{Live: map[model.BlobID][][]byte{}, t: t, errNoBlob: errNoBlob}
}

// Add stores a blob, each part in an entry of its own.
func (m *Model) Add(parts, size int) model.BlobID {
	m.LastBlob++
	for part := range uint32(parts) {
		data := bytes.Repeat(fmt.Appendf(nil, "%4d/%3d", m.LastBlob, part), size/8)
		m.Live[m.LastBlob] = append(m.Live[m.LastBlob], data)
		m.Target.Put([]fsm.StoredPart{{Blob: m.LastBlob, Part: part, Data: data}}, size)
		m.free()
	}
	return m.LastBlob
}

// Drop frees a blob, if it is live.
func (m *Model) Drop(blob model.BlobID) {
	if parts, live := m.Live[blob]; live {
		m.free(fsm.FreedBlob{Blob: blob, Parts: len(parts)})
		delete(m.Live, blob)
	}
}

func (m *Model) free(blobs ...fsm.FreedBlob) {
	if err := m.Target.Free(blobs); err != nil {
		m.t.Fatal(err)
	}
}

// Expect checks that the parts in live are there, and that every other up to lastBlob is gone.
func (m *Model) Expect(live map[model.BlobID][][]byte, lastBlob model.BlobID) {
	m.t.Helper()
	for blob := range lastBlob + 1 {
		for part := range 3 {
			got, err := m.Target.ReadPart(blob, uint32(part))
			if part >= len(live[blob]) && !errors.Is(err, m.errNoBlob) {
				m.t.Fatalf("blob %d part %d should be gone: %v", blob, part, err)
			} else if part < len(live[blob]) && (err != nil || !bytes.Equal(got, live[blob][part])) {
				m.t.Fatalf("blob %d part %d is wrong: %v", blob, part, err)
			}
		}
	}
}

// Check is Expect for what the store should hold now.
func (m *Model) Check() {
	m.t.Helper()
	m.Expect(m.Live, m.LastBlob)
}
