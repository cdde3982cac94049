package usage_test

import (
	"testing"

	"github.com/bundleguard/bundleguard/test/golden"
)

func TestGoldenUsage(t *testing.T) {
	s := golden.New(t)
	s.Snapshot("etcd.db")
	s.Commands("table", "usage etcd.db --limit 4", "usage etcd.db --limit 1 -n apps")
	s.Commands("wide", "usage etcd.db --limit 4 -o wide")
	s.Commands("json", "usage etcd.db --limit 2 -o json")
	s.Commands("yaml", "usage etcd.db --limit 2 -n apps -o yaml")
}
