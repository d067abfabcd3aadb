package client

import (
	"strings"
	"testing"
)

func TestAConnectionStringInQuotes(t *testing.T) {
	plain := DevConnectionString(DevPort)
	want, _ := ParseConnectionString(plain)
	for _, text := range []string{`"` + plain + `"`, " '" + plain + ";'\r\n", "“" + plain + "”", `"` + plain + `";EntityPath=`} {
		if got, err := ParseConnectionString(text); err != nil || got != want {
			t.Errorf("%s gave %+v, %v", text, got, err)
		}
	}
	for text, cause := range map[string]string{"BUS=" + plain: "in front of", `"` + plain: "in front of", `Endpoint="sb://localhost"`: "no quotes"} {
		if _, err := ParseConnectionString(text); err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), DevKey) {
			t.Errorf("%s gave %v", text, err)
		}
	}
}
