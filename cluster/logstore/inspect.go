package logstore

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"os"
	"slices"
	"time"

	"go.etcd.io/bbolt"
)

// inspectBolt checks the tree of a bbolt file, read-only. Rebuilding the free list walks it too,
// but reports a fault by a panic on a goroutine of its own, which nothing can recover.
func inspectBolt(path string, buckets ...string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if info.Size() == 0 {
		return errors.New("it is empty")
	}
	db, err := bbolt.Open(path, 0, &bbolt.Options{ReadOnly: true, Timeout: time.Second})
	if err != nil {
		return err
	}
	defer func() { _ = db.Close() }()
	return db.View(func(tx *bbolt.Tx) error {
		if info.Size() < tx.Size() {
			return fmt.Errorf("it has %d bytes of its %d", info.Size(), tx.Size())
		}
		size := uint64(db.Info().PageSize)
		if err := errors.Join(inspectMeta(file, 0), inspectMeta(file, int64(size))); err != nil {
			return err
		}
		pages := pageWalk{file: file, size: size, used: make([]bool, uint64(tx.Size())/size)}
		if err := pages.visit(uint64(tx.Cursor().Bucket().Root()), nil); err != nil {
			return err
		}
		var names []string
		err := tx.ForEach(func(name []byte, bucket *bbolt.Bucket) error {
			names = append(names, string(name))
			// A small bucket has no pages of its own.
			if root := uint64(bucket.Root()); root != 0 {
				if err := pages.visit(root, nil); err != nil {
					return err
				}
			}
			return inspectKeys(bucket)
		})
		// raft-boltdb would make a missing bucket anew, and the log would then seem empty.
		if err == nil && !slices.Equal(names, buckets) {
			return fmt.Errorf("it has the buckets %q", names)
		}
		return err
	})
}

// inspectVotes is inspectBolt for a file whose first bucket holds the term and the vote. It also checks each
// of those against its checksum, since one whose key has changed would look as if it had never been stored.
func inspectVotes(path string, buckets ...string) error {
	if err := inspectBolt(path, buckets...); err != nil {
		return err
	}
	db, err := bbolt.Open(path, 0, &bbolt.Options{ReadOnly: true, Timeout: time.Second})
	if err != nil {
		return err
	}
	defer func() { _ = db.Close() }()
	return db.View(func(tx *bbolt.Tx) error {
		return tx.Bucket([]byte(buckets[0])).ForEach(func(key, sealed []byte) error {
			_, err := unseal(key, sealed)
			return err
		})
	})
}

// inspectMeta checks one of the two pages that name the root of the tree. bbolt takes a bad one for a
// torn write and uses the other, which undoes the last transaction. No torn write is just one bit off.
func inspectMeta(file *os.File, offset int64) error {
	const checksumAt = 56
	meta := make([]byte, checksumAt+8)
	if _, err := file.ReadAt(meta, offset+pageHeaderBytes); err != nil {
		return err
	}
	_, flipped := findFlip(meta, func() bool {
		sum := fnv.New64a()
		_, _ = sum.Write(meta[:checksumAt])
		return sum.Sum64() == binary.NativeEndian.Uint64(meta[checksumAt:])
	})
	if flipped {
		return fmt.Errorf("the page at byte %d has a flipped bit", offset)
	}
	return nil
}

// findFlip tries each bit of data the other way, and names the byte whose change satisfies sound. It leaves data as it was.
func findFlip(data []byte, sound func() bool) (at int, found bool) {
	for bit := range 8 * len(data) {
		data[bit/8] ^= 1 << (bit % 8)
		found = sound()
		data[bit/8] ^= 1 << (bit % 8)
		if found {
			return bit / 8, true
		}
	}
	return 0, false
}

