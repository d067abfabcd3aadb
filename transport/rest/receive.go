package rest

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unicode"

	"raftbus/broker"
	"raftbus/fsm"
	"raftbus/fsm/message"
	"raftbus/transport/amqp/wire"
)

const (
	defaultWait = 60 * time.Second
	// longestWait stays below the listener's limit on one request.
	longestWait = 90 * time.Second
)

func (c *call) peekLock(ctx context.Context) error {
	delivery, err := c.lockNext(ctx)
	if delivery == nil {
		return err
	}
	location := url.URL{Scheme: "http", Host: c.request.Host, Path: fmt.Sprintf("/%s/messages/%d/%s", c.path, delivery.Sequence, delivery.Token)}
	if c.request.TLS != nil {
		location.Scheme = "https"
	}
	c.response.Header().Set("Location", location.String())
	c.deliver(http.StatusCreated, delivery)
	return nil
}

func (c *call) receiveAndDelete(ctx context.Context) error {
	delivery, err := c.lockNext(ctx)
	if delivery == nil {
		return err
	}
	c.token = delivery.Token
	if err := c.complete(ctx); err != nil {
		return err
	}
	delivery.LockedUntil = 0
	c.deliver(http.StatusOK, delivery)
	return nil
}

// wait reads the query. It refuses a parameter that it does not know, which may have been meant to select a message.
func (c *call) wait() (time.Duration, error) {
	query, err := url.ParseQuery(c.request.URL.RawQuery)
	if err != nil {
		return 0, fsm.Errorf(fsm.InvalidArgument, "The query is not valid: %.200s.", err.Error())
	}
	var text string
	for name := range query {
		if strings.EqualFold(name, "timeout") {
			text = query.Get(name)
		} else if !strings.EqualFold(name, "api-version") {
			return 0, fsm.Errorf(fsm.InvalidArgument, "The parameter %.100q is not supported: a receive takes only timeout and api-version.", name)
		}
	}
	if text == "" {
		return defaultWait, nil
	}
	seconds, err := strconv.ParseUint(text, 10, 32)
	if err != nil {
		return 0, fsm.Errorf(fsm.InvalidArgument, "timeout must be a whole number of seconds.")
	}
	return min(time.Duration(seconds)*time.Second, longestWait), nil
}

// lockNext waits for a message. If none comes in time, it answers the request and returns neither a message nor an error.
func (c *call) lockNext(ctx context.Context) (*broker.Delivery, error) {
	wait, err := c.wait()
	if err != nil {
		return nil, err
	}
	deadline := time.After(wait)
	ready, closed := make(chan struct{}, 1), make(chan *broker.Error, 1)
	receiver, err := c.client.OpenReceiver(ctx, c.path, broker.ReceiverOptions{
		OnReady: func() {
			select {
			case ready <- struct{}{}:
			default:
			}
		},
		OnClosed: func(reason *broker.Error) { closed <- reason },
	})
	if err != nil {
		return nil, err
	}
	defer receiver.Close(nil)
	receiver.SetCredit(1)
	delivery := new(broker.Delivery)
	for late := false; !receiver.Next(delivery); {
		if late && !receiver.Pending() {
			c.response.WriteHeader(http.StatusNoContent)
			return nil, nil
		}
		select {
		case <-ready:
		case reason := <-closed:
			return nil, reason
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-deadline:
			// This tells an empty entity from a cluster that does not answer.
			if err := c.client.CheckManagement(ctx, c.path); err != nil {
				return nil, err
			}
			late = true
		}
	}
	return delivery, nil
}

// receivedProperties is the BrokerProperties header of a delivery.
type receivedProperties struct {
	brokerProperties
	DeliveryCount          uint32
	SequenceNumber         int64
	EnqueuedSequenceNumber int64
	EnqueuedTimeUtc        string
	State                  string
	DeadLetterSource       string `json:",omitempty"`
	LockToken              string `json:",omitempty"`
	LockedUntilUtc         string `json:",omitempty"`
}

func propertiesOf(d *broker.Delivery) receivedProperties {
	p := receivedProperties{
		DeliveryCount: d.Deliveries + 1, SequenceNumber: d.Sequence, EnqueuedSequenceNumber: d.TopicSequence,
		EnqueuedTimeUtc: formatDate(d.EnqueuedAt), State: "Active", DeadLetterSource: d.DeadLetterSource.String(),
	}
	for _, field := range p.textFields(&d.Properties) {
		if !field.value.IsNull() {
			*field.text = new(field.value.String())
		}
	}
	lifetime := message.Forever
	if d.ExpiresAt != 0 {
		lifetime = d.ExpiresAt.Sub(d.EnqueuedAt)
	}
	p.TimeToLive = new(float64(lifetime) / float64(message.Second))
	if d.ScheduledAt != 0 {
		p.ScheduledEnqueueTimeUtc = formatDate(d.ScheduledAt)
	}
	if d.State == fsm.StateScheduled {
		p.State = "Scheduled"
	}
	if d.LockedUntil != 0 {
		p.LockToken, p.LockedUntilUtc = d.Token.String(), formatDate(d.LockedUntil)
	}
	return p
}

func (c *call) deliver(status int, d *broker.Delivery) {
	header, body := c.response.Header(), bodyOf(&d.Message)
	writePropertyHeaders(header, d.User)
	header[brokerPropertiesHeader] = []string{headerJSON(propertiesOf(d))}
	contentType := d.ContentType.String()
	if strings.ContainsFunc(contentType, unicode.IsControl) {
		contentType = ""
	}
	header.Set("Content-Type", cmp.Or(contentType, "application/octet-stream"))
	header.Set("Content-Length", strconv.Itoa(len(body)))
	c.response.WriteHeader(status)
	_, _ = c.response.Write(body) // A failure means that the client has gone.
}

// bodyOf unwraps an AMQP body that holds only text or bytes. Any other stays in its AMQP encoding.
func bodyOf(m *message.Message) []byte {
	if m.Format == message.Bytes {
		return m.Body
	}
	var content []byte
	for rest := m.Body; len(rest) > 0; {
		section, after, err := wire.Cut(rest)
		if err != nil {
			return m.Body
		}
		switch descriptor, value := section.Composite(); {
		case descriptor == wire.Footer, value.IsNull():
		case value.Type() == wire.Binary, value.IsText():
			content = append(content, value.Bytes()...)
		default:
			return m.Body
		}
		rest = after
	}
	return content
}
