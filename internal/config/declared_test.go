package config

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/budget"
	"github.com/bundleguard/bundleguard/internal/fleet"
)

func TestAnEntryGivesItsKindItsLimits(t *testing.T) {
	config := parse(t, `kinds:
- {group: a.io, kind: Full, resource: fulls, above: 70%, refresh: 5s, updates: {bytes: 1Mi}, creates: {selector: a=b}}
- {group: a.io, kind: Bare, resource: bares, noise: [status.at]}`)

	selector, err := labels.Parse("a=b")
	require.NoError(t, err)
	assert.Equal(t, KindLimits{
		Refresh:        5 * time.Second,
		Updates:        budget.KindBudget{Bytes: 1 << 20, BytesPerSecond: 16 << 10},
		Creates:        budget.KindBudget{Bytes: 8 << 20, BytesPerSecond: 16 << 10},
		CreateSelector: selector,
		Above:          0.7,
	}, config.For(fleet.Object{Kind: "Full.a.io"}).KindLimits)
	assert.Equal(t, KindLimits{Refresh: 30 * time.Second}, config.For(fleet.Object{Kind: "Bare.a.io"}).KindLimits)
	assert.Zero(t, config.For(fleet.Object{Kind: fleet.Bundle}).KindLimits)

	full, bare := config.Kinds.Get("a.io", "Full"), config.Kinds.Get("a.io", "Bare")
	for _, class := range []dedupe.Class{dedupe.Noise, dedupe.Change} {
		assert.True(t, full.Update.Allows(class, fleet.Throttle) && full.Status.Allows(class, fleet.Throttle), class)
		assert.False(t, bare.Update.Allows(class, fleet.Throttle) || bare.Status.Allows(class, fleet.Throttle), class)
	}
}

func TestAboveWithNothingToHoldBackGetsAWarning(t *testing.T) {
	const entry = "kinds: [{kind: ConfigMap, resource: configmaps, above: 70%, noise: [data.at]"
	assert.Len(t, parse(t, entry+"}]").Warnings(noon), 1)
	assert.Empty(t, parse(t, entry+", updates: {bytes: 1Mi}}]").Warnings(noon))
}
