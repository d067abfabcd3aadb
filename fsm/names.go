package fsm

import (
	"raftbus/fsm/filter"
	"raftbus/fsm/model"
)

// CheckNamesAt refuses the valid name of a new entity or rule if it needs a later machine version.
// The path is zero where only rules are new.
func CheckNamesAt(version uint32, path model.Path, rules ...filter.Rule) *model.Error {
	if version >= Version2 {
		return nil
	}
	if name := model.NameBeyondVersion1(path, rules...); name != "" {
		return NeedsFinalize("The name '" + name + "'")
	}
	return nil
}
