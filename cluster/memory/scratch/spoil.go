//go:build !race && !faults

package scratch

func spoil([]byte) {}
