package fsm

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"encoding/binary"

	"raftbus/fsm/codec"
	"raftbus/fsm/model"
)

func newLockToken(lock uint64, sequence int64) (token model.LockToken) {
	binary.LittleEndian.PutUint64(token[:], lock)
	binary.BigEndian.PutUint64(token[8:], uint64(sequence))
	return token
}

func codeLockToken(c *codec.Coder, t *model.LockToken) { codec.Fixed(c, t[:]) }

// lockCipher is made from the namespace's root keys as of one revision. Only those who may manage everything know them.
type lockCipher struct {
	revision uint64
	block    cipher.Block
	scratch  [aes.BlockSize]byte
}

// nextLock numbers a new lock. A token is all that it takes to settle a message, so from version 2 the
// counter is encrypted, and a client cannot work out another's tokens from its own. Every replica has
// the key, and so gives the same number.
func (m *Machine) nextLock() uint64 {
	m.lastLock++
	if m.version < Version2 {
		return m.lastLock
	}
	c := &m.lockCipher
	if c.block == nil || c.revision != m.namespace.Revision {
		secret := binary.BigEndian.AppendUint64([]byte("lock tokens"), m.seed)
		if at := model.FindAccessRule(m.namespace.AccessRules, model.RootRuleName); at >= 0 {
			root := m.namespace.AccessRules[at]
			secret = append(secret, root.PrimaryKey+root.SecondaryKey...)
		}
		key := sha256.Sum256(secret)
		c.block, _ = aes.NewCipher(key[:16]) // It fails only for a key of another length.
		c.revision = m.namespace.Revision
	}
	c.scratch = [aes.BlockSize]byte{}
	binary.BigEndian.PutUint64(c.scratch[:], m.lastLock)
	c.block.Encrypt(c.scratch[:], c.scratch[:])
	return binary.BigEndian.Uint64(c.scratch[:])
}
