// Package cluster tests forming, failover and recovery, with real processes and the official Go SDK.
package cluster
