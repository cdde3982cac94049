package config

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAQuotaIsSetAssumedOrNone(t *testing.T) {
	for text, want := range map[string]struct {
		bytes int64
		words string
	}{
		"{}":                  {2 << 30, "an assumed quota of 2.00 GiB"},
		"etcd: {quota: 8Gi}":  {8 << 30, "a quota of 8.00 GiB"},
		"etcd: {quota: none}": {0, "no quota"},
	} {
		quota := parse(t, text).EtcdQuota
		assert.Equal(t, want.bytes, quota.Bytes(), text)
		assert.Equal(t, want.words, quota.String(), text)
		assert.Equal(t, quota, QuotaOf(quota.Fields()), text)
	}
}

func TestKineHasNoQuotaAndTakesLargerRequests(t *testing.T) {
	onEtcd := parse(t, "{totalBudget: {bytesPerSecond: 256Mi}, size: {limit: 1.8Mi}, namespaces: {a: {mode: warn}}}")
	onKine := onEtcd.OnKine()
	assert.Len(t, onEtcd.Warnings(time.Now()), 2)
	assert.Empty(t, onKine.Warnings(time.Now()))
	assert.EqualValues(t, APIServerLimit, onKine.Namespaces["a"].EtcdLimit)
	assert.EqualValues(t, 1<<20, parse(t, "size: {etcdLimit: 1Mi}").OnKine().EtcdLimit)
}
