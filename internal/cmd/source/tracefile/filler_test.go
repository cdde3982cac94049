package tracefile

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/rawjson"
)

func TestFillerKeepsSizeAndEqualityAndNoValue(t *testing.T) {
	object, err := json.Marshal(json.RawMessage(`{"kind":"Secret","data":{"hunter2":"a<b\"é"},
		"metadata":{"name":"kept","annotations":{"a":"hunter2","b":"hunter2"},
			"managedFields":[{"fieldsV1":{"f:hunter2":{}}}]},
		"spec":{"pin":20202020,"helm":{"values":{"hunter2":["2026-01-02T03:04:05Z",20202020]}}},
		"status":{"ready":3,"message":"hunter2"}}`))
	require.NoError(t, err)
	kind := config.Defaults().Kinds.Get("", "Secret")
	filled, err := newFiller().object(kind, object)
	require.NoError(t, err)
	again, err := newFiller().object(kind, object)
	require.NoError(t, err)

	annotation := func(object []byte, key string) string {
		return string(rawjson.Get(object, "metadata", "annotations", key))
	}
	require.Len(t, filled, len(object))
	require.NotRegexp(t, `hunter2|20202020|2026|é`, string(filled))
	require.Regexp(t, `"name":"kept".*"ready":3`, string(filled))
	require.Equal(t, annotation(filled, "a"), annotation(filled, "b"))
	require.NotEqual(t, annotation(filled, "a"), annotation(again, "a"), "two traces share a salt")
}

func TestShortValuesStayApart(t *testing.T) {
	f, seen := newFiller(), map[string]bool{}
	for c := 'a'; c <= 'z'; c++ {
		seen[f.text(string(c))] = true
	}
	for n := range 8 {
		seen[f.fill(fmt.Sprint(n), 1, digits)] = true
	}
	require.Len(t, seen, 26+8)
}
