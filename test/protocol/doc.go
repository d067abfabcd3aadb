// Package protocol tests the AMQP that the built program speaks, below the level of any SDK:
// with go-amqp, and frame by frame for what go-amqp cannot say.
package protocol
