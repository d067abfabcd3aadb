// Package control carries typed calls between nodes.
//
// A call is one JSON request and one reply, on a connection of its own. It needs no quorum. The
// package that owns a call declares it as a Call, gives it a handler in the node's Registry, and
// asks other nodes through a Client. The Call says who may make it, and the Registry checks that.
//
// Names of calls, JSON fields and the texts of an Error are the protocol between releases, and never change.
package control
