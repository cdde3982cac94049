package top_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/bundleguard/bundleguard/test/golden"
	"github.com/bundleguard/bundleguard/test/story"
)

func TestGoldenTopOfAGuard(t *testing.T) {
	s := golden.New(t)
	top := "top" + s.Guard()
	s.Commands("guard", top, top+" -o wide", top+" -o csv", top+" -o rules")
	s.Commands("guard-behind", top+" bundle/shop-web")
	s.Commands("guard-json", top+" --limit 1 -o json")
	s.Commands("guard-replicas", top+s.Guard()+" --group-by gitrepo --sort-by size")

	since := top + " --since 1w"
	s.Commands("since", since, since+" -o wide --group-by kind --sort-by stored", since+" --group-by namespace -o csv",
		top+" --since 2h -n fleet-default", since+" --group-by writer", since+" --sort-by size")
	s.Commands("since-yaml", since+" -o yaml")
}

func TestGoldenTopOfASnapshot(t *testing.T) {
	s := golden.New(t)
	s.Snapshot("etcd.db")
	const top = "top --snapshot etcd.db"
	s.Commands("snapshot", top, top+" --group-by namespace -o csv", top+" bundle/shop-db", top+" secrets --limit 2")
}

func TestGoldenRulesForALoopAFightAndAFlood(t *testing.T) {
	writes, bulk := story.New(), strings.Repeat("x", 100_000)
	for n := range 40 {
		writes.Put("checker", "Mirror.example.com", "shop",
			fmt.Sprintf(`"spec":{"index":%q},"status":{"checkedAt":"2026-03-01T12:00:%02dZ"}`, bulk, n))
		writes.Put([]string{"autoscaler", "deployer"}[n%2], "Pool.example.com", "web",
			fmt.Sprintf(`"spec":{"template":%q,"replicas":%d}`, bulk, n%2))
		writes.PutWith("storage", "Replica.example.com", fmt.Sprintf("shop-r-%05d", n),
			`"labels":{"volume":"shop"},"ownerReferences":[{"kind":"Volume","name":"shop"}],`,
			fmt.Sprintf(`"spec":{"map":%q}`, bulk))
		writes.Now = story.Start.Add(time.Duration(n+1) * 2500 * time.Millisecond)
	}
	s := golden.New(t)
	s.Save("loops.jsonl", string(writes.Trace()))
	s.Commands("rules", "replay loops.jsonl -o rules")
}

// replay prints what top does, and a trace goes through the guard's own policy and sums.
func TestGoldenTopOfATrace(t *testing.T) {
	s := golden.New(t)
	s.Trace("trace.jsonl")
	const replay = "replay trace.jsonl"
	s.Commands("trace", replay, replay+" -o wide --mode observe", replay+" -o csv")
	s.Commands("trace-object", replay+" bundle/shop-web", replay+" configmaps -n apps", replay+" bundle/missing")
	s.Commands("trace-yaml", replay+" bd/shop-web -o yaml")

	s.Save("values.yaml", "kinds: [{kind: ConfigMap, resource: configmaps, size: {limit: 1Mi}}]")
	s.Commands("trace-rules", replay+" -o rules", replay+" -o rules --config values.yaml")

	// CSV has the rows alone, where a table would repeat the findings each time.
	var groups, orders []string
	for _, by := range []string{"writer", "gitrepo", "kind", "namespace", "owner", "bundle"} {
		groups = append(groups, replay+" -o csv --group-by "+by)
	}
	for _, by := range []string{"written", "rate", "stored", "avoided", "writes", "size"} {
		orders = append(orders, replay+" -o csv --limit 2 --sort-by "+by,
			replay+" -o csv --group-by kind --sort-by "+by)
	}
	s.Commands("trace-group-by", append(groups, replay+" configmaps --group-by writer -o wide")...)
	s.Commands("trace-sort-by", orders...)
}
