package dedupe_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"

	"github.com/bundleguard/bundleguard/dedupe"
)

func TestRulesReachOutsideStatusAndUndoPutsAllBack(t *testing.T) {
	rules, err := dedupe.NewRules([]dedupe.Rule{
		{Path: "lastUsedAt", Class: dedupe.Noise}, {Path: "metadata.annotations.example.com/seen", Class: dedupe.Noise},
		{Path: "a/b", Class: dedupe.Noise}, {Path: "spec.hosts", Class: dedupe.Change, Unordered: true},
		{Path: "status.at", Class: dedupe.Noise},
	})
	require.NoError(t, err)
	annotated := func(annotations string) string { return `{"metadata":{"annotations":{` + annotations + `}}}` }
	for _, c := range []struct {
		stored, incoming string
		class            dedupe.Class
		path             string
	}{
		{`{"lastUsedAt":"1"}`, `{"lastUsedAt":"2"}`, dedupe.Noise, "lastUsedAt"},
		{`{"kind":"Token"}`, `{"kind":"Token","lastUsedAt":"2"}`, dedupe.Noise, "lastUsedAt"},
		{`{"a/b":1}`, `{}`, dedupe.Noise, "a/b"},
		{`{"spec":{"hosts":[1,2]},"status":{"at":1}}`, `{"spec":{"hosts":[2,1]},"status":{"at":2}}`, dedupe.Noise,
			"spec.hosts"},
		{`{"spec":{"hosts":[1,2]}}`, `{"spec":{"hosts":[2,3]}}`, dedupe.Change, "spec.hosts"},
		{`{"spec":{"hosts":[]}}`, `{"spec":{}}`, dedupe.Change, "spec.hosts"},
		{annotated(`"example.com/seen":"1"`), annotated(`"example.com/seen":"2"`), dedupe.Noise,
			"metadata.annotations.example.com/seen"},
		{annotated(`"example.com/seen.by":"1"`), annotated(`"example.com/seen.by":"2"`), dedupe.Change,
			"metadata.annotations.example.com/seen.by"},
		{annotated(`"example":"1"`), annotated(`"example":"2"`), dedupe.Change, "metadata.annotations.example"},
	} {
		stored, incoming := read(t, c.stored, c.incoming)
		result := dedupe.Compare(stored, incoming, dedupe.Whole, rules)
		assert.Equal(t, c.class, result.Class, c.incoming)
		assert.Equal(t, c.path, result.Paths[0])
		alone := dedupe.Compare(incoming, incoming, dedupe.Whole, rules)
		assert.True(t, c.class != dedupe.Noise || alone.Before == result.Before, "noise changed the fingerprint of %s",
			c.incoming)

		patch, err := jsonpatch.DecodePatch(dedupe.Undo(stored, incoming, dedupe.Whole))
		require.NoError(t, err)
		undone, err := patch.Apply([]byte(c.incoming))
		require.NoError(t, err)
		assert.JSONEq(t, c.stored, string(undone))
	}
}

func TestUndoLeavesAloneWhatTheRequestCannotChange(t *testing.T) {
	stored, incoming := read(t, `{"metadata":{"generation":1,"managedFields":[1]},"spec":1,"status":1}`,
		`{"metadata":{"managedFields":[2]},"spec":2,"status":2}`)
	const owners = `{"op":"add","path":"/metadata/managedFields","value":[1]}]`
	assert.Equal(t, `[{"op":"add","path":"/spec","value":1},`+owners,
		string(dedupe.Undo(stored, incoming, dedupe.Main)))
	assert.Equal(t, `[{"op":"add","path":"/status","value":1},`+owners,
		string(dedupe.Undo(stored, incoming, dedupe.Status)))
}
