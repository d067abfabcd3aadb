package bench

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"raftbus/cmd/raftbus/client"
)

const (
	queuePrefix  = "raftbus-bench-"
	adminTimeout = 30 * time.Second
	// smallMessage fits the limit of every tier, with room for the message's header.
	smallMessage = 255 << 10

	// The queue deletes itself after the shortest idle time that Service Bus allows, in case the
	// run is killed. Its delivery limit is high, so that no fault moves a message out of sight.
	queueDescription = `<entry xmlns="http://www.w3.org/2005/Atom"><content type="application/xml">` +
		`<QueueDescription xmlns="http://schemas.microsoft.com/netservices/2010/10/servicebus/connect">` +
		`<LockDuration>PT%gS</LockDuration><MaxSizeInMegabytes>5120</MaxSizeInMegabytes>` +
		`<MaxDeliveryCount>2000</MaxDeliveryCount><AutoDeleteOnIdle>PT5M</AutoDeleteOnIdle>%s` +
		`</QueueDescription></content></entry>`
)

// createQueue makes the run's own queue and returns its name.
func createQueue(ctx context.Context, config Config) (string, error) {
	name := queuePrefix + strings.ToLower(rand.Text()[:10])
	var sizeLimit string
	if config.Size > smallMessage {
		kilobytes := min(max(config.Size>>10+2, 1024), maxSize>>10)
		sizeLimit = fmt.Sprintf("<MaxMessageSizeInKilobytes>%d</MaxMessageSizeInKilobytes>", kilobytes)
	}
	body := fmt.Sprintf(queueDescription, config.LockDuration.Seconds(), sizeLimit)
	if err := administer(ctx, config.Admins, http.MethodPut, name, body, http.StatusConflict); err != nil {
		return "", fmt.Errorf("creating a queue for the run (which needs the Manage right, or else --address): %w", err)
	}
	return name, nil
}

func deleteQueue(config Config) error {
	if err := administer(context.Background(), config.Admins, http.MethodDelete, config.Address, "", http.StatusNotFound); err != nil {
		return fmt.Errorf("the queue %s will delete itself in 5 minutes, since deleting it now failed: %w", config.Address, err)
	}
	return nil
}

// administer asks one node after another until one answers. repeated is the status which shows
// that an earlier attempt took effect.
func administer(ctx context.Context, admins []*client.Client, method, queue, body string, repeated int) (err error) {
	for _, admin := range admins {
		err = request(ctx, admin, method, queue, body)
		answer, answered := errors.AsType[*client.Error](err)
		if err == nil || answered && answer.StatusCode == repeated {
			return nil
		}
		if answered && answer.StatusCode < http.StatusInternalServerError {
			break
		}
	}
	return err
}

func request(ctx context.Context, admin *client.Client, method, queue, body string) error {
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, admin.URL("/"+queue+"?api-version=2021-05"), strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/atom+xml")
	// The node behind a kept connection may be dead by the end of the run.
	request.Close = true
	response, err := admin.Do(request)
	if err != nil {
		return err
	}
	return response.Body.Close()
}
