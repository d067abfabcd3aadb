// Package contact is the file in a data folder that tells commands on the same machine how to reach the node.
//
// It is no part of the node's data. The node writes it at each start and removes it when it stops.
package contact

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

const fileName = "contact"

// Details are what a client needs besides a key.
type Details struct {
	// Address is the host:port to dial, and Host the name that the node's other clients use.
	Address string `json:"address"`
	Host    string `json:"host"`
	// ServerName is a name for which the node shows a certificate from CA.
	ServerName string `json:"serverName"`
	// CA is the cluster's, in PEM form. It is empty until the node has joined a cluster.
	CA string `json:"ca,omitempty"`
}

// Write replaces the file in one step. It does not sync, since the file means nothing after a crash.
func Write(dataDir string, details Details) error {
	content, err := json.Marshal(details)
	if err != nil {
		return err
	}
	path := filepath.Join(dataDir, fileName)
	if err := os.WriteFile(path+".new", content, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// Read returns what the node on a data folder has written.
func Read(dataDir string) (details Details, err error) {
	content, err := os.ReadFile(filepath.Join(dataDir, fileName))
	if errors.Is(err, fs.ErrNotExist) {
		return details, fmt.Errorf("no node is running on the data folder %s", dataDir)
	}
	if err == nil {
		err = json.Unmarshal(content, &details)
	}
	if err != nil {
		return details, fmt.Errorf("cannot find the node that runs on %s: %w", dataDir, err)
	}
	return details, nil
}

// Remove deletes the file. One that stays behind only makes commands find a closed port.
func Remove(dataDir string) { _ = os.Remove(filepath.Join(dataDir, fileName)) }
