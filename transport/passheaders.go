package transport

import (
	"encoding/json"
	"maps"
	"net/http"
	"strings"
)

// packedHeader carries, as JSON, those headers of an answer that would not survive the way between two nodes.
// A REST receive makes a header of each of a message's properties. net/http would change the case of their
// names, and the node that has passed the request on would take one that is named like its own for its own.
const packedHeader = "Raftbus-Packed"

// packingWriter is the ResponseWriter of a passed request. Call pack once the handler has returned.
type packingWriter struct {
	http.ResponseWriter
	packed bool
}

func (w *packingWriter) pack() {
	if w.packed {
		return
	}
	w.packed = true
	header, fragile := w.Header(), http.Header{}
	for name, values := range header {
		if name != http.CanonicalHeaderKey(name) || strings.HasPrefix(name, "Raftbus-") {
			fragile[name] = values
			delete(header, name)
		}
	}
	if len(fragile) > 0 {
		text, _ := json.Marshal(fragile) // It holds only strings.
		header.Set(packedHeader, string(text))
	}
}

func (w *packingWriter) WriteHeader(status int) {
	w.pack()
	w.ResponseWriter.WriteHeader(status)
}

func (w *packingWriter) Write(data []byte) (int, error) {
	w.pack()
	return w.ResponseWriter.Write(data)
}

// Unwrap is for http.ResponseController.
func (w *packingWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// unpackHeaders moves what a packingWriter has packed into the headers for the client.
func unpackHeaders(from, to http.Header) error {
	text := from.Get(packedHeader)
	if text == "" {
		return nil
	}
	from.Del(packedHeader)
	var fragile http.Header
	err := json.Unmarshal([]byte(text), &fragile)
	maps.Copy(to, fragile)
	return err
}
