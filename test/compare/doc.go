// Package compare measures raftbus, and RabbitMQ and NATS JetStream at the same durability.
// It holds only benchmarks, which test/compare/run starts. Each prints a table in Markdown.
//
//   - Peers runs the three systems in turn: each shape of load, CPU, latency and failover. It draws docs/performance.svg.
//   - SlowSync runs them with 1 ms added to every sync, as on a cloud's disk.
//   - CutOff unplugs the leader from a network of namespaces, and reports the pause.
//   - Shapes tries the official SDK, body sizes, and many subscriptions, sessions, queues and connections.
//   - Features times each feature through each interface, small and at ten times the size.
//   - Search reads a backlog of small messages from the disk.
//   - Soak holds full load, and reports the longest pause and any election.
//   - Backlog fills a queue far beyond memory, restarts, adds a node, and drains it.
//   - Idle reports start-up time, and the memory and CPU of a cluster with nothing to do.
//   - IdleNamespaces reports what 100 idle namespaces add to a node, and each one's pause when a node is killed.
//   - MoreNodes puts the same load on 18 namespaces over 3, 6 and 9 nodes, and reports each node's CPU and writes.
//   - PassingOn compares clients of a node that has a copy of their namespace with those of a node that has none.
//
// # Features
//
// Each cell has two figures: for the size N, and for ten times that. A cost that grows from the first to the
// second is worse than linear. Each run has a new cluster of three nodes, one client on a follower with
// default options, and bodies of 1 KiB. Making and filling the entities is not timed.
//
// "Each" is a message, or the session, transaction or queue that the row counts. Server CPU is the sum of the
// three nodes, and includes what they do when idle. Commits are the leader's log entries,
// each of which waits for a sync. A command's figures include starting it. For JavaScript, Python, Java and
// JMS the clock starts after the first message, but the client's CPU includes its start.
package compare
