package dev

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	mathrand "math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strconv"
)

// The nodes' ports lie below the range that systems give to outgoing connections, so that
// nothing takes one by chance while its node restarts.
const (
	firstPort = 26000
	portCount = 6000
)

const layoutName = "dev.json"

// Owns reports whether a folder holds a whole development cluster, and not the data of one node.
func Owns(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, layoutName))
	return err == nil
}

// layout is what a data folder remembers, so that its nodes find each other again.
type layout struct {
	Secret string      `json:"secret"`
	Geo    bool        `json:"geo"`
	Nodes  []nodePorts `json:"nodes"`
}

type nodePorts struct {
	Client  int `json:"client"`
	Cluster int `json:"cluster"`
}

// loadLayout reads or makes the layout of dir. A port that has been taken since is replaced.
func loadLayout(dir string, perRegion int, geo bool) (layout, error) {
	regionCount := 1
	if geo {
		regionCount = len(regions)
	}
	path := filepath.Join(dir, layoutName)
	var l layout
	switch text, err := os.ReadFile(path); {
	case errors.Is(err, fs.ErrNotExist):
		l = layout{Secret: rand.Text() + rand.Text(), Geo: geo, Nodes: make([]nodePorts, perRegion*regionCount)}
	case err != nil:
		return l, err
	default:
		if err := json.Unmarshal(text, &l); err != nil {
			return l, fmt.Errorf("%s is damaged (delete the folder to start afresh): %w", path, err)
		}
	}
	if l.Geo != geo {
		return l, fmt.Errorf("%s was made with --geo=%t: give that, or another --data", dir, l.Geo)
	}
	if len(l.Nodes) != perRegion*regionCount {
		return l, fmt.Errorf("%s holds a cluster of %d: give --nodes %d, or another --data", dir, len(l.Nodes), len(l.Nodes)/regionCount)
	}
	taken := map[int]bool{0: true}
	for i := range l.Nodes {
		for _, port := range []*int{&l.Nodes[i].Client, &l.Nodes[i].Cluster} {
			for tries := 0; taken[*port] || !isFree(*port); tries++ {
				if tries == portCount {
					return l, errors.New("found no free loopback port for a node")
				}
				*port = firstPort + mathrand.IntN(portCount)
			}
			taken[*port] = true
		}
	}
	text, err := json.Marshal(l)
	if err != nil {
		return l, err
	}
	if err := os.WriteFile(path+".new", text, 0o600); err != nil {
		return l, err
	}
	return l, os.Rename(path+".new", path)
}

func isFree(port int) bool {
	tcp, err := net.Listen("tcp", loopback(port))
	if err != nil {
		return false
	}
	defer tcp.Close()
	udp, err := net.ListenPacket("udp", loopback(port))
	return err == nil && udp.Close() == nil
}

func loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }
