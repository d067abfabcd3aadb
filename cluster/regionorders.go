package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"raftbus/cluster/directory"
	"raftbus/cluster/geo"
)

// ordersAtOnce bounds the namespaces that change their members together, each of which syncs several times.
const ordersAtOnce = 16

const callRegionOrder NodeCall[addressedOrder, geo.FenceResult] = "region-order"

// RegionAction is what a RegionOrder asks for.
type RegionAction string

// The actions on regions. A forced promotion and the two about fences are carried out by a node of the order's region.
const (
	SetMaxLag RegionAction = "set-max-lag"
	Promote   RegionAction = "promote"
	Force     RegionAction = "force"
	Fence     RegionAction = "fence"
	LiftFence RegionAction = "lift-fence"
)

// RegionOrder is an operator's command about regions. Each namespace carries it out by itself, and repeating it does no harm.
type RegionOrder struct {
	Action RegionAction  `json:"action"`
	Region string        `json:"region,omitempty"`
	MaxLag time.Duration `json:"maxLag,omitempty"`
}

type addressedOrder struct {
	RegionOrder
	Namespace string `json:"namespace"`
	// AmongOthers means that the order was given to several namespaces.
	AmongOthers bool `json:"amongOthers,omitempty"`
}

// Obey carries an order out for this namespace alone. Only those about fences have a result.
func (n *Namespace) Obey(ctx context.Context, order RegionOrder) (none geo.FenceResult, err error) {
	switch order.Action {
	case SetMaxLag:
		return none, n.regions.MaxLag.Set(ctx, order.MaxLag)
	case Promote:
		return none, n.regions.Promotion.Promote(ctx, order.Region)
	case Force:
		return none, n.regions.Takeover.Force(ctx, order.Region)
	case Fence:
		return n.regions.Orders.FencePrimary(ctx)
	case LiftFence:
		return n.regions.Orders.UnfenceAll(ctx)
	}
	return none, fmt.Errorf("this release has no action %q", order.Action)
}

func (n *Node) obey(ctx context.Context, order addressedOrder) (geo.FenceResult, error) {
	namespace, err := n.running(order.Namespace)
	if err != nil {
		return geo.FenceResult{}, err
	}
	// In a half-promoted cluster, the namespaces that have left the region need no fence there.
	if order.Action == Fence && order.AmongOthers && namespace.reporter.self.get().Replica {
		return geo.FenceResult{}, nil
	}
	return namespace.Obey(ctx, order.RegionOrder)
}

func (n *Node) running(name string) (*Namespace, error) {
	if namespace := n.Namespace(name); namespace != nil {
		return namespace, nil
	}
	return nil, fmt.Errorf("%s has no running copy", n.Name())
}

// OrderOutcome is what became of a RegionOrder in one namespace.
type OrderOutcome struct {
	Namespace string
	Fence     geo.FenceResult
	Err       error
}

// OrderRegions has each of the namespaces carry the order out, on a node that has a copy. It needs no quorum of default.
func (n *Node) OrderRegions(ctx context.Context, order RegionOrder, namespaces []directory.Record) []OrderOutcome {
	reports := n.Reports(ctx)
	// An operator who hangs up must not leave some namespaces in each region.
	ctx = context.WithoutCancel(ctx)
	var within *string
	if order.Action == Force || order.Action == Fence || order.Action == LiftFence {
		within = &order.Region
	}
	outcomes := make([]OrderOutcome, len(namespaces))
	var orders errgroup.Group
	orders.SetLimit(ordersAtOnce)
	for i, record := range namespaces {
		orders.Go(func() error {
			outcome := &outcomes[i]
			outcome.Namespace = record.Name
			node, err := n.nodeWithCopy(record, reports, within)
			if outcome.Err = err; err == nil {
				outcome.Fence, outcome.Err = callRegionOrder.Ask(ctx, n, node, addressedOrder{order, record.Name, len(namespaces) > 1})
			}
			return nil
		})
	}
	_ = orders.Wait() // Each outcome has its own error.
	return outcomes
}

// nodeWithCopy chooses a member that has answered, in the given region unless that is nil. It prefers
// one that is healthy, since that knows the latest membership.
func (n *Node) nodeWithCopy(record directory.Record, reports []NodeAnswer[Report], region *string) (string, error) {
	chosen := ""
	for _, answer := range reports {
		report := answer.Value.Copies[record.ID]
		self, isMember := report.Members.Find(report.Member)
		if !isMember || region != nil && self.Region != *region {
			continue
		}
		if chosen = answer.Node; report.Healthy {
			break
		}
	}
	switch {
	case chosen != "":
		return chosen, nil
	case region != nil:
		return "", fmt.Errorf("no node of %s that has a copy answers", *region)
	}
	return "", errors.New("no node that has a copy answers")
}

// Served lists default, and then by name the other namespaces that are not being deleted.
func (n *Node) Served() []directory.Record {
	others := slices.DeleteFunc(slices.Clone(n.Directory().Namespaces), func(r directory.Record) bool { return r.State == directory.Deleting })
	slices.SortFunc(others, func(a, b directory.Record) int { return cmp.Compare(a.Name, b.Name) })
	return append([]directory.Record{{Name: directory.Default, State: directory.Ready}}, others...)
}
