package split

import (
	"errors"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"raftbus/test/harness"
)

func TestCopiedFolderLeavesItsOriginalAlone(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Entities: entities})
	original, copied := c.Nodes[2], c.AddNode()
	copied.Name = original.Name
	awaitCopy(t, c.Nodes[0], original)
	original.Kill()
	harness.Must(t, os.CopyFS(copied.Dir, os.DirFS(original.Dir)))
	original.Restart()

	copied.Start()
	expect(t, copied.Process().Result(), 1, "a copy", original.ClusterAddr)
	for _, n := range c.Nodes[:3] {
		if strings.Contains(n.Log(), "address="+copied.ClusterAddr) {
			t.Fatalf("%s recorded the copy's address", n.Name)
		}
	}
	// A service manager would go on starting the copy, also while the original restarts.
	original.Kill()
	copied.Start()
	expect(t, copied.Process().Result(), 1, "a copy")
	original.Restart()
}

func TestNamesakeTakesNoPlaceDuringAShortStop(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Entities: entities})
	member, early, late := c.Nodes[2], c.AddNode(), c.AddNode()
	early.Name, late.Name = member.Name, member.Name
	early.Start()
	awaitRefusal(t, early, "belongs to a live member")
	member.Stop()
	late.Start()
	awaitRefusal(t, late, "may only be restarting")
	awaitRefusal(t, early, "raftbus node remove")
	late.Kill()
	member.Restart()
	awaitMembers(t, c.Nodes[0], 3)
	if strings.Contains(member.Log(), "entered the cluster") {
		t.Fatal("the member had to join anew")
	}

	// An operator who means it need not wait.
	expect(t, c.Nodes[0].Run("node", "remove", member.Name, "--yes"), 0)
	early.WaitHealthy()
	awaitMembers(t, c.Nodes[0], 3)
}

func TestSlipsInANodesRegionAreRefused(t *testing.T) {
	t.Parallel()
	c := harness.New(t, harness.Options{Nodes: 1, Flags: []string{"--region", "east"}})
	primary, replica := c.Nodes[0], c.AddNode("--region", "west", "--replica")
	c.StartAll()
	newcomer := c.AddNode()
	for flags, reason := range map[string]string{
		"--region west":           "add --replica",
		"--region wset --replica": `"east", "west"`,
		"--region esat":           "--new-region",
	} {
		newcomer.Flags = strings.Fields(flags)
		newcomer.Start()
		expect(t, newcomer.Process().Result(), 1, reason)
	}
	replica.Kill()
	replica.Flags = []string{"--region", "wset"}
	replica.Start()
	expect(t, replica.Process().Result(), 1, "--new-region")
	replica.Flags = []string{"--region", "west"}
	newcomer.Flags = []string{"--region", "north", "--replica", "--new-region"}
	start(replica, newcomer)
	awaitMembers(t, primary, 3)
	if voters := primary.Metric("raftbus_voters"); voters != 1 {
		t.Fatalf("the cluster has %v voters", voters)
	}
}

func TestCopyThatCouldNotReachItsOriginalStopsWhenTheyMeet(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Entities: entities})
	original, copied := c.Nodes[2], c.AddNode()
	copied.Name = original.Name
	expect(t, c.Nodes[0].Run("send", "orders", "before"), 0)
	awaitCopy(t, c.Nodes[0], original)
	original.Kill()
	harness.Must(t, os.CopyFS(copied.Dir, os.DirFS(original.Dir)))

	// While the original is away, the copy is the member on a new address.
	copied.Start()
	copied.WaitHealthy()
	harness.Eventually(t, "the new address to be recorded", func() error {
		if !strings.Contains(c.Nodes[0].Log()+c.Nodes[1].Log()+copied.Log(), "address="+copied.ClusterAddr) {
			return errors.New("it is not")
		}
		return nil
	})
	expect(t, copied.Run("send", "orders", "after"), 0)

	// Only one of the two may go on, and that is the one at the recorded address.
	original.Start()
	expect(t, original.Process().Result(), 1, "Nothing was deleted")
	awaitMembers(t, c.Nodes[0], 3)
	expect(t, copied.Run("peek", "orders"), 0, "before", "after")
}

func TestCopyThatStartedOutOfReachIsStoppedByTheLeader(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Entities: entities})
	members, original, copied := c.Nodes[:3], c.Nodes[2], c.AddNode()
	copied.Name = original.Name
	awaitCopy(t, c.Nodes[0], original)
	original.Kill()
	harness.Must(t, os.CopyFS(copied.Dir, os.DirFS(original.Dir)))
	original.Restart()

	for _, n := range members {
		n.Pause()
	}
	copied.Start()
	copied.WaitStatus("/health", http.StatusServiceUnavailable)
	// The original comes first, so that the leader finds it at its address.
	for _, n := range slices.Backward(members) {
		n.Resume()
	}
	expect(t, copied.Process().Result(), 1, "a copy", original.ClusterAddr, "Nothing was deleted")
	awaitMembers(t, original, 3)
	expect(t, original.Run("send", "orders", "later"), 0)
}

func TestMisspeltRegionIsRefusedWithoutASecondary(t *testing.T) {
	t.Parallel()
	c := harness.New(t, harness.Options{})
	for i, region := range []string{"east", "east", "esat"} {
		c.Nodes[i].Flags = []string{"--region", region}
	}
	start(c.Nodes...)
	slip := c.Nodes[2]
	awaitRefusal(t, slip, "correct --region")
	slip.Kill()
	slip.Flags = []string{"--region", "east"}
	c.StartAll()

	newcomer := c.AddNode("--region", "esat")
	newcomer.Start()
	expect(t, newcomer.Process().Result(), 1, `"east"`, "--new-region")
	newcomer.Flags = []string{"--region", "north", "--new-region"}
	newcomer.Start()
	awaitMembers(t, slip, 4)
}
