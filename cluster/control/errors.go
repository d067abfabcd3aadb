package control

import (
	"errors"
	"slices"
)

// Error is a failure that the caller acts on, so errors.Is must recognize it on the other node.
type Error struct{ Code, Text string }

func (e *Error) Error() string { return e.Text }

// Is compares codes, since the text may have gained some context on its way.
func (e *Error) Is(target error) bool {
	other, coded := target.(*Error)
	return coded && other.Code == e.Code
}

// HasCode reports whether err is an Error with that code.
func HasCode(err error, code string) bool { return errors.Is(err, &Error{Code: code}) }

// The errors with a code. The first release sends no codes and compares these texts, so a handler
// returns them unwrapped, and they must never change.
var (
	ErrNotLeader = &Error{"not-leader", "that node is no longer the leader"}
	ErrRemoved   = &Error{"removed", "this node was removed from its cluster: to add it again, start it with an empty data folder"}

	knownByText = []*Error{ErrNotLeader, ErrRemoved}
)

func replyOf(err error) reply {
	if coded, isCoded := errors.AsType[*Error](err); isCoded {
		return reply{Error: err.Error(), Code: coded.Code}
	}
	return reply{Error: err.Error()}
}

func (r reply) err() error {
	if r.Code != "" {
		return &Error{r.Code, r.Error}
	}
	if at := slices.IndexFunc(knownByText, func(known *Error) bool { return known.Text == r.Error }); at >= 0 {
		return knownByText[at]
	}
	return errors.New(r.Error)
}
