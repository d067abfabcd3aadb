//go:build race || faults

package scratch

// spoil overwrites a buffer that has been given away. Code that still uses it then fails
// the race detector or the fault harness at once, and not only when the buffer happens to be lent again.
func spoil(buffer []byte) { clear(buffer[:cap(buffer)]) }
