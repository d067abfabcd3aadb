//go:build namespaces

// Package namespaces tests clusters of real processes that have several namespaces.
package namespaces

import (
	"testing"

	"raftbus/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
