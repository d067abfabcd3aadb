package entities

import (
	"strings"
	"testing"

	"raftbus/fsm/model"
)

func TestSplitKeepsEachNamespaceWithItsLineNumbers(t *testing.T) {
	file, err := Split([]byte(`{"userconfig": {"Namespaces": [
		{"Name": "sbemulatorns"}, // the emulator's
		{"name": "Billing",
		 "Queues": [{"Name": "q", "Properties": {"LockDuration": "soon"}},]},
	]}}`))
	if err != nil || len(file.Parts) != 2 || file.Parts[0].Name != "default" || file.Parts[1].Name != "billing" {
		t.Fatalf("%+v, %v", file, err)
	}
	if _, err := PlanNew(file.Parts[1].Content, model.Premium); err == nil || !strings.HasPrefix(err.Error(), `line 4: Queues["q"]`) {
		t.Errorf("the fault is %v", err)
	}
	if one, err := Split(wrap(`"Name": "not a label"`)); one != nil || err != nil {
		t.Errorf("a file with one namespace gave %+v, %v", one, err)
	}
}

func TestSplitRefusesNamesThatAreMissingWrongOrRepeated(t *testing.T) {
	for namespaces, want := range map[string]string{
		`{"Name": "a"}, {}`:                             "needs a Name",
		`{"Name": "a"}, 7`:                              "expected an object",
		`{"Name": "a"}, {"Name": "A"}`:                  "twice",
		`{"Name": "default"}, {"Name": "sbemulatorns"}`: "twice",
		`{"Name": "a"}, {"Name": "b.example.com"}`:      "letters, digits and hyphens",
	} {
		if _, err := Split([]byte(`{"UserConfig": {"Namespaces": [` + namespaces + `]}}`)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", namespaces, err)
		}
	}
}
