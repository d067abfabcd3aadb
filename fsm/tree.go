package fsm

import "github.com/tidwall/btree"

// tree is an ordered, copy-on-write set. It is an interface because the compiler would
// otherwise build all of btree's methods again in every package that names a Machine.
type tree[T any] interface {
	Len() int
	Get(key T) (T, bool)
	GetAt(index int) (T, bool)
	Less(a, b T) bool
	Min() (T, bool)
	Set(item T) (T, bool)
	Load(item T) (T, bool)
	Delete(key T) (T, bool)
	Scan(visit func(T) bool)
	Ascend(from T, visit func(T) bool)
	Descend(from T, visit func(T) bool)
}

func newTree[T any](less func(a, b T) bool) tree[T] {
	return btree.NewBTreeGOptions(less, btree.Options{NoLocks: true})
}

func copyTree[T any](t tree[T]) tree[T] { return t.(*btree.BTreeG[T]).Copy() }
