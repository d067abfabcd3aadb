// Package amqp is the server side of AMQP 1.0. It knows frames, sessions, links,
// credit and settlement, and leaves what addresses and messages mean to a Handler.
//
// # One thing at a time
//
// Each connection has one lock. Every handler method, and every function given
// to Conn.Post, runs under it, so a handler needs no locks of its own and must
// never wait: slow work goes to another goroutine and posts its result back, or
// runs in Delivery.Aside.
// Methods that say "from any goroutine" only add to a queue, and never wait for
// that lock or for the network. All others are for handler code alone.
//
// # The parts of a connection
//
// A Conn has the lock, and begins and ends its parts. The reader cuts the socket's bytes into frames, for the
// handshake and then for the sessionTable. The writer takes from the frameBuffer, after the inbox has run what other
// goroutines posted and the outbox has given links their turns. The Account counts memory, and the watchdog time.
// A Link attaches and detaches, and leaves messages to its inbound or its Outbound half.
//
// # Memory
//
// Outgoing messages are pulled from a Producer only when there is credit,
// session window and room in the write buffer, and a large one from its Stream a
// frame at a time. Incoming messages hold link
// credit and a share of a byte budget until they are settled. While that budget
// or the write buffer is full, the connection is not read. Limits has every bound.
//
// # Settlement
//
// The server settles a peer's message as it tells the outcome. Any outcome but accepted is told once more before that, for the sake of .NET.
// It settles its own when it answers the peer's outcome, or if that is part of a transaction, at the commit.
//
// # Encoding
//
// Performatives are written with all their fields, trailing nulls included,
// and with one-byte descriptors, because some clients find fields by position.
package amqp
