// Package messaging tests what Service Bus does with messages, through the official Go SDK,
// on three-node clusters of real processes.
//
// Each test starts one cluster. Its cases run side by side, each on entities of its own and with
// its clients spread over the nodes. A last case then kills the leader under the feature's state.
// Clients never retry, so an error that an SDK would hide fails the test.
package messaging
