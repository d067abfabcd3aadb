package client

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"time"

	"raftbus/transport/api"
)

// continueTimeout is how long a node may take to refuse an upload before it has begun. A refusal in the middle of one can get lost.
const continueTimeout = 30 * time.Second

// Upload posts size bytes to an endpoint of the JSON API as they are read, and decodes the answer into out.
func (c *Client) Upload(ctx context.Context, endpoint string, body io.Reader, size int64, out any) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.URL(api.Prefix+endpoint), body)
	if err != nil {
		return err
	}
	request.ContentLength = size
	request.Header.Set("Content-Type", "application/octet-stream")
	request.Header.Set("Expect", "100-continue")
	response, err := c.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	return json.NewDecoder(response.Body).Decode(out)
}
