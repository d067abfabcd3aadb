// Package overload runs the shapes of package greedy against real nodes whose memory and disk are
// capped, beside a client of an unrelated queue. It needs Linux, and the build tag overload.
//
//	go test -tags overload ./test/overload
//	go test -tags overload ./test/overload -run '^$' -bench . -benchtime 1x
package overload
