//go:build !linux

package snapshots

func dropCached(uintptr) {}
