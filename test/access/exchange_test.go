package access

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"raftbus/test/harness"
)

// The requests are those that Azure.Identity 1.21 for .NET makes, which first asks port 443 for WebFinger.
func TestTheExchangeServesDotNet(t *testing.T) {
	t.Parallel()
	c, issuer := trusting(t, 1, "sender")
	node := c.Nodes[0]
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: node.TLSConfig(), DisableKeepAlives: true}}
	ask := func(path string, form url.Values, answer any) int {
		t.Helper()
		method := http.MethodGet
		if form != nil {
			method = http.MethodPost
		}
		request, err := http.NewRequest(method, "https://"+node.Addr+path, strings.NewReader(form.Encode()))
		harness.Must(t, err)
		request.Host = "bus.example.com"
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		response, err := client.Do(request)
		harness.Must(t, err)
		defer response.Body.Close()
		harness.Must(t, json.NewDecoder(response.Body).Decode(answer))
		return response.StatusCode
	}

	const realm, authority = "http://schemas.microsoft.com/rel/trusted-realm", "https://bus.example.com"
	var finger struct{ Links []struct{ Rel, Href string } }
	ask("/.well-known/webfinger?rel="+realm+"&resource="+authority, nil, &finger)
	if len(finger.Links) != 1 || finger.Links[0].Rel != realm || finger.Links[0].Href != authority {
		t.Errorf("WebFinger gave %+v", finger)
	}

	assertion := func(token string) url.Values {
		return url.Values{"client_assertion": {token + "\n"}, "client_assertion_type": {"urn:ietf:params:oauth:client-assertion-type:jwt-bearer"}}
	}
	with := func(form url.Values, name, value string) url.Values {
		form.Set(name, value)
		return form
	}
	token, key := issuer.Token("app", nil), createKey(t, node, "shop", "--entity", "idle", "--rights", "send")
	for name, test := range map[string]struct {
		form    url.Values
		refusal string
	}{
		"a token file":    {assertion(token), ""},
		"with claims":     {with(assertion(token), "claims", `{"access_token":{"xms_cc":{"values":["CP1"]}}}`), ""},
		"a secret":        {url.Values{"client_id": {"idle/shop"}, "client_secret": {key.PrimaryKey}}, ""},
		"a wrong secret":  {url.Values{"client_id": {"idle/shop"}, "client_secret": {"wrong"}}, "invalid_client"},
		"no credential":   {url.Values{}, "invalid_client"},
		"no role":         {assertion(issuer.Token("nobody", nil)), "invalid_client"},
		"another service": {with(assertion(token), "scope", "https://vault.azure.net/.default"), "invalid_scope"},
		"another grant":   {with(assertion(token), "grant_type", "password"), "unsupported_grant_type"},
	} {
		form := url.Values{"client_id": {"billing"}, "client_info": {"1"}, "grant_type": {"client_credentials"}, "scope": {"https://servicebus.azure.net/.default"}}
		maps.Copy(form, test.form)
		var answer struct {
			Token   string `json:"access_token"`
			Type    string `json:"token_type"`
			Seconds int    `json:"expires_in"`
			Error   string
		}
		switch status := ask("/adfs/oauth2/token", form, &answer); {
		case answer.Error != test.refusal || (status == http.StatusOK) != (test.refusal == ""), test.refusal != "" && answer.Token != "":
			t.Errorf("%s: got status %d and the error %q, want %q", name, status, answer.Error, test.refusal)
		case test.refusal != "":
		case answer.Type != "Bearer" || answer.Seconds < 3000 || answer.Seconds > 3600:
			t.Errorf("%s: got the type %q and %d seconds", name, answer.Type, answer.Seconds)
		default:
			harness.Must(t, fetch(t.Context(), node, http.MethodPost, "/idle/messages", "x", http.Header{"Authorization": {"Bearer " + answer.Token}}))
		}
	}
}
