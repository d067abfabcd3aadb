package metrics

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"raftbus/fsm/message"
	"raftbus/fsm/model"
)

type fixed []model.EntityInfo

func (fixed) Now() message.Time { return 100_000 }

func (f fixed) LocalEntities(visit func(*model.EntityInfo)) {
	for i := range f {
		visit(&f[i])
	}
}

func scrape(source fixed) string {
	recorder := httptest.NewRecorder()
	promhttp.HandlerFor(Entities{source}, promhttp.HandlerOpts{}).ServeHTTP(recorder, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	return recorder.Body.String()
}

func TestSeriesFollowKindAndSettings(t *testing.T) {
	queue := model.EntityInfo{Kind: model.Queue, Path: model.Path{Name: "orders"}, SizeInBytes: 700, QuotaMegabytes: 1}
	queue.Counts[model.Main] = model.Counts{Ready: 3, Locked: 2}
	queue.Counts[model.DeadLetterQueue] = model.Counts{Ready: 4, Locked: 1}
	queue.OldestAt[model.Main] = 97_500
	queue.Totals.Settlements[model.Abandon] = 6
	queue.Totals.DeadLetters[model.TargetFull] = 9
	topic := model.EntityInfo{Kind: model.Topic, Path: model.Path{Name: "events"}}
	subscription := model.EntityInfo{Kind: model.Subscription, Path: model.Path{Name: "events", Subscription: "audit"}, QuotaMegabytes: 1}
	subscription.Settings.ForwardTo = "orders"
	subscription.Counts[model.Main].Bytes, subscription.Counts[model.DeadLetterQueue].Bytes = 10, 5

	text := scrape(fixed{queue, topic, subscription})
	for _, line := range []string{
		`messages{entity="orders",state="ready"} 3`,
		`messages{entity="orders",state="dead_letter"} 5`,
		`bytes{entity="orders"} 700`,
		`quota_bytes{entity="orders"} 1.048576e+06`,
		`oldest_message_age_seconds{entity="orders"} 2.5`,
		`settlements_total{entity="orders",outcome="abandon"} 6`,
		// The queue no longer forwards, but what it counted stays.
		`dead_letters_total{entity="orders",cause="target_full"} 9`,
		`unmatched_total{entity="events"} 0`,
		`bytes{entity="events/Subscriptions/audit"} 15`,
		`oldest_message_age_seconds{entity="events/Subscriptions/audit"} 0`,
		`dead_letters_total{entity="events/Subscriptions/audit",cause="target_missing"} 0`,
	} {
		if !strings.Contains(text, "\nraftbus_entity_"+line+"\n") {
			t.Errorf("missing: %s", line)
		}
	}
	for _, absent := range []string{`unmatched_total{entity="orders"}`, `quota_bytes{entity="events/S`, `{entity="orders",cause="hop_limit"}`, `receivers{entity="events"}`} {
		if strings.Contains(text, absent) {
			t.Errorf("a series that can never move: %s", absent)
		}
	}
}

func BenchmarkScrapeOfTenThousandQueues(b *testing.B) {
	queues := make(fixed, 10_000)
	for i := range queues {
		queues[i].Path.Name = fmt.Sprint("queue-", i)
	}
	for b.Loop() {
		text := scrape(queues)
		b.ReportMetric(float64(strings.Count(text, "\n")), "lines")
		b.ReportMetric(float64(len(text))/(1<<20), "MiB")
	}
}
