package admin

import (
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/Azure/go-amqp"

	"raftbus/broker/sas"
	"raftbus/test/harness"
)

// caller makes plain HTTP requests to one node.
type caller struct {
	t           *testing.T
	node, token string
}

func newCaller(t *testing.T, node *harness.Node, rule, key string) caller {
	return caller{t: t, node: "http://" + node.Addr, token: sas.Sign("http://"+node.Addr, rule, key, time.Now().Add(time.Hour))}
}

type answer struct {
	header http.Header
	body   string
}

func (a answer) location() string {
	location, _ := url.Parse(a.header.Get("Location"))
	return location.Path
}

func (a answer) properties() (properties map[string]any) {
	_ = json.Unmarshal([]byte(a.header.Get("BrokerProperties")), &properties)
	return properties
}

// expect takes a request such as "GET /path", and headers as pairs of name and value.
func (c caller) expect(status int, line, body string, headers ...string) answer {
	c.t.Helper()
	method, path, _ := strings.Cut(line, " ")
	request := must(http.NewRequestWithContext(harness.Context(c.t), method, c.node+path, strings.NewReader(body)))(c.t)
	request.Header.Set("Authorization", c.token)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	harness.Must(c.t, err)
	defer response.Body.Close()
	text := string(must(io.ReadAll(response.Body))(c.t))
	if response.StatusCode != status {
		c.t.Fatalf("%s: status %d, want %d: %s", line, response.StatusCode, status, text)
	}
	return answer{response.Header, text}
}

func (c caller) lock(entity string) answer {
	c.t.Helper()
	return c.expect(http.StatusCreated, "POST /"+entity+"/messages/head?timeout=0", "")
}

func TestRuntimeAPI(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Entities: harness.Entities(
		`"Queues": [{"Name": "locks", "Properties": {"MaxDeliveryCount": 2}}, {"Name": "batch"}, {"Name": "wait"}, {"Name": "mixed"}]`)})
	on := func(t *testing.T, node int) caller { return newCaller(t, c.Nodes[node], harness.KeyName, c.Key) }

	t.Run("a lock settles through any node", func(t *testing.T) {
		on(t, 0).expect(http.StatusCreated, "POST /locks/messages", "\x00\xffbody", "Content-Type", "image/png", "Priority", `"høy"`, "Count", "3",
			"BrokerProperties", `{"MessageId": "a/b", "Label": "næ", "TimeToLiveTimeSpan": "0.01:00:00"}`)
		got := on(t, 1).lock("locks")
		p := got.properties()
		same(t, "message", []any{got.body, got.header.Get("Content-Type"), got.header.Get("Priority"), got.header.Get("Count"), got.header.Get("Authorization")},
			[]any{"\x00\xffbody", "image/png", `"h\u00f8y"`, "3", ""})
		same(t, "broker properties", []any{p["MessageId"], p["Label"], p["TimeToLive"], p["DeliveryCount"], p["SequenceNumber"]}, []any{"a/b", "næ", 3600.0, 1.0, 1.0})
		on(t, 2).expect(http.StatusNoContent, "POST /locks/messages/head?timeout=0", "")
		on(t, 2).expect(http.StatusOK, "POST "+got.location(), "")
		on(t, 0).expect(http.StatusOK, "PUT /locks/messages/a%2Fb/"+p["LockToken"].(string), "")
		on(t, 0).expect(http.StatusNotFound, "DELETE "+got.location(), "")

		got = on(t, 2).lock("locks")
		same(t, "second delivery", got.properties()["DeliveryCount"], 2.0)
		on(t, 1).expect(http.StatusOK, "PUT "+got.location(), "")
		got = on(t, 0).lock("locks/$DeadLetterQueue")
		same(t, "reason", got.header.Get("DeadLetterReason"), `"MaxDeliveryCountExceeded"`)
		on(t, 1).expect(http.StatusOK, "DELETE "+got.location(), "")
		on(t, 2).expect(http.StatusNotFound, "POST "+got.location(), "")
	})

	t.Run("a batch is all or nothing", func(t *testing.T) {
		const batchType = "application/vnd.microsoft.servicebus.json"
		api := on(t, 0)
		api.expect(http.StatusBadRequest, "POST /batch/messages", `[{"Body": "lost"}, {"BrokerProperties": {"TimeToLive": -1}}]`, "Content-Type", batchType)
		api.expect(http.StatusCreated, "POST /batch/messages",
			`[{"Body": "one", "UserProperties": {"rate": 1.5, "Set-Cookie": "a=b", "note": "x\r\nInjected: 1"}}, {"Body": "two"}]`, "Content-Type", batchType)
		got := api.expect(http.StatusOK, "DELETE /batch/messages/head?timeout=0", "")
		same(t, "first", []any{got.body, got.header.Get("rate"), got.header.Get("Set-Cookie"), got.header.Get("note"), got.properties()["LockToken"]},
			[]any{"one", "1.5", "", `"x\r\nInjected: 1"`, nil})
		same(t, "second", api.expect(http.StatusOK, "DELETE /batch/messages/head?timeout=0", "").body, "two")
		api.expect(http.StatusNoContent, "DELETE /batch/messages/head?timeout=0", "")
		same(t, "left", must(c.Nodes[1].Admin().GetQueueRuntimeProperties(harness.Context(t), "batch", nil))(t).TotalMessageCount, int64(0))
	})

	t.Run("a receive waits", func(t *testing.T) {
		soon := `{"ScheduledEnqueueTimeUtc": "` + time.Now().Add(time.Second).Format(time.RFC3339Nano) + `"}`
		on(t, 0).expect(http.StatusCreated, "POST /wait/messages", "due", "BrokerProperties", soon)
		same(t, "body", on(t, 1).expect(http.StatusOK, "DELETE /wait/messages/head", "").body, "due")
	})

	t.Run("AMQP and HTTP share messages", func(t *testing.T) {
		ctx, session := harness.Context(t), c.Nodes[0].Session()
		harness.Must(t, must(session.NewSender(ctx, "mixed", nil))(t).Send(ctx, &amqp.Message{Value: "text"}, nil))
		same(t, "an AMQP string", on(t, 1).lock("mixed").body, "text")
		on(t, 1).expect(http.StatusCreated, "POST /mixed/messages", "bytes", "Count", "3", "Open", "true", "City", "Oslo", "Due", `"Thu, 01 Jan 1970 00:00:01 GMT"`)
		got := must(must(session.NewReceiver(ctx, "mixed", nil))(t).Receive(ctx, nil))(t)
		same(t, "body", string(got.GetData()), "bytes")
		same(t, "date", got.ApplicationProperties["Due"].(time.Time).Unix(), int64(1))
		delete(got.ApplicationProperties, "Due")
		same(t, "properties", got.ApplicationProperties, map[string]any{"Count": int64(3), "Open": true, "City": "Oslo"})
	})

	t.Run("refusals", func(t *testing.T) {
		api := on(t, 0)
		api.expect(http.StatusGone, "POST /missing/messages", "x")
		api.expect(http.StatusGone, "POST /missing/messages/head", "")
		api.expect(http.StatusBadRequest, "POST /wait/messages", "x", "BrokerProperties", "{")
		api.expect(http.StatusBadRequest, "POST /wait/messages/head?timeout=soon", "")
		api.expect(http.StatusBadRequest, "POST /wait/$DeadLetterQueue/messages", "x")
		api.expect(http.StatusForbidden, "POST /wait/messages", strings.Repeat("x", 1<<20+1))
		api.token = ""
		api.expect(http.StatusUnauthorized, "POST /wait/messages", "x")
	})
}
