package issuers

import (
	"encoding/json"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"strconv"

	"github.com/go-jose/go-jose/v4"

	"raftbus/fsm"
	"raftbus/fsm/model"
	"raftbus/snapshots/durable"
)

// keyFolder has a file for each issuer with the public keys that were last fetched, so that a node
// can restart while an issuer is down. A node serves without those files, and the empty path keeps none.
type keyFolder struct {
	path string
	log  *slog.Logger
}

// savedKeys has the URL, since after a restore another issuer can get the same id.
type savedKeys struct {
	URL    string          `json:"url"`
	KeySet json.RawMessage `json:"keySet"`
}

func (f keyFolder) file(issuerID uint64) string {
	return filepath.Join(f.path, "issuer-"+strconv.FormatUint(issuerID, 10)+"-keys.json")
}

func (f keyFolder) load(issuer *model.Issuer) (keys []jose.JSONWebKey) {
	if f.path == "" {
		return nil
	}
	var saved savedKeys
	err := durable.ReadRecord(f.file(issuer.ID), &saved)
	if err == nil && saved.URL == issuer.URL {
		keys, err = parseKeys(saved.KeySet)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		f.log.Warn("cannot read an issuer's saved keys, so its tokens must wait for a fetch", "issuer", issuer.Name, "error", err)
	}
	return keys
}

func (f keyFolder) save(issuer *model.Issuer, keys []jose.JSONWebKey) {
	if f.path == "" || reflect.DeepEqual(f.load(issuer), keys) {
		return
	}
	set, err := json.Marshal(jose.JSONWebKeySet{Keys: keys})
	if err == nil {
		err = durable.WriteRecord(f.file(issuer.ID), fsm.Version2, savedKeys{issuer.URL, set})
	}
	if err != nil {
		f.log.Warn("cannot save an issuer's keys, so a restart will need the issuer", "issuer", issuer.Name, "error", err)
		// The earlier file may have a key that has been withdrawn.
		f.remove(issuer.ID)
	}
}

func (f keyFolder) remove(issuerID uint64) {
	if f.path != "" {
		_ = os.Remove(f.file(issuerID)) // Not every issuer has one.
	}
}
