package api

import (
	"net/http"

	"raftbus/broker"
	"raftbus/fsm/model"
)

// Quota is what either a Key, or a Principal of an Issuer, may use of each node. A zero is no limit.
type Quota struct {
	// Key is the name of a rule, or "entity/rule".
	Key               string `json:"key,omitempty"`
	Issuer            string `json:"issuer,omitempty"`
	Principal         string `json:"principal,omitempty"`
	Connections       int64  `json:"connections"`
	MessagesPerSecond int64  `json:"messagesPerSecond"`
	BytesPerSecond    int64  `json:"bytesPerSecond"`
}

// QuotaList is all quotas, those of keys first.
type QuotaList struct {
	Quotas []Quota `json:"quotas"`
}

func listQuotas(caller *broker.Client, r *http.Request) (any, error) {
	access, err := caller.Admin().Access(r.Context())
	return QuotaList{Quotas: mapped(access.Quotas, func(stored *model.Quota) Quota {
		quota := Quota{
			Issuer: stored.Issuer, Principal: stored.ID,
			Connections: stored.Connections, MessagesPerSecond: stored.MessagesPerSecond, BytesPerSecond: stored.BytesPerSecond,
		}
		if stored.Issuer == "" {
			quota.Key, quota.Principal = stored.ID, ""
		}
		return quota
	})}, err
}

func setQuota(caller *broker.Client, r *http.Request, given *Quota) (any, error) {
	if forKey := given.Key != ""; forKey == (given.Issuer != "") || forKey == (given.Principal != "") {
		return nil, invalid("A quota is for either a key, or a principal of an issuer.")
	}
	return given, caller.Admin().SetQuota(r.Context(), model.Quota{
		Principal:   model.Principal{Issuer: given.Issuer, ID: given.Key + given.Principal},
		Connections: given.Connections, MessagesPerSecond: given.MessagesPerSecond, BytesPerSecond: given.BytesPerSecond,
	})
}
