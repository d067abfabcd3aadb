package model

import (
	"cmp"
	"strings"
)

// TemporaryPrefix begins the name of an entity that lasts only while clients use it. No other name can begin with a "$".
const TemporaryPrefix = "$temp-"

// MaxTemporaryEntities limits a namespace's temporary queues and topics. They do not count among its other ones.
const MaxTemporaryEntities = 10_000

// IsTemporary reports whether the path, as an entity spells it, is in a temporary queue, topic or subscription.
func (p Path) IsTemporary() bool {
	return strings.HasPrefix(cmp.Or(p.Subscription, p.Name), TemporaryPrefix)
}
