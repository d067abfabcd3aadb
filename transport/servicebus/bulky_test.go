package servicebus

import (
	"context"
	"testing"
	"time"
)

func TestOneConnectionLeavesOthersAPlaceForBulkyRequests(t *testing.T) {
	server := &Server{bulky: make(chan struct{}, maxBulkyRequests)}
	fill := func() (c *connection, running int) {
		c = &connection{server: server, bulky: make(chan struct{}, maxBulkyPerConnection)}
		for ; ; running++ {
			ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
			began := c.beginBulky(ctx)
			cancel()
			if !began {
				return c, running
			}
		}
	}
	greedy, _ := fill()
	other, running := fill()
	if running == 0 {
		t.Fatal("one connection took every place")
	}
	if len(other.bulky) != running {
		t.Errorf("%d requests run, and their connection counts %d", running, len(other.bulky))
	}
	greedy.endBulky()
	if !other.beginBulky(t.Context()) {
		t.Error("a place did not come back")
	}
}
