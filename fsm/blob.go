package fsm

import (
	"fmt"

	"raftbus/fsm/codec"
	"raftbus/fsm/message"
	"raftbus/fsm/model"
)

// PartSize is the size of every part of a blob but the last. A message's properties are in its first part.
const PartSize = 256 << 10

// PartCount is the number of parts in a blob of this size.
func PartCount(size uint32) int { return max(1, int((uint64(size)+PartSize-1)/PartSize)) }

// Reader gives the machine the first part of a blob that an earlier entry stored and none has freed.
type Reader interface {
	FirstPart(blob model.BlobID) ([]byte, error)
}

func (m *Machine) storeBlob(data []byte) model.BlobID {
	m.lastBlob++
	m.spend(rowWork)
	m.effects.Stored = append(m.effects.Stored, StoredPart{Blob: m.lastBlob, Data: data})
	return m.lastBlob
}

func (m *Machine) freeBlob(blob model.BlobID, size uint32) {
	m.liveBytes -= int64(size)
	m.spend(rowWork * PartCount(size))
	if blob == 0 || blob > m.lastBlob || m.liveBytes < 0 {
		broken("freeing blob %d of %d leaves %d live bytes", blob, m.lastBlob, m.liveBytes)
	}
	m.effects.Freed = append(m.effects.Freed, FreedBlob{blob, PartCount(size)})
}

// storePatch stores properties that replace a message's own. Version 1 counts them in no size.
func (m *Machine) storePatch(properties *message.Properties) (patch model.BlobID, size uint32) {
	data := message.AppendProperties(nil, properties)
	m.spend(treeWork + byteWork*len(data))
	if m.version >= Version2 {
		size = uint32(len(data))
	}
	m.liveBytes += int64(size)
	return m.storeBlob(data), size
}

func (m *Machine) freePatch(patch model.BlobID, size uint32) {
	if patch != 0 {
		m.freeBlob(patch, size)
	}
}

func (m *Machine) firstPart(blob model.BlobID) []byte {
	m.spend(readWork)
	if m.fresh == nil {
		m.fresh = map[model.BlobID][]byte{}
	}
	for _, part := range m.effects.Stored[m.freshCount:] {
		if part.Part == 0 {
			m.fresh[part.Blob] = part.Data
		}
	}
	m.freshCount = len(m.effects.Stored)
	if data, found := m.fresh[blob]; found {
		return data
	}
	data, err := m.reader.FirstPart(blob)
	if err != nil {
		m.fail(fmt.Errorf("read blob %d: %w", blob, err))
	}
	return data
}

// readProperties returns a stored message's current properties, which the caller may change.
func (m *Machine) readProperties(r *record) *message.Properties {
	blob, _ := r.propertiesBlob()
	stored := m.firstPart(blob)
	properties, err := message.DecodeProperties(stored)
	if err != nil {
		m.fail(fmt.Errorf("properties in blob %d: %w", blob, err))
	}
	m.spend(len(stored)/4 + propertiesWork(properties))
	return properties
}

// propertiesWork is what it costs to decode or copy properties.
func propertiesWork(p *message.Properties) int { return treeWork + rowWork*len(p.User) }

// UploadID is a node's own name for a blob that it stages. Zero is none.
type UploadID uint64

type upload struct {
	id   UploadID
	blob model.BlobID
	size uint32
}

// Payload is bytes for a command: at most PartSize of them inline, or an upload.
// The command uses the upload up, even when it is refused.
type Payload struct {
	Inline []byte
	Upload UploadID
}

func codePayload(c *codec.Coder, p *Payload) {
	codec.Uint(c, &p.Upload)
	codec.Bytes(c, &p.Inline)
}

// content is a claimed Payload. Its blob is zero while it is inline and not stored.
type content struct {
	blob   model.BlobID
	size   uint32
	inline []byte
}

// claim takes a payload over from its node. The caller must keep or drop it.
func (m *Machine) claim(from *lease, p Payload) (content, *model.Error) {
	claimed, err := from.contentOf(p)
	if claimed.blob != 0 {
		delete(from.uploads, p.Upload)
	}
	return claimed, err
}

// contentOf is claim that leaves an upload with its node. The lease may be nil.
func (l *lease) contentOf(p Payload) (content, *model.Error) {
	if p.Upload == 0 {
		if len(p.Inline) > PartSize {
			return content{}, model.Errorf(model.InvalidArgument, "A payload above %d bytes must be staged.", PartSize)
		}
		return content{size: uint32(len(p.Inline)), inline: p.Inline}, nil
	}
	if l == nil {
		return content{}, errNoLease
	}
	staged, found := l.uploads[p.Upload]
	if !found {
		return content{}, model.Errorf(model.InvalidArgument, "The upload %d does not exist.", p.Upload)
	}
	return content{blob: staged.blob, size: staged.size}, nil
}

// keep stores the content if it is still inline.
func (m *Machine) keep(c *content) model.BlobID {
	if c.blob == 0 {
		c.blob = m.storeBlob(c.inline)
		m.liveBytes += int64(c.size)
	}
	return c.blob
}

func (m *Machine) drop(c content) {
	if c.blob != 0 {
		m.freeBlob(c.blob, c.size)
	}
}

// Stage adds the next part to an upload, so that no entry is large. Uploads end with their epoch.
type Stage struct {
	Upload UploadID
	Data   []byte
}

func (s *Stage) code(c *codec.Coder) {
	codec.Uint(c, &s.Upload)
	codec.Bytes(c, &s.Data)
}

func (s *Stage) apply(m *Machine, from *lease) Result {
	// Above the largest message, with room for its properties.
	const largestUpload = 128 << 20
	if from == nil {
		return refuse(errNoLease)
	}
	staged := from.uploads[s.Upload]
	if s.Upload == 0 || len(s.Data) == 0 || len(s.Data) > PartSize || staged.size%PartSize != 0 || staged.size >= largestUpload {
		return refuse(model.Errorf(model.InvalidArgument, "That is not the next part of upload %d.", s.Upload))
	}
	if staged.blob == 0 {
		m.lastBlob++
		staged = upload{id: s.Upload, blob: m.lastBlob}
	}
	m.effects.Stored = append(m.effects.Stored, StoredPart{staged.blob, staged.size / PartSize, s.Data})
	staged.size += uint32(len(s.Data))
	m.liveBytes += int64(len(s.Data))
	from.uploads[s.Upload] = staged
	return Result{}
}

// Unstage discards an upload, if it still exists.
type Unstage struct{ Upload UploadID }

func (u *Unstage) code(c *codec.Coder) { codec.Uint(c, &u.Upload) }

func (u *Unstage) apply(m *Machine, from *lease) Result {
	staged, _ := m.claim(from, Payload{Upload: u.Upload})
	m.drop(staged)
	return Result{}
}
