package admin

import (
	"encoding/base64"
	"encoding/xml"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"

	"raftbus/broker/duration"
	"raftbus/fsm/message"
	"raftbus/test/harness"
)

const dotNetAgent = "azsdk-net-Messaging.ServiceBus/7.21.0 (.NET 8.0.11; Linux)"

// xElement is an element as .NET's XElement has it.
type xElement struct {
	XMLName  xml.Name
	Type     string     `xml:"http://www.w3.org/2001/XMLSchema-instance type,attr"`
	Text     string     `xml:",chardata"`
	Children []xElement `xml:",any"`
}

func units(text string) int { return len(utf16.Encode([]rune(text))) }

func atLeast(text string, least message.Duration) bool {
	span, err := duration.Parse(text)
	return err == nil && span >= least
}

// dotNetAccepts makes the checks of the setters that the SDK calls as it reads an element. One that fails ends the whole list.
func dotNetAccepts(n xElement) bool {
	var texts []string
	for _, child := range n.Children {
		if len(child.Children) > 0 {
			child = child.Children[0]
		}
		texts = append(texts, strings.ToUpper(child.Text))
	}
	switch n.XMLName.Local {
	case "AutoDeleteOnIdle":
		return atLeast(n.Text, 5*message.Minute)
	case "DuplicateDetectionHistoryTimeWindow":
		return atLeast(n.Text, 20*message.Second)
	case "DefaultMessageTimeToLive", "LockDuration":
		return atLeast(n.Text, message.Second)
	case "UserMetadata", "SqlExpression":
		return units(n.Text) <= 1024
	case "ForwardTo", "ForwardDeadLetteredMessagesTo":
		return len(n.Text) <= 260 && strings.Trim(n.Text, "/") == n.Text && !strings.ContainsAny(n.Text, "@?#*")
	case "KeyName":
		return regexp.MustCompile(`^[-\w.!*()]+$`).MatchString(n.Text)
	case "PrimaryKey", "SecondaryKey":
		_, err := base64.StdEncoding.DecodeString(n.Text)
		return err == nil && len(n.Text) == 44
	case "Rights":
		return !slices.Contains(texts, "MANAGE") || len(texts) == 3
	case "Properties", "Parameters":
		return len(slices.Compact(slices.Sorted(slices.Values(texts)))) == len(texts)
	case "Value":
		_, schemaType, typed := strings.Cut(n.Type, ":")
		if bits := map[string]int{"int": 32, "long": 64}[schemaType]; bits > 0 {
			_, err := strconv.ParseInt(n.Text, 10, bits)
			return err == nil
		}
		return typed
	default:
		return true
	}
}

func (c caller) checkAsDotNet(n xElement) {
	if !dotNetAccepts(n) {
		c.t.Errorf(".NET throws on %+v", n)
	}
	for _, child := range n.Children {
		c.checkAsDotNet(child)
	}
}

var (
	listedEntry     = regexp.MustCompile(`(?s)<entry>.*?<title type="text">(.*?)</title>.*?(<content .*?</content>)</entry>`)
	duplicateWindow = regexp.MustCompile(`<DuplicateDetectionHistoryTimeWindow>.*</DuplicateDetectionHistoryTimeWindow>`)
)

// listAndWriteBackAsDotNet sends each description back as that SDK does, which reads an element of white space as empty.
func listAndWriteBackAsDotNet(c caller) {
	subscriptions := "/" + oddTopic + "/Subscriptions"
	rules := subscriptions + "/" + oddSubscription + "/Rules"
	for list, parent := range map[string]string{"/$Resources/queues": "", "/$Resources/topics": "", subscriptions: subscriptions, rules: rules} {
		feed := c.expect(http.StatusOK, "GET "+list+"?api-version=2021-05&enrich=False&$skip=0&$top=100", "", "User-Agent", dotNetAgent).body
		var root xElement
		harness.Must(c.t, xml.Unmarshal([]byte(feed), &root))
		c.checkAsDotNet(root)
		entries := listedEntry.FindAllStringSubmatch(feed, -1)
		same(c.t, list+" has entries", len(entries) > 0, true)
		for _, entry := range entries {
			body := `<entry xmlns="http://www.w3.org/2005/Atom">` + strings.NewReplacer("> <", "><", "&#xD;\n", "\n", "&#xD;", "\n").Replace(entry[2]) + "</entry>"
			if strings.Contains(body, "<RequiresDuplicateDetection>false") {
				body = duplicateWindow.ReplaceAllString(body, "")
			}
			c.expect(http.StatusOK, "PUT "+parent+"/"+entry[1]+"?api-version=2021-05", body, "User-Agent", dotNetAgent, "If-Match", "*")
		}
	}
}

func dotNetRule(schemaType, text string) string {
	return fmt.Sprintf(`<entry xmlns="http://www.w3.org/2005/Atom"><content type="application/xml">
<RuleDescription xmlns="http://schemas.microsoft.com/netservices/2010/10/servicebus/connect">
<Filter p4:type="CorrelationFilter" xmlns:p4="http://www.w3.org/2001/XMLSchema-instance"><Properties><KeyValueOfstringanyType>
<Key>p</Key><Value p4:type="l28:%s" xmlns:l28="http://www.w3.org/2001/XMLSchema">%s</Value>
</KeyValueOfstringanyType></Properties></Filter><Name>$Default</Name></RuleDescription></content></entry>`, schemaType, text)
}

// testDotNetRuleValues expects each value back as it was sent, and to match the property that .NET makes of it.
func testDotNetRuleValues(c caller, node *harness.Node) {
	run(c.t, node, "topic", "create", "typed")
	run(c.t, node, "subscription", "create", "typed", "s")
	const rule = "/typed/Subscriptions/s/Rules/$Default?api-version=2021-05"
	for i, value := range []struct{ schemaType, text, property string }{
		{"duration", "PT1.2345678S", "timespan=12345678"},
		{"duration", "P10675199DT2H48M5.4775807S", "timespan=9223372036854775807"},
		{"duration", "-P10675199DT2H48M5.4775808S", "timespan=-9223372036854775808"},
		{"dateTime", "2031-03-04T05:06:07.1234567Z", "timestamp=2031-03-04T05:06:07.123Z"},
		{"dateTime", "2031-03-04T05:06:07", "timestamp=2031-03-04T05:06:07Z"},
		{"dateTime", "2032-03-04T07:06:07.5+02:00", "timestamp=2032-03-04T05:06:07.5Z"},
		{"dateTime", "9999-12-31T23:59:59.9999999", "timestamp=9999-12-31T23:59:59.999Z"},
		{"dateTime", "0001-01-01T00:00:00", "timestamp=0001-01-01T00:00:00Z"},
	} {
		c.expect(http.StatusOK, "PUT "+rule, dotNetRule(value.schemaType, value.text), "User-Agent", dotNetAgent, "If-Match", "*")
		if body := c.expect(http.StatusOK, "GET "+rule, "", "User-Agent", dotNetAgent).body; !strings.Contains(body, ">"+value.text+"</Value>") {
			c.t.Errorf("%s came back as %s", value.text, body)
		}
		must(node.Admin().GetRule(harness.Context(c.t), "typed", "s", "$Default", nil))(c.t)
		run(c.t, node, "send", "typed", "x", "--property", "p:"+value.property)
		same(c.t, "the messages up to "+value.text, must(node.Admin().GetSubscriptionRuntimeProperties(harness.Context(c.t), "typed", "s", nil))(c.t).ActiveMessageCount, int32(i+1))
	}
}
