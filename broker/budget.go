package broker

import "sync"

// messageOverhead is charged for each message besides its bytes, so that empty ones are bounded too.
const messageOverhead = 256

// budget bounds bytes held. It admits one request beyond its limit, so that any size gets through.
type budget struct {
	mu          sync.Mutex
	room        sync.Cond
	used, limit int
}

func newBudget(limit int) *budget {
	b := &budget{limit: limit}
	b.room.L = &b.mu
	return b
}

// take waits for room. Every holder gives its bytes back within the cluster's time limit for a command.
func (b *budget) take(bytes int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.used >= b.limit {
		b.room.Wait()
	}
	b.used += bytes
}

func (b *budget) give(bytes int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.used -= bytes; b.used < b.limit {
		b.room.Broadcast()
	}
}
