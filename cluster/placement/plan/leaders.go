package plan

func (c *Cluster) leaders() map[string]int {
	count := map[string]int{c.DefaultLeader: 1}
	for _, s := range c.Namespaces {
		count[s.Leader]++
	}
	return count
}

// NextTransfer picks the one transfer of leadership that evens the nodes out most. A transfer pauses
// the namespace for a moment, so it needs a group that is whole, and a node that leads at least two fewer.
func (c *Cluster) NextTransfer() (transfer Move, found bool) {
	leaders, most := c.leaders(), 1
	for i := range c.Namespaces {
		s := &c.Namespaces[i]
		if !s.Settled() || s.LeaderStays {
			continue
		}
		for _, to := range c.inPool(pool{}, s.Nodes) {
			if gain := leaders[s.Leader] - leaders[to.Name]; gain > most && to.takesCopies() && to.Steady {
				transfer, found, most = Move{Namespace: s.Name, From: s.Leader, To: to.Name}, true, gain
			}
		}
	}
	return transfer, found
}
