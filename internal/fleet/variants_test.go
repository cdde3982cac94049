package fleet_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/fleet"
)

func TestAPollIsNoiseOnlyWhileItsStoredTimeIsRecentAndSteersNothing(t *testing.T) {
	sized := func(size int, clock, commit string) []byte {
		const repo = `{"status":{"lastPollingTriggered":"2026-01-01T%sZ","pollingCommit":%q,"resources":["%*s"]}}`
		return fmt.Appendf(nil, repo, clock, commit, size, "")
	}
	poll := func(clock, commit string) []byte { return sized(600_000, clock, commit) }
	for name, c := range map[string]struct {
		stored, incoming []byte
		want             dedupe.Class
	}{
		"the next poll":            {poll("10:00:00", "a"), poll("10:00:15", "a"), dedupe.Noise},
		"just under two minutes":   {poll("10:00:00", "a"), poll("10:01:59", "a"), dedupe.Noise},
		"two minutes":              {poll("10:00:00", "a"), poll("10:02:00", "a"), dedupe.Change},
		"a clock that is set back": {poll("10:00:00", "a"), poll("09:00:00", "a"), dedupe.Change},
		"a small GitRepo":          {sized(5000, "10:00:00", "a"), sized(5000, "10:00:01", "a"), dedupe.Change},
		"100 KB after 15 s":        {sized(100_000, "10:00:00", "a"), sized(100_000, "10:00:15", "a"), dedupe.Noise},
		"100 KB after 30 s":        {sized(100_000, "10:00:00", "a"), sized(100_000, "10:00:30", "a"), dedupe.Change},
		"a new commit":             {poll("10:00:00", "a"), poll("10:00:15", "b"), dedupe.Change},
		"the first poll":           {[]byte(`{"status":{"pollingCommit":"a"}}`), poll("10:00:15", "a"), dedupe.Change},
		"before Fleet v0.14":       {poll("10:00:00", ""), poll("10:00:15", ""), dedupe.Change},
	} {
		assert.Equal(t, c.want, classOf(t, fleet.GitRepo, c.stored, c.incoming), name)
	}
}
