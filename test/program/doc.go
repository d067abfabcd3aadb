// Package program tests the raftbus program as an operator meets it: its commands, `dev`,
// `bench`, and everything between a socket and a protocol handler.
package program
