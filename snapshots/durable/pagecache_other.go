//go:build !linux

package durable

func DropCached(uintptr) {}
