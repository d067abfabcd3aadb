//go:build !linux

package memory

// dataRlimit is none, since other systems do not apply it to the mappings that Go's heap is made of.
func dataRlimit() uint64 { return noRlimit }

func processBytes() (data, resident int64) { return 0, 0 }
