package transport

import (
	"io"
	"net/http"
	"sync"
	"time"

	"raftbus/broker"
	"raftbus/cluster/memory/fairshare"
	"raftbus/fsm/model"
)

// bodyWeight is what each byte of a request's body is charged, since it is decoded through several copies.
const bodyWeight = 3

// chargedBody is a request's body that takes from the node's memory for incoming messages as it is
// read. When there is no room, one read fails with a *broker.Error. Later ones are taken to be discarded.
type chargedBody struct {
	io.ReadCloser
	pool     *fairshare.Pool
	share    *fairshare.Share
	response http.ResponseWriter

	mu sync.Mutex
	// arrival is set from the first byte on.
	arrival *fairshare.Arrival
	// whole, dropped and refused mean that all has been read, that the pool wants its memory back, and that a read has said so.
	whole, dropped, refused bool
}

// chargeBody returns a request whose body is charged to pool until release is called.
func chargeBody(pool *fairshare.Pool, w http.ResponseWriter, r *http.Request) (charged *http.Request, release func()) {
	if pool == nil || r.Body == http.NoBody {
		return r, func() {}
	}
	body := &chargedBody{ReadCloser: r.Body, pool: pool, share: pool.NewShare(), response: w}
	// The server looks at its own request's body to tell whether the connection can be used again.
	charged = r.WithContext(r.Context())
	charged.Body = body
	return charged, func() {
		body.mu.Lock()
		defer body.mu.Unlock()
		body.finish()
		body.share.Give(body.share.Size())
	}
}

func (b *chargedBody) Read(p []byte) (int, error) {
	count, err := b.ReadCloser.Read(p)
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.refused {
		return count, err
	}
	if refusal := b.charge(bodyWeight * int64(count)); refusal != nil {
		b.refused = true
		b.finish()
		b.share.Give(b.share.Size())
		return 0, refusal
	}
	if err != nil {
		b.finish()
	}
	return count, err
}

// Uncharged is the body for a handler that has signed its caller in, and keeps none of it in memory.
func (b *chargedBody) Uncharged() io.Reader { return b.ReadCloser }

func (b *chargedBody) charge(bytes int64) error {
	if b.share.Size()+bytes > b.pool.Most() {
		return model.Errorf(broker.MessageTooLarge, "The request exceeds the %d bytes that this node's memory limit allows over HTTP.", b.pool.Most()/bodyWeight)
	}
	if b.dropped || !b.share.Take(bytes) {
		return model.Errorf(broker.Busy, "This node's %d bytes of memory for incoming messages are in use. Try again.", b.pool.Limit())
	}
	if b.arrival == nil {
		b.arrival = b.pool.Arrive(b.drop)
	}
	b.arrival.Grow(bytes)
	return nil
}

func (b *chargedBody) finish() {
	b.whole = true
	if b.arrival != nil {
		b.arrival.End()
	}
}

// drop interrupts the read that waits for the client.
func (b *chargedBody) drop() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.whole {
		b.dropped = true
		_ = http.NewResponseController(b.response).SetReadDeadline(time.Now())
	}
}
