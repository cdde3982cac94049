package source

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bundleguard/bundleguard/internal/apimetrics"
	"github.com/bundleguard/bundleguard/internal/churn"
)

func TestOtherWritersAreNotedOnlyWhenFleetExplainsLittle(t *testing.T) {
	secrets, events := schema.GroupResource{Resource: "secrets"}, schema.GroupResource{Resource: "events"}
	activity := &apimetrics.Activity{
		Writes: map[schema.GroupResource]int64{secrets: 100, events: 5},
		Bytes:  map[schema.GroupResource]int64{secrets: 1_000_000, events: 5000},
	}

	now := time.Now()
	var seen []churn.Group
	notes := func(stored, secondsAgo int64) string {
		point := churn.Point{Unix: now.Unix() - secondsAgo, Totals: churn.Totals{StoredBytes: stored}}
		answer := Answer{
			Churn: churn.Stats{
				Until:    now,
				Kinds:    seen,
				Timeline: churn.Timeline{StepSeconds: 1, Points: []churn.Point{point}},
			},
		}
		answer.noteOtherWriters(activity, now)
		return strings.Join(answer.Coverage.Notes, " ")
	}
	require.Contains(t, notes(1000, 0), "The busiest other resources are secrets and events")
	require.Contains(t, notes(5_000_000, 3600), "of which the guard saw 0 B")
	require.Empty(t, notes(5_000_000, 0))
	seen = []churn.Group{{Name: "Secret", WrittenRate: 100}}
	require.Empty(t, notes(1000, 0), "a kind that the guard sees is no other writer")
}
