// Package repair finds damage in a node's own data, and replaces that data from the node's peers when that is safe.
//
// On a running node, a Monitor checks the files, and compares progress and state hashes with the
// peers. It fails the node with a *durable.DamageError, and changes nothing. Its MayElect must be
// asked before the node stands or votes. Once the node is closed, a Repairer decides what follows.
//
// DESIGN.md has the invariants.
package repair
