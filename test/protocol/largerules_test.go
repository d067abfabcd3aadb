package protocol

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"raftbus/test/harness"
)

// liveBytes is what the node's heap holds after a collection.
func liveBytes(t *testing.T, cluster *harness.Cluster, node *harness.Node) (bytes int) {
	r, err := http.NewRequest(http.MethodGet, "http://"+node.Addr+"/$api/pprof/heap?gc=1&debug=1", nil)
	harness.Must(t, err)
	r.SetBasicAuth(harness.KeyName, cluster.Key)
	_, profile, err := harness.Fetch(r)
	harness.Must(t, err)
	_, figure, _ := strings.Cut(profile, "# HeapAlloc =")
	_, err = fmt.Sscan(figure, &bytes)
	harness.Must(t, err)
	return bytes
}

func TestAListingOfLargeRulesIsBounded(t *testing.T) {
	t.Parallel()
	const subscription = "t/Subscriptions/s"
	cluster, node := startNode(t, harness.Entities(`"Topics": [{"Name": "t", "Subscriptions": [{"Name": "s"}]}]`))
	conn, long := node.AMQP(), strings.Repeat("x", 30_000)
	description := map[string]any{"correlation-filter": map[string]any{"properties": map[string]any{"a": long, "b": long}}}
	for i := range 150 {
		manage(t, conn, subscription, "add-rule", map[string]any{"rule-name": fmt.Sprint("r", i), "rule-description": description}, 200)
	}
	page := manage(t, conn, subscription, "enumerate-rules", map[string]any{"skip": int32(0), "top": int32(100)}, 200)
	if count := len(page["rules"].([]any)); count != 100 {
		t.Errorf("a page of 100 has %d rules", count)
	}
	all := map[string]any{"skip": int32(0), "top": int32(1000)}
	reply, status := call(t, conn, subscription+"/$management", map[string]any{"operation": "com.microsoft:enumerate-rules"}, all)
	if text := fmt.Sprint(reply.ApplicationProperties["statusDescription"]); status == 200 || !strings.Contains(text, "Ask for fewer") {
		t.Errorf("a listing of 9 MB got status %d: %s", status, text)
	}

	// Over HTTP a listing is encoded as it is read, so clients that read none of theirs cost far less than its size.
	const stalled, listingBytes = 4, 9 << 20
	for path, perRule := range map[string]string{"/" + subscription + "/Rules?$top=200": "</entry>", "/$api/rules?top=200&path=" + subscription: `"name":`} {
		before := liveBytes(t, cluster, node)
		var unread io.Reader
		for range stalled {
			r, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+node.Addr+path, nil)
			harness.Must(t, err)
			r.Header.Set("Authorization", node.Token())
			response, err := http.DefaultClient.Do(r)
			harness.Must(t, err)
			defer response.Body.Close()
			unread = response.Body
		}
		// The heap also has garbage until the sockets are full and the encoding stops.
		harness.Eventually(t, "the memory of unread listings of "+path, func() error {
			if grown := liveBytes(t, cluster, node) - before; grown > stalled*listingBytes/2 {
				return fmt.Errorf("they take %d MiB", grown>>20)
			}
			return nil
		})
		// A node that had dropped the listings would have freed their memory too.
		body, err := io.ReadAll(unread)
		if count := strings.Count(string(body), perRule); err != nil || count != 151 {
			t.Errorf("%s brought %d rules: %v", path, count, err)
		}
	}
}
