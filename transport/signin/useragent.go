package signin

import "strings"

// OwnApplicationID is what raftbus's commands have the Go SDK put first in its user agent.
const OwnApplicationID = "raftbus"

// IsOwnCommand recognises such a user agent. Those commands read what the Go SDK cannot, so they are told every value as it is stored.
func IsOwnCommand(userAgent string) bool {
	return strings.HasPrefix(userAgent, OwnApplicationID+" azsdk-go-")
}
