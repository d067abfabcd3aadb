// Package compare measures raftbus, and RabbitMQ and NATS JetStream at the same durability.
// It holds only benchmarks, which test/compare/run starts. Each prints a table in Markdown.
//
//   - Peers runs the three systems in turn: each shape of load, CPU, latency and failover. It draws docs/performance.svg.
//   - SlowSync runs them with 1 ms added to every sync, as on a cloud's disk.
//   - CutOff unplugs the leader from a network of namespaces, and reports the pause.
//   - Shapes tries the official SDK, body sizes, and many subscriptions, sessions, queues and connections.
//   - Soak holds full load, and reports the longest pause and any election.
//   - Backlog fills a queue far beyond memory, restarts, adds a node, and drains it.
//   - Idle reports start-up time, and the memory and CPU of a cluster with nothing to do.
package compare
