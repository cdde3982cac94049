package dedupe_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bundleguard/bundleguard/dedupe"
)

func TestDiffGivesTheValuesAtEachPath(t *testing.T) {
	rules, err := dedupe.NewRules(nil, "values")
	require.NoError(t, err)
	stored, err := dedupe.Read([]byte(`{"gone":1,"list":[1,2,3],"order":["a","b"],"values":{"a":1,"b":1}}`), nil)
	require.NoError(t, err)
	incoming, err := dedupe.Read([]byte(`{"list":[5,2,6],"order":["b","a"],"values":{"a":2,"b":2}}`), nil)
	require.NoError(t, err)

	result, differences := dedupe.Diff(stored, incoming, dedupe.Whole, rules)
	assert.Equal(t, dedupe.Classify(stored, incoming, dedupe.Whole, rules), result)
	var got []string
	for i, path := range result.Paths {
		for _, d := range differences[i] {
			got = append(got, fmt.Sprintf("%s %s>%s %d %s", path, d.Before, d.After, d.Entry, d.ReorderedList))
		}
	}
	assert.Equal(t, []string{
		`gone 1> 0 `,
		`list[] 1>5 1 `, `list[] 3>6 3 `,
		`order[] "a">"b" 1 order`, `order[] "b">"a" 2 order`,
		`values {"a":1,"b":1}>{"a":2,"b":2} 0 `,
	}, got)
}
