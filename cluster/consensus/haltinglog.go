package consensus

import (
	"errors"
	"runtime"

	"github.com/hashicorp/raft"
)

// logAndVotes is all that the library stores, apart from snapshots.
type logAndVotes interface {
	raft.LogStore
	raft.StableStore
}

// haltingLog is the log as the Raft library sees it. After a failure the library would either carry
// on or panic, so the node is failed and the library's goroutine ends there, having promised nothing.
type haltingLog struct {
	logAndVotes
	fail func(error)
}

func (l haltingLog) check(err error) error {
	if err != nil && !errors.Is(err, raft.ErrLogNotFound) {
		l.fail(err)
		runtime.Goexit()
	}
	return err
}

func (l haltingLog) GetLog(index uint64, entry *raft.Log) error {
	return l.check(l.logAndVotes.GetLog(index, entry))
}

func (l haltingLog) StoreLog(entry *raft.Log) error { return l.check(l.logAndVotes.StoreLog(entry)) }
func (l haltingLog) StoreLogs(entries []*raft.Log) error {
	return l.check(l.logAndVotes.StoreLogs(entries))
}
func (l haltingLog) DeleteRange(from, to uint64) error {
	return l.check(l.logAndVotes.DeleteRange(from, to))
}
func (l haltingLog) Set(key, value []byte) error { return l.check(l.logAndVotes.Set(key, value)) }

func (l haltingLog) SetUint64(key []byte, value uint64) error {
	return l.check(l.logAndVotes.SetUint64(key, value))
}

func (l haltingLog) Get(key []byte) ([]byte, error) {
	value, err := l.logAndVotes.Get(key)
	return value, l.check(err)
}

func (l haltingLog) GetUint64(key []byte) (uint64, error) {
	value, err := l.logAndVotes.GetUint64(key)
	return value, l.check(err)
}
