//go:build !unix

package main

// keepOwner has nothing to do on Windows, where new files inherit the folder's permissions.
func keepOwner(string) (handOver func() error) { return func() error { return nil } }
