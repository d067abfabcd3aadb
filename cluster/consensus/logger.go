package consensus

import (
	"cmp"
	"fmt"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"raftbus/cluster/host"
)

// libraryLogger routes a HashiCorp library into slog, one level lower: its warnings describe
// ordinary elections, and its errors are mostly a peer being down. The node reports real failures itself.
type libraryLogger struct {
	hclog.Logger
	log  *host.Logger
	name string
}

func newLibraryLogger(log *host.Logger, name string) hclog.Logger {
	return libraryLogger{Logger: hclog.NewNullLogger(), log: log, name: name}
}

func (l libraryLogger) Info(text string, pairs ...any) { l.Warn(text, pairs...) }
func (l libraryLogger) Warn(text string, pairs ...any) { l.log.Debug(text, l.attributes(pairs)...) }
func (l libraryLogger) Error(text string, pairs ...any) {
	l.log.WarnRarely(text, l.attributes(pairs)...)
}

func (l libraryLogger) attributes(pairs []any) []any {
	attributes := []any{"library", l.name}
	for _, value := range pairs {
		switch typed := value.(type) {
		case hclog.Format:
			value = fmt.Sprintf(fmt.Sprint(typed[0]), typed[1:]...)
		case raft.Server:
			value = memberOf(typed).Name
		case raft.ServerAddress:
			value = cmp.Or(memberOf(raft.Server{Address: typed}).Name, string(typed))
		}
		attributes = append(attributes, value)
	}
	return attributes
}
