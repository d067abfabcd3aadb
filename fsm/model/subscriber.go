package model

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"
)

// MaxSubscriberText limits a client id, and a subscriber's name for its subscription, in bytes.
const MaxSubscriberText = 512

// SubscriptionKey is how subscribers know a subscription that they made themselves. As in JMS, the topic
// is no part of it, and case matters. It is zero for a subscription that only one subscriber ever knows.
type SubscriptionKey struct {
	Name string
	// ClientID is empty for a subscription that all clients can share.
	ClientID string
	Durable  bool
}

// Subscriber is what a receiver on a topic asks of its subscription.
type Subscriber struct {
	Key SubscriptionKey
	// Shared allows several subscribers at a time.
	Shared bool
	// Selector is in JMS's dialect. With none the subscription takes every message.
	Selector string
}

// Check refuses a key that cannot be stored.
func (k SubscriptionKey) Check() *Error {
	switch {
	case k.Name == "" && k != SubscriptionKey{}:
		return Errorf(InvalidArgument, "A shared or durable subscription needs a name.")
	case len(k.Name) > MaxSubscriberText || len(k.ClientID) > MaxSubscriberText:
		return Errorf(InvalidArgument, "A subscription's name and a client id can have at most %d bytes each.", MaxSubscriberText)
	default:
		return nil
	}
}

var notInNames = regexp.MustCompile(`[^0-9A-Za-z._~-]+`)

// EntityNames are the names that a durable subscription may have on its topic, the better one first:
// NAME or NAME~CLIENTID if that is a valid name, and then as much of that as fits before a hash of the key.
func (k SubscriptionKey) EntityNames() []string {
	const hashBytes = 8
	readable := k.Name
	if k.ClientID != "" {
		readable += "~" + k.ClientID
	}
	start := notInNames.ReplaceAllString(readable[:min(len(readable), maxShortName-2*hashBytes-1)], "-")
	hash := sha256.Sum256(fmt.Appendf(nil, "%d:%s", len(k.Name), readable))
	hashed := strings.TrimLeft(fmt.Sprintf("%s~%x", start, hash[:hashBytes]), "._-~")
	if (Path{Subscription: readable}).Check(Subscription) != nil {
		return []string{hashed}
	}
	return []string{readable, hashed}
}
