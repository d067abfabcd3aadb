//go:build !cgo

package memory

// outsideGo is nothing that grows, since Go then allocates all stacks and all of Pebble's memory.
func outsideGo() int64 { return 0 }
