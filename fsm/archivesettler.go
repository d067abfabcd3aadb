package fsm

import (
	"raftbus/fsm/codec"
	"raftbus/fsm/table"
)

// settlerID stands for a name in the table of settlers, so that millions of archived messages share a few names. Zero is none.
type settlerID uint32

// settler is the name of a key or principal, and how many archived messages it has settled.
type settler struct {
	name     string
	messages int64
}

func codeSettler(c *codec.Coder, s *settler) {
	codec.String(c, &s.name)
	codec.Int(c, &s.messages)
}

func (s *settler) memoryBytes() int64 { return 128 + int64(len(s.name)) }

func (id settlerID) key() table.Key { return table.Key{Number: uint64(id)} }

// useSettler counts one more message for a name.
func (m *Machine) useSettler(name string) settlerID {
	if name == "" {
		return 0
	}
	id, known := m.settlerIDs[name]
	s, _ := m.settlers.Get(id.key())
	if !known {
		// Only a name that has been in use for four billion messages can have this number already.
		for id = settlerID(m.lastArchived); id == 0 || m.settlerName(id) != ""; {
			id++
		}
		s.name, m.settlerIDs[name] = name, id
		m.archiveMemory += s.memoryBytes()
	}
	s.messages++
	m.settlers.Set(id.key(), s)
	return id
}

// releaseSettler undoes useSettler.
func (m *Machine) releaseSettler(id settlerID) {
	s, found := m.settlers.Get(id.key())
	s.messages--
	switch {
	case id == 0:
	case !found:
		broken("an archived message names the settler %d, which is missing", id)
	case s.messages > 0:
		m.settlers.Set(id.key(), s)
	default:
		m.settlers.Delete(id.key())
		delete(m.settlerIDs, s.name)
		m.archiveMemory -= s.memoryBytes()
	}
}

func (m *Machine) settlerName(id settlerID) string {
	s, _ := m.settlers.Get(id.key())
	return s.name
}
