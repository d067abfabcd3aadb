package faults

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"raftbus/transport/api"
)

const (
	// A run with regions begins and ends each fault with home as the primary, since the SDK's client is tied to a node there.
	home, away = "east", "west"
	regionTrip = 80 * time.Millisecond
)

// regionFaults need a secondary, and so a cluster of their own.
var regionFaults = []fault{
	{"F11", "cut-link", 1, cutLink},
	{"F11", "lag-bound", 1, hitLagBound},
	{"F11", "planned-promotion", 1, func(r *run) { r.promote(away) }},
	{"F11", "interrupted-promotion", 1, interruptPromotion},
	{"F11", "forced-promotion", 1, forcePromotion},
	{"F11", "abandoned-takeover", 1, abandonedTakeover},
	{"F11", "rebuilt-region", 1, rebuiltRegion},
}

// regionPlan deals shuffled rounds of the faults of those names, or of all.
func regionPlan(t *testing.T, seed uint64, count int, names ...string) plan {
	return plan{program: program(t), logStore: logStores[seed%2], seed: seed, schedule: dealFrom(regionFaults, seed, count, names...), messages: 1000, regions: true}
}

func TestRegions(t *testing.T) {
	t.Parallel()
	t.Log(expectClean(t, regionPlan(t, *seedFlag, cmp.Or(*faultsFlag, 2), chosen("interrupted-promotion", "forced-promotion")...)))
}

// addSecondary puts the nodes so far in one region, and as many replicas in another.
func (r *run) addSecondary() {
	primary := r.nodes()
	for _, n := range primary {
		n.flags = []string{"--region", home}
		replica := r.addNode("--region", away, "--replica")
		replica.standby = true
		for _, other := range primary {
			r.network.Delay(other.name, replica.name, regionTrip/2)
			r.network.Delay(replica.name, other.name, regionTrip/2)
		}
	}
}

// serving are the nodes that are not replicas.
func (r *run) serving() []*node {
	return slices.DeleteFunc(r.nodes(), func(n *node) bool { return n.standby })
}

func (r *run) region(name string) []*node {
	return slices.DeleteFunc(r.nodes(), func(n *node) bool { return !slices.Contains(n.flags, name) })
}

func (r *run) partRegions() {
	for _, a := range r.region(home) {
		for _, b := range r.region(away) {
			r.cutBothWays(a, b)
		}
	}
}

func (r *run) setMaxLag(limit string) {
	r.await("I11", "the maximum lag to become "+limit, func() error {
		return pick(r, r.serving()...).call(http.MethodPut, "geo/max-lag", api.MaxLag{MaxLag: limit}, nil)
	})
}

// promote plans a promotion or finishes one, and waits until the cluster is whole.
func (r *run) promote(region string) {
	r.await("I12", "the promotion of "+region, func() error {
		for _, n := range r.nodes() {
			n.start()
		}
		return pick(r, r.nodes()...).call(http.MethodPost, "geo/promote", api.Promotion{Region: region}, nil)
	})
	r.notePrimary(region)
	if r.mend(); region != home {
		r.awaitMore("clients to follow the promotion", &r.load.Completed)
		r.promote(home)
	}
}

func (r *run) notePrimary(region string) {
	for _, n := range r.nodes() {
		n.standby = !slices.Contains(n.flags, region)
	}
}

func cutLink(r *run) {
	r.partRegions()
	r.hold(time.Second, 4*time.Second)
	r.awaitService(r.serving()...)
	r.endPartition()
}

func hitLagBound(r *run) {
	r.setMaxLag("1s")
	r.partRegions()
	r.await("I12", "sends to be refused at the maximum lag", func() error {
		err := r.load.Probe(r.serving()[0].address)
		if err == nil || !strings.Contains(err.Error(), "rejected") {
			return fmt.Errorf("a send gave %v", err)
		}
		return nil
	})
	r.endPartition()
	r.awaitService(r.serving()...)
	r.setMaxLag("none")
}

func interruptPromotion(r *run) {
	r.setMaxLag(pick(r, "none", "0"))
	leader, returned := r.leader(), make(chan error, 1)
	go func() { returned <- leader.call(http.MethodPost, "geo/promote", api.Promotion{Region: away}, nil) }()
	r.hold(3*regionTrip, 20*regionTrip)
	pick(r,
		func() { r.kill(leader) },
		func() { r.powerCut(r.nodes()...) },
		func() { r.kill(r.region(away)...) },
		r.partRegions,
	)()
	r.hold(300*time.Millisecond, time.Second)
	r.endPartition()
	r.promote(pick(r, home, away))
	// The first request may still be asking for its own region.
	r.log.Info("the interrupted request returned", "error", <-returned)
	r.promote(home)
	r.setMaxLag("none")
}

// forcePromotion runs at a maximum lag of 0, where it may lose nothing at all. Clients reach both regions throughout.
func forcePromotion(r *run) {
	r.setMaxLag("0")
	r.awaitService(r.serving()...)
	// One replica falls behind first, and may be the one that is asked.
	behind := pick(r, r.region(away)...)
	for _, n := range r.region(home) {
		r.cutBothWays(n, behind)
	}
	r.hold(200*time.Millisecond, 600*time.Millisecond)
	if r.partRegions(); pick(r, true, false) {
		r.powerCut(r.region(home)...)
	}
	r.force(away)
	r.awaitService(r.serving()...)
	if pick(r, true, false) {
		// The old primary returns before the link does.
		for _, n := range r.region(home) {
			n.start()
		}
		r.hold(time.Second, 3*time.Second)
	}
	r.endPartition()
	r.await("I12", "the old primary to set its data aside", func() error {
		for _, n := range r.region(home) {
			if n.start(); len(files(filepath.Join(n.data(), "set-aside"))) == 0 {
				return errors.New(n.name + " has not")
			}
		}
		return nil
	})
	r.mendWithoutCounting()
	r.promote(home)
}
