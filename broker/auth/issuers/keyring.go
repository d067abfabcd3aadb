package issuers

import (
	"context"
	"log/slog"
	"slices"
	"sync"

	"github.com/go-jose/go-jose/v4"

	"raftbus/fsm/model"
)

// Keyring has the keys of all issuers, as one node knows them. It is safe for concurrent use.
type Keyring struct {
	log    *slog.Logger
	folder keyFolder
	fetch  func(*model.Issuer) ([]jose.JSONWebKey, error)

	mu   sync.Mutex
	sets map[uint64]*keySet
}

// NewKeyring saves the keys that it fetches in a folder, unless that is "", and begins with those that it finds there.
func NewKeyring(folder string, log *slog.Logger) *Keyring {
	return &Keyring{log: log, folder: keyFolder{folder, log}, fetch: fetchKeys, sets: map[uint64]*keySet{}}
}

func (k *Keyring) setOf(issuer *model.Issuer) *keySet {
	k.mu.Lock()
	defer k.mu.Unlock()
	set := k.sets[issuer.ID]
	if set == nil || !set.isFor(issuer) {
		set = newKeySet(issuer, k)
		k.sets[issuer.ID] = set
	}
	return set
}

// Refresh starts the fetches that are due, and forgets the keys of all other issuers. Call it every second or so:
// a node that has the keys before its first client comes can take over from another while the issuer is down.
func (k *Keyring) Refresh(issuers []model.Issuer) {
	for i := range issuers {
		if issuers[i].URL != "" {
			k.setOf(&issuers[i]).fetchIfDue()
		}
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	for id := range k.sets {
		if !slices.ContainsFunc(issuers, func(issuer model.Issuer) bool { return issuer.ID == id }) {
			delete(k.sets, id)
			k.folder.remove(id)
		}
	}
}

// Status counts an issuer's keys, and says why the last fetch failed. It waits for one that is due, as long as ctx allows.
func (k *Keyring) Status(ctx context.Context, issuer *model.Issuer) (keys int, problem error) {
	if issuer.URL == "" {
		return 0, nil
	}
	set := k.setOf(issuer)
	set.await(ctx, set.fetchIfDue())
	known, problem := set.known()
	if known == nil && problem == nil {
		problem = errNoAnswer
	}
	return len(known), problem
}
