package report

import (
	"os"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bundleguard/bundleguard/internal/churn"
	"github.com/bundleguard/bundleguard/internal/cmd/source/guardhistory"
	"github.com/bundleguard/bundleguard/internal/cmd/top"
	"github.com/bundleguard/bundleguard/internal/history"
)

func TestTheOpeningGivesTheSavingAndEtcdAtItsFullest(t *testing.T) {
	day := func(n int) history.Span {
		start := time.Date(2026, 3, n, 0, 0, 0, 0, time.UTC)
		return history.Span{Since: start, Until: start.AddDate(0, 0, 1)}
	}
	period := &guardhistory.Period{Summary: &history.Summary{
		Span:   history.Span{Since: day(1).Since, Until: day(3).Until},
		Totals: churn.Totals{Writes: 9, WrittenBytes: 4 << 20, AvoidedBytes: 3 << 20},
		// The quota was raised, so the largest size is not the nearest to it.
		Sizes: []history.Size{
			{Span: day(1), Bytes: 1 << 30}, {Span: day(2), Bytes: 3 << 29},
			{Span: day(3), Bytes: 2 << 30, Quota: 8 << 30},
		},
	}}
	content := Content{Ranking: &top.Ranking{History: period}}
	assert.Equal(t, "From 1 Mar 00:00 to 4 Mar 00:00 UTC, bundleguard avoided storing 3.00 MiB of the "+
		"4.00 MiB written to etcd, the cluster's database. At its fullest, on 2 Mar, etcd took 1.50 GiB, "+
		"which is 75% of an assumed quota of 2.00 GiB; at 100% the cluster stops accepting changes.", content.Opening())

	period.AvoidedBytes, period.AvoidableBytes, period.Gaps = 0, 1<<20, []string{"No guard was running."}
	period.Sizes = []history.Size{{Span: day(1), Bytes: 1 << 30, NoQuota: true}}
	assert.Regexp(t, `avoided nothing, .* storing 1.00 MiB .* have gaps\)\. .* only its disk limits it`,
		content.Opening())

	period.Sizes = nil
	assert.Contains(t, content.Opening(), "was not measured")
}

func TestEveryDottedKeyOfTheConfigHasAnExplanation(t *testing.T) {
	page, err := os.ReadFile("../../../docs/configuration.md")
	require.NoError(t, err)
	keys := regexp.MustCompile("(?m)^\\| `(\\w+\\.\\w+)`").FindAllSubmatch(page, -1)
	require.NotEmpty(t, keys)
	for _, key := range keys {
		assert.Len(t, settingsIn(key[1]), 1, "%s", key[1])
	}
	assert.Empty(t, settingsIn([]byte("It is over its budget. Other kinds pass.")))
}
