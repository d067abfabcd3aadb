package transport

import (
	"errors"
	"io"
	"net"
	"sync"
	"time"
)

const (
	// relayIdleBytes is the buffer that each direction keeps. It borrows one of relayBusyBytes while that fills.
	relayIdleBytes = 2 << 10
	// relayBusyBytes is that of a TLS record, which is the most that one read of the other node returns.
	relayBusyBytes = 16 << 10
	// relayLinger lets one side read why the other has closed.
	relayLinger = 5 * time.Second
	// relayStallLimit ends a connection whose other side reads nothing. It is above AMQP's limit on a silent client.
	relayStallLimit = 15 * time.Minute
)

var relayBuffers = sync.Pool{New: func() any { return new([relayBusyBytes]byte) }}

// relay copies both ways until the connection ends. It reads no more than it has written, so a slow side holds the other back.
func relay(client net.Conn, node *passedConn) {
	node.passing.clients.Add(1)
	defer node.passing.clients.Add(-1)
	closeBoth := func() {
		_ = node.Close()
		_ = client.Close()
	}
	defer closeBoth()
	clientEnded := make(chan struct{})
	go func() {
		defer close(clientEnded)
		// The node ends a connection whose input has ended, and may have more to say first.
		_ = copyBytes(node, client)
		_ = node.CloseWrite()
		time.AfterFunc(relayLinger, closeBoth)
	}()
	// Closing a socket with unread bytes resets it, which can take the node's last words from the client.
	if errors.Is(copyBytes(client, node), io.EOF) && closeWrite(client) == nil {
		select {
		case <-clientEnded:
		case <-time.After(relayLinger):
		}
	}
}

// copyBytes returns io.EOF once all is written.
func copyBytes(to, from net.Conn) error {
	small := make([]byte, relayIdleBytes)
	var large *[relayBusyBytes]byte
	for buffer := small; ; {
		count, err := from.Read(buffer)
		if count > 0 {
			_ = to.SetWriteDeadline(time.Now().Add(relayStallLimit))
			if _, err := to.Write(buffer[:count]); err != nil {
				return err
			}
		}
		switch {
		case err != nil:
			return err
		case large == nil && count == len(small):
			large = relayBuffers.Get().(*[relayBusyBytes]byte)
			buffer = large[:]
		case large != nil && count < len(small):
			relayBuffers.Put(large)
			large, buffer = nil, small
		}
	}
}
