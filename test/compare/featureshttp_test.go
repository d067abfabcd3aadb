package compare

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus/admin"

	"raftbus/test/harness"
)

var httpFeatures = []feature{
	{"HTTP: send N, one at a time", 100, func(b *testing.B, c *harness.Cluster, size int) func() int {
		call, messages := runtimeAPI(b, c)
		return inTurn(b, size, func(ctx context.Context, _ int) error {
			_, err := call(ctx, http.MethodPost, messages, kilobyte, http.StatusCreated)
			return err
		})
	}},
	{"HTTP: lock and complete N, one at a time", 100, func(b *testing.B, c *harness.Cluster, size int) func() int {
		fill(b, c, "bench", size)
		call, messages := runtimeAPI(b, c)
		return inTurn(b, size, func(ctx context.Context, _ int) error {
			lock, err := call(ctx, http.MethodPost, messages+"/head", nil, http.StatusCreated)
			if err == nil {
				_, err = call(ctx, http.MethodDelete, lock, nil, http.StatusOK)
			}
			return err
		})
	}},
	{"HTTP: receive and delete N, one at a time", 100, func(b *testing.B, c *harness.Cluster, size int) func() int {
		fill(b, c, "bench", size)
		call, messages := runtimeAPI(b, c)
		return inTurn(b, size, func(ctx context.Context, _ int) error {
			_, err := call(ctx, http.MethodDelete, messages+"/head", nil, http.StatusOK)
			return err
		})
	}},
	{"Administration: create N queues, one at a time", 100, func(b *testing.B, c *harness.Cluster, size int) func() int {
		sdk := frontOf(c).Admin()
		return inTurn(b, size, func(ctx context.Context, i int) error {
			_, err := sdk.CreateQueue(ctx, queueName(i), nil)
			return err
		})
	}},
	{"Administration: get each of N queues", 100, func(b *testing.B, c *harness.Cluster, size int) func() int {
		sdk := withQueues(b, c, size)
		return inTurn(b, size, func(ctx context.Context, i int) error {
			found, err := sdk.GetQueue(ctx, queueName(i), nil)
			if err == nil && found == nil {
				return fmt.Errorf("%s is missing", queueName(i))
			}
			return err
		})
	}},
	{"Administration: list N queues", 900, func(b *testing.B, c *harness.Cluster, size int) func() int {
		sdk := withQueues(b, c, size)
		return func() (listed int) {
			for pages := sdk.NewListQueuesPager(nil); pages.More(); {
				page, err := pages.NextPage(harness.Context(b))
				harness.Must(b, err)
				listed += len(page.Queues)
			}
			return listed
		}
	}},
	{"Administration: delete N queues, one at a time", 100, func(b *testing.B, c *harness.Cluster, size int) func() int {
		sdk := withQueues(b, c, size)
		return inTurn(b, size, func(ctx context.Context, i int) error {
			_, err := sdk.DeleteQueue(ctx, queueName(i), nil)
			return err
		})
	}},
}

func queueName(i int) string { return fmt.Sprintf("q%d", i) }

func withQueues(b *testing.B, c *harness.Cluster, count int) *admin.Client {
	succeed(b, frontOf(c).Spawn("apply", harness.WriteFile(b, "entities.json", harness.Queues(numbered("q%d", count)...))))
	return frontOf(c).Admin()
}

// httpCall makes a request that must get the status, and returns the answer's Location.
type httpCall func(ctx context.Context, method, url string, body []byte, status int) (location string, err error)

// runtimeAPI returns a client that keeps its connection, and the URL of the messages of the queue bench.
func runtimeAPI(b *testing.B, c *harness.Cluster) (call httpCall, messages string) {
	node, client := frontOf(c), http.Client{Transport: new(http.Transport)}
	b.Cleanup(client.CloseIdleConnections)
	token := node.Token()
	return func(ctx context.Context, method, url string, body []byte, status int) (string, error) {
		request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
		if err != nil {
			return "", err
		}
		request.Header.Set("Authorization", token)
		response, err := client.Do(request)
		if err != nil {
			return "", err
		}
		defer response.Body.Close()
		answer, err := io.ReadAll(response.Body)
		if err == nil && response.StatusCode != status {
			err = fmt.Errorf("%s %s: %s: %.200s", method, url, response.Status, answer)
		}
		return response.Header.Get("Location"), err
	}, "http://" + node.Addr + "/bench/messages"
}
