package placement

import (
	"slices"

	"raftbus/cluster/directory"
	"raftbus/fsm/model"
)

// Expected is a namespace as the caller last saw it. An update is refused if anything that is
// given here is otherwise by then, so that it cannot undo a change that the caller has not seen.
type Expected struct {
	ID       string    `json:"id,omitempty"`
	Replicas *int      `json:"replicas,omitempty"`
	Hosts    *[]string `json:"hosts,omitempty"`
}

func (e *Expected) check(record *directory.Record) error {
	switch {
	case e == nil:
		return nil
	case e.ID != "" && e.ID != record.ID:
		return errMadeAgain(record.Name)
	case e.Replicas != nil && *e.Replicas != record.Replicas, e.Hosts != nil && !slices.Equal(*e.Hosts, record.Hosts):
		return model.Errorf(model.Conflict, "The namespace %s was changed by another request since it was read. Nothing was saved.", record.Name)
	default:
		return nil
	}
}
