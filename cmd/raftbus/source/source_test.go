package source

import (
	"testing"

	"raftbus/cmd/raftbus/client"
)

func TestAzureIsAdministeredOnPort443(t *testing.T) {
	for endpoint, want := range map[string]string{
		"shop.servicebus.windows.net/": "shop.servicebus.windows.net:443", "bus.example.com": "bus.example.com:5671", "a.servicebus.test:9": "a.servicebus.test:9",
	} {
		c, err := client.New(client.Config{ConnectionString: "Endpoint=sb://" + endpoint + ";SharedAccessKeyName=a;SharedAccessKey=b"})
		if err != nil {
			t.Fatal(err)
		}
		if got := administrationAddress(c); got != want {
			t.Errorf("%s is administered at %s", endpoint, got)
		}
	}
}
