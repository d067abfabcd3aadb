package model

// Undelivered counts the messages of an accepted send that reached no queue or subscription.
type Undelivered struct {
	// Duplicates were dropped by duplicate detection.
	Duplicates int `json:"duplicates"`
	// Unmatched and DeadLettered matched no subscription. The topic dropped the first, and keeps the second as dead letters.
	Unmatched    int `json:"unmatched"`
	DeadLettered int `json:"deadLettered"`
}

// Add counts others in.
func (u *Undelivered) Add(others Undelivered) {
	u.Duplicates += others.Duplicates
	u.Unmatched += others.Unmatched
	u.DeadLettered += others.DeadLettered
}
