package api

import (
	"net/http"

	"raftbus/broker"
	"raftbus/fsm/model"
)

// Identity says what a request's token may do on its path, and where it has arrived.
type Identity struct {
	Rights []string `json:"rights"`
	Node   string   `json:"node"`
	Tier   string   `json:"tier"`
	// Defaults are the settings of a new entity, by kind.
	Defaults map[string]Settings `json:"defaults"`
	// Settings describe those of each kind.
	Settings map[string][]SettingInfo `json:"settings"`
}

func (s *server) whoAmI(caller *broker.Client, r *http.Request) (any, error) {
	tier := s.Broker.Tier()
	identity := Identity{
		Rights: listed(caller.Credentials.LocalRights(pathOf(r)).Names()), Node: s.Cluster.Name(), Tier: tier.String(),
		Defaults: map[string]Settings{}, Settings: map[string][]SettingInfo{},
	}
	for _, kind := range kinds {
		identity.Defaults[KindName(kind)] = settingsOf(kind, new(model.DefaultSettings(tier)))
		identity.Settings[KindName(kind)] = describeSettings(kind)
	}
	return identity, nil
}