func inspectKeys(bucket *bbolt.Bucket) error {
	var previous []byte
	return bucket.ForEach(func(key, _ []byte) error {
		if bytes.Compare(previous, key) >= 0 || bucket.Get(key) == nil {
			return errors.New("its keys are out of order")
		}
		previous = key
		return nil
	})
}

// pageWalk checks that the pages of a tree lie within the file, and that no two overlap.
type pageWalk struct {
	file *os.File
	size uint64
	used []bool
}

// A page is a header (id, kind, count, overflow pages) and then count elements of the same size:
// key offset, key size and child in a branch; flags, key offset, key size and value size in a leaf.
const (
	pageHeaderBytes = 16
	branchPage      = 1
	leafPage        = 2
	maxKeyBytes     = 64
)

// visit checks a page and those below it. Its first key must not sort before floor, the key that its parent has for it.
func (w *pageWalk) visit(id uint64, floor []byte) error {
	invalid := fmt.Errorf("page %d is invalid", id)
	if id >= uint64(len(w.used)) {
		return invalid
	}
	page := make([]byte, w.size)
	if _, err := w.file.ReadAt(page, int64(id*w.size)); err != nil {
		return err
	}
	word := func(at uint64) uint64 { return uint64(binary.NativeEndian.Uint32(page[at:])) }
	kind, count, overflow := binary.NativeEndian.Uint16(page[8:]), uint64(binary.NativeEndian.Uint16(page[10:])), word(12)
	if binary.NativeEndian.Uint64(page) != id || (kind != branchPage && kind != leafPage) || (count+1)*pageHeaderBytes > w.size {
		return invalid
	}
	for covered := id; covered <= id+overflow; covered++ {
		if covered >= uint64(len(w.used)) || w.used[covered] {
			return invalid
		}
		w.used[covered] = true
	}
	for at := uint64(pageHeaderBytes); at <= count*pageHeaderBytes; at += pageHeaderBytes {
		keyAt, keySize, valueSize := at+word(at), word(at+4), uint64(0)
		if kind == leafPage {
			keyAt, keySize, valueSize = at+word(at+4), word(at+8), word(at+12)
		}
		if keySize > maxKeyBytes || keyAt+keySize+valueSize > (overflow+1)*w.size {
			return invalid
		}
		if kind == leafPage && word(at) != 0 && !w.validBucket(id*w.size+keyAt+keySize, valueSize) {
			return invalid
		}
		if kind == leafPage && at > pageHeaderBytes {
			continue
		}
		key := make([]byte, keySize)
		if _, err := w.file.ReadAt(key, int64(id*w.size+keyAt)); err != nil {
			return err
		}
		if bytes.Compare(key, floor) < 0 {
			return invalid
		}
		if kind == branchPage {
			if err := w.visit(binary.NativeEndian.Uint64(page[at+8:]), key); err != nil {
				return err
			}
		}
	}
	return nil
}

// validBucket checks the value of a bucket: its root page and a counter. A small bucket has no root, and its one page follows.
// Unless that is a leaf, a cursor would descend into it without end. Unless its elements lie within it, bbolt would read other memory.
func (w *pageWalk) validBucket(offset, size uint64) bool {
	const headerBytes = 16
	value := make([]byte, min(size, w.size))
	if _, err := w.file.ReadAt(value, int64(offset)); err != nil || size < headerBytes {
		return false
	}
	if binary.NativeEndian.Uint64(value) != 0 {
		return true
	}
	page := value[headerBytes:]
	if len(page) < pageHeaderBytes || binary.NativeEndian.Uint16(page[8:]) != leafPage {
		return false
	}
	word := func(at int) int64 { return int64(binary.NativeEndian.Uint32(page[at:])) }
	for element := range int(binary.NativeEndian.Uint16(page[10:])) {
		at := (element + 1) * pageHeaderBytes
		if at+pageHeaderBytes > len(page) || int64(at)+word(at+4)+word(at+8)+word(at+12) > int64(len(page)) {
			return false
		}
	}
	return true
}
