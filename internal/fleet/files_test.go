package fleet_test

import (
	"reflect"
	"testing"

	"github.com/bundleguard/bundleguard/internal/fleet"
)

func TestLargestFiles(t *testing.T) {
	doc := document(t, []byte(`{"spec":{"resources":[{"name":"a","content":"1"},{"name":"b","content":"\n\n"},{"name":"c"},{"name":"d","content":"123"}]}}`))
	if got, want := fleet.LargestFiles(doc, 2), []fleet.File{{Name: "b", Bytes: 4}, {Name: "d", Bytes: 3}}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v", got)
	}
}
