package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/fleetsim"
	"github.com/bundleguard/bundleguard/test/spread"
)

// replicas runs the same simulated rollout with no guard, one and two.
func (b *bench) replicas(ctx context.Context) error {
	heading("A rollout of a 0.7 MB Bundle to 100 simulated clusters",
		"Replicas", "Bundle rewrites", "Into etcd", "Saving", "Refusals", "Longest lag of the count", "Finished after")
	var unguarded float64
	for n := range 3 {
		journal, stored, took, err := b.rollOut(ctx, n)
		if err != nil {
			return err
		}
		if n == 0 {
			unguarded = stored
		}
		row(fmt.Sprint(n), fmt.Sprint(len(journal.Rewrites)), fmt.Sprintf("%.1f MB", stored/1e6),
			fmt.Sprintf("%.0f%%", 100-100*stored/unguarded),
			fmt.Sprint(journal.Refusals()), fmt.Sprintf("%.1f s", journal.Lag().Seconds()),
			fmt.Sprintf("%.1f s", took.Seconds()))
	}
	return nil
}

func (b *bench) rollOut(
	ctx context.Context,
	replicas int,
) (journal fleetsim.Journal, stored float64, took time.Duration, err error) {
	options := fleetsim.Options{
		Namespace: fmt.Sprint("replicas-", replicas),
		Clusters:  100,
		GitRepo:   true,
		Pace:      fleetsim.RecordedPace(),
	}
	fleet, err := fleetsim.Start(ctx, b.cluster, options)
	if err != nil {
		return journal, 0, 0, err
	}
	defer func() { err = errors.Join(err, fleet.Stop()) }()
	if replicas > 0 {
		// They end with the section's cluster.
		hooks := cluster.HookOptions{Namespaces: options.Namespaces()}
		if _, err := spread.Start(ctx, b.cluster, replicas, cluster.GuardOptions{Hooks: hooks}); err != nil {
			return journal, 0, 0, err
		}
	}

	before, errBefore := b.cluster.Etcd(ctx)
	start := time.Now()
	err = errors.Join(errBefore, fleet.Apply(ctx, "app", 700_000),
		fleet.Await(ctx, 5*time.Minute, options.Clusters, ""))
	took = time.Since(start)
	after, errAfter := b.cluster.Etcd(ctx)
	return fleet.Journal(), float64(after.Since(before).PutBytes), took, errors.Join(err, errAfter)
}
