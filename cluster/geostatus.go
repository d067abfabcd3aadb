package cluster

import (
	"context"
	"slices"
	"time"

	"raftbus/fsm"
	"raftbus/fsm/message"
)

// Roles of a region in GeoStatus.
const (
	RolePrimary   = "primary"
	RoleSecondary = "secondary"
)

// GeoStatus is the regions as one node sees them.
type GeoStatus struct {
	// Node, Region, Generation and Fenced describe the node that answered.
	Node       string `json:"node"`
	Region     string `json:"region"`
	Generation uint64 `json:"generation"`
	// Fenced says why, if it is.
	Fenced string `json:"fenced,omitempty"`
	// Leader and Primary are the leader's name and region, or empty if no leader answered.
	Leader  string `json:"leader"`
	Primary string `json:"primary"`
	// MaxLag is "none" or a duration.
	MaxLag string `json:"maxLag"`
	// Promoting names the region whose promotion is under way.
	Promoting string `json:"promoting,omitempty"`
	// NewestEntry is the time of the newest entry that a node of the answering node's region has applied.
	NewestEntry time.Time `json:"newestEntry,omitzero"`
	// Regions are sorted by name.
	Regions []RegionStatus `json:"regions"`
}

// RegionStatus counts the nodes of one region.
type RegionStatus struct {
	Name      string `json:"name"`
	Role      string `json:"role"`
	Nodes     int    `json:"nodes"`
	Reachable int    `json:"reachable"`
	Healthy   int    `json:"healthy"`
	Fenced    int    `json:"fenced"`
	// Lag is nil for a primary, and if no node that answered has heard it since it started.
	Lag *Lag `json:"lag,omitempty"`
}

// Lag is what the primary has applied and a majority of a secondary region has not stored.
type Lag struct {
	Entries uint64 `json:"entries"`
	// Seconds is the age of the oldest such entry.
	Seconds float64 `json:"seconds"`
	// MeasuredSecondsAgo grows while the primary is out of reach.
	MeasuredSecondsAgo float64 `json:"measuredSecondsAgo"`
}

// regionReport is a node's account of itself for regions.
type regionReport struct {
	fence
	Member     member `json:"member"`
	Generation uint64 `json:"generation"`
	// Highest is the highest generation that the node has heard of in any way.
	Highest   uint64               `json:"highest"`
	End       logEnd               `json:"end"`
	Applied   uint64               `json:"applied"`
	Newest    message.Time         `json:"newest"`
	Leads     bool                 `json:"leads"`
	Healthy   bool                 `json:"healthy"`
	MaxLag    time.Duration        `json:"maxLag"`
	Promoting string               `json:"promoting"`
	Lags      map[string]regionLag `json:"lags"`
	LagsAge   time.Duration        `json:"lagsAge"`
}

func (c *Cluster) report(context.Context, nothing) (report regionReport, err error) {
	own, leader := c.folder.identity(), c.leader().id
	report = regionReport{
		fence: own.fence, Member: c.self(), Generation: own.Generation, Applied: c.applied.Load(),
		Highest: max(own.Generation, own.Pledge, own.Superseded, c.machineGeneration()),
		Leads:   leader == own.Node && !own.Fenced, Healthy: leader != "" && c.Ready() == nil,
		MaxLag: c.maxLag(), Promoting: c.promoting(),
	}
	c.View(func(machine *fsm.Machine) { report.Newest = machine.Now() })
	if lags, heard := c.lags(); lags != nil {
		report.Lags, report.LagsAge = lags, time.Since(heard)
	}
	report.End, err = c.logEnd()
	return report, err
}

func (c *Cluster) reportOf(ctx context.Context, node member) (regionReport, error) {
	return callMember(ctx, c, node.ID, callReport, c.report, nothing{})
}

// GeoStatus asks every member, and waits a short time for those that do not answer. It needs no quorum.
func (c *Cluster) GeoStatus(ctx context.Context) GeoStatus {
	members := c.members()
	reports := answered(askAll(ctx, 2*c.silenceLimit(), members, c.reportOf))
	status := GeoStatus{Node: c.Name(), Region: c.config.Region, Generation: c.Generation(), MaxLag: "none", Regions: []RegionStatus{}}
	if err := c.fenced(); err != nil {
		status.Fenced = err.Error()
	}
	furthest, freshest := regionReport{MaxLag: NoMaxLag}, regionReport{}
	for _, report := range reports {
		if report.Generation != status.Generation {
			continue
		}
		if report.Leads {
			status.Leader, status.Primary = report.Member.Name, report.Member.Region
		}
		if newest := report.Newest.Std(); report.Newest != 0 && report.Member.Region == status.Region && newest.After(status.NewestEntry) {
			status.NewestEntry = newest
		}
		if report.Applied > furthest.Applied {
			furthest = report
		}
		if report.Lags != nil && (freshest.Lags == nil || report.Leads || !freshest.Leads && report.LagsAge < freshest.LagsAge) {
			freshest = report
		}
	}
	if status.Promoting = furthest.Promoting; furthest.MaxLag != NoMaxLag {
		status.MaxLag = furthest.MaxLag.String()
	}
	var names []string
	for _, m := range members {
		names = append(names, m.Region)
	}
	for _, name := range distinct(names) {
		region := countRegion(name, members, reports)
		if lag, known := freshest.Lags[name]; known && region.Role == RoleSecondary {
			region.Lag = &Lag{Entries: lag.Entries, Seconds: lag.Age.Seconds(), MeasuredSecondsAgo: freshest.LagsAge.Round(time.Millisecond).Seconds()}
		}
		status.Regions = append(status.Regions, region)
	}
	return status
}

func countRegion(name string, members []member, reports []regionReport) RegionStatus {
	local := inRegion(members, name)
	region := RegionStatus{Name: name, Role: RoleSecondary, Nodes: len(local)}
	if slices.ContainsFunc(local, func(m member) bool { return m.Voter }) {
		region.Role = RolePrimary
	}
	for _, report := range reports {
		if _, belongs := findMember(local, report.Member.ID); !belongs {
			continue
		}
		region.Reachable++
		if report.Healthy {
			region.Healthy++
		}
		if report.Fenced {
			region.Fenced++
		}
	}
	return region
}
