package console

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func request(method, name string) *httptest.ResponseRecorder {
	recorder := httptest.NewRecorder()
	Handler().ServeHTTP(recorder, httptest.NewRequest(method, prefix+name, nil))
	return recorder
}

func TestEveryFileHasATypeAndThePolicy(t *testing.T) {
	files, err := assets.ReadDir("assets")
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range files {
		answer := request(http.MethodGet, file.Name())
		if answer.Code != http.StatusOK || answer.Header().Get("Content-Type") == "" || answer.Header().Get("Content-Security-Policy") != policy {
			t.Errorf("%s: status %d, headers %v", file.Name(), answer.Code, answer.Header())
		}
	}
	if page := request(http.MethodGet, "").Body.String(); !strings.Contains(page, "<title>raftbus</title>") {
		t.Errorf("the folder's page is %q", page)
	}
}

func TestNothingElseIsServed(t *testing.T) {
	for _, name := range []string{"missing.js", "../console.go", "."} {
		if code := request(http.MethodGet, name).Code; code != http.StatusNotFound {
			t.Errorf("GET %s: status %d", name, code)
		}
	}
	if code := request(http.MethodPost, "").Code; code != http.StatusMethodNotAllowed {
		t.Errorf("POST: status %d", code)
	}
}
