package fsm

import (
	"fmt"
	"reflect"

	"raftbus/fsm/codec"
)

// layout is one stored form of a command, and the machine version that brought it.
type layout struct {
	make    func() Command
	version uint32
}

func maker[T any, P interface {
	*T
	Command
}]() Command {
	return P(new(T))
}

// layouts gives commands their stored form: a tag, which is the index of a row, and then the fields.
type layouts struct {
	rows []layout
	// tags lists the tags of each command, oldest first.
	tags map[reflect.Type][]byte
}

func newLayouts(rows []layout) layouts {
	l := layouts{rows: rows, tags: map[reflect.Type][]byte{}}
	for tag, row := range rows {
		kind := reflect.TypeOf(row.make())
		l.tags[kind] = append(l.tags[kind], byte(tag))
	}
	return l
}

func (l *layouts) append(buffer []byte, command Command) []byte {
	for _, tag := range l.tags[reflect.TypeOf(command)] {
		c := codec.Encoder(append(buffer, tag))
		c.SetVersion(l.rows[tag].version)
		command.code(c)
		if c.Needed() <= c.Version() {
			return c.Buffer()
		}
	}
	panic(fmt.Sprintf("no layout holds this %T: add a row for the version that brought its newest field", command))
}

// decode reads one command, which the machine version must have.
func (l *layouts) decode(c *codec.Coder, version uint32) (Command, error) {
	var tag uint8
	codec.Uint(c, &tag)
	if int(tag) >= len(l.rows) {
		return nil, fmt.Errorf("command %d: %w", tag, ErrNewerFormat)
	}
	row := l.rows[tag]
	if row.version > version {
		return nil, NeedsFinalize("This request")
	}
	command := row.make()
	c.SetVersion(row.version)
	command.code(c)
	return command, c.Err()
}
