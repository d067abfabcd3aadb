package transport

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
)

// largeHeaders cost about 2 MiB once they are parsed.
var largeHeaders = "POST /q HTTP/1.1\r\nHost: localhost\r\n" + strings.Repeat("a: b\r\n", 15_000)

func TestHalfSentHeadersCannotStopAnotherRequest(t *testing.T) {
	t.Parallel()
	d := openDoor(t, 0, nil)
	var stalled []net.Conn
	for used := int64(0); used < defaultHeaderBytes*3/4; used = d.headers.Used() {
		conn := d.dial()
		_, _ = io.WriteString(conn, largeHeaders)
		eventually(t, "the headers to be charged", func() bool { return d.headers.Used() > used+1800<<10 })
		stalled = append(stalled, conn)
	}
	for range 12 {
		_, _ = io.WriteString(d.dial(), largeHeaders)
	}
	conn := d.dial()
	post(conn, 1, 1)
	if got := answer(conn); !strings.Contains(got, "read 1: <nil>") {
		t.Errorf("a usual request got %q", got)
	}
	if got := answer(stalled[0]); strings.Contains(got, "HTTP") || strings.Contains(got, "timeout") {
		t.Errorf("the oldest stalled request got %q", got)
	}
	eventually(t, "the headers to fit", func() bool { return d.headers.Used() <= defaultHeaderBytes })
}

func TestHeadersAreChargedForTheirRequestAlone(t *testing.T) {
	t.Parallel()
	d := openDoor(t, 0, nil)
	conn := d.dial()
	answers := bufio.NewReader(conn)
	// As headers, this body would never fit.
	body := strings.Repeat("\n", 1<<20)
	for range 2 {
		_, _ = io.WriteString(conn, largeHeaders)
		eventually(t, "the headers to be charged", func() bool { return d.headers.Used() > 0 })
		_, _ = fmt.Fprintf(conn, "Content-Length: %d\r\n\r\n%s", len(body), body)
		response, err := http.ReadResponse(answers, nil)
		must(t, err)
		got, err := io.ReadAll(response.Body)
		must(t, err)
		must(t, response.Body.Close())
		if string(got) != "read 1048576: <nil>" {
			t.Fatalf("the request got %q", got)
		}
		eventually(t, "the memory to come back", func() bool { return d.headers.Used() == 0 })
	}
}
