package servicebus

import "context"

// The numbers of places of each kind.
const firstPlaces, furtherPlaces = 16, 12

// bulkyPlaces bounds the requests, over all connections, that are putting a large reply together.
//
// A request can keep its place for seconds: a peek does while a large send is placed. So a connection has or waits for
// only one of the first places at a time, and connections get those in turn, however many requests each has sent.
// Its other requests share the further places. Each channel holds one element for each place that is taken.
type bulkyPlaces struct{ first, further chan struct{} }

func newBulkyPlaces() bulkyPlaces {
	return bulkyPlaces{make(chan struct{}, firstPlaces), make(chan struct{}, furtherPlaces)}
}

// bulkyLine is where the requests of one connection wait.
type bulkyLine struct {
	places bulkyPlaces
	// head is full while a request has a first place, or waits for one.
	head chan struct{}
}

func (p bulkyPlaces) newLine() bulkyLine { return bulkyLine{p, make(chan struct{}, 1)} }

// enter waits for a place, or until ctx ends.
func (l bulkyLine) enter(ctx context.Context) (leave func(), err error) {
	select {
	case l.head <- struct{}{}:
	case l.places.further <- struct{}{}:
		return func() { <-l.places.further }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	select {
	case l.places.first <- struct{}{}:
		return func() {
			<-l.places.first
			<-l.head
		}, nil
	case <-ctx.Done():
		<-l.head
		return nil, ctx.Err()
	}
}
