package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/bundleguard/bundleguard/internal/admission"
	"github.com/bundleguard/bundleguard/internal/apimetrics"
	"github.com/bundleguard/bundleguard/internal/budget"
	"github.com/bundleguard/bundleguard/internal/churn"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/history"
	"github.com/bundleguard/bundleguard/internal/kube"
	"github.com/bundleguard/bundleguard/internal/review"
	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/fixture"
	"github.com/bundleguard/bundleguard/test/fleetsim"
	"github.com/bundleguard/bundleguard/test/spread"
)

// historyCost measures what the history takes of etcd, of a review and of the guard's memory.
func (b *bench) historyCost(ctx context.Context) error {
	heading("A month of history, with every GitRepo written all the time", "GitRepos", "Stored size",
		"Bytes that keep their GitRepo's name", "Time to encode", "Time between saves")
	var full history.Stored
	for _, repos := range []int{3, 20, 100, 500} {
		month, now := busyMonth(repos)
		start := time.Now()
		packed := month.Encode()
		took := time.Since(start)
		var err error
		full, err = history.Decode(packed)
		if err != nil {
			return err
		}
		named := full.Summarize(time.Time{}, now, func(s history.Subject) bool { return s.GitRepo != churn.Others })
		all := full.Summarize(time.Time{}, now, func(history.Subject) bool { return true })
		row(fmt.Sprint(repos), fmt.Sprintf("%.1f KB", float64(len(packed))/1e3),
			fmt.Sprintf("%d%%", 100*named.WrittenBytes/all.WrittenBytes),
			millis(took), fmt.Sprintf("%.1f min", float64(len(packed))/budget.ForHistory))
	}

	heading("What the history adds to the guard's work", "Work", "Time", "Allocated")
	j := history.NewRecorder(
		history.Options{State: func() history.State { return history.Paused }, Now: time.Now, Log: zap.NewNop()})
	decision := &admission.Decision{
		Time: time.Now(), Judged: true, Request: &review.Request{}, Mode: config.Enforce, StoredBytes: 1,
		Object: fleet.Object{Kind: fleet.Bundle, Workspace: "fleet-default", GitRepo: "fleet-default/shop"},
	}
	api, err := kube.NewCluster(b.cluster.Config, "")
	if err != nil {
		return err
	}
	for _, work := range []struct {
		name string
		do   func() error
	}{
		{"Counting 1,000 writes", func() error {
			for range 1000 {
				j.OnDecision(decision)
			}
			return nil
		}},
		{"Reading the API server's metrics", func() error { _, err := apimetrics.Read(ctx, api); return err }},
	} {
		const rounds = 7 // race adds three to warm up.
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		times, err := race(ctx, rounds, work.do)
		if err != nil {
			return err
		}
		runtime.ReadMemStats(&after)
		row(work.name, millis(times[0]),
			fmt.Sprintf("%.2f MB", float64(after.TotalAlloc-before.TotalAlloc)/(rounds+3)/1e6))
	}
	return b.historyWrites(ctx)
}

// historyTotals measures how near the history comes to what etcd stored of Fleet's kinds.
func (b *bench) historyTotals(ctx context.Context) error {
	heading("The history beside etcd, for a rollout of a 0.7 MB Bundle to 50 simulated clusters", "Replicas", "Mode",
		"etcd stored", "The history says")
	for _, replicas := range []int{1, 2} {
		for _, mode := range []config.Mode{config.Observe, config.Enforce} {
			if err := b.historyBesideEtcd(ctx, replicas, mode); err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *bench) historyBesideEtcd(ctx context.Context, replicas int, mode config.Mode) error {
	options := fleetsim.Options{
		Namespace: fmt.Sprint(mode, "-", replicas),
		Clusters:  50,
		GitRepo:   true,
		Pace:      fleetsim.RecordedPace(),
	}
	sim, err := fleetsim.Start(ctx, b.cluster, options)
	if err != nil {
		return err
	}
	guards, err := spread.Start(
		ctx,
		b.cluster,
		replicas,
		cluster.GuardOptions{
			Config: "mode: " + string(mode),
			Hooks:  cluster.HookOptions{Namespaces: options.Namespaces()},
		},
	)
	if err != nil {
		return err
	}
	before, err := b.cluster.Etcd(ctx)
	err = errors.Join(err, sim.Apply(ctx, "app", 700_000), sim.Await(ctx, 5*time.Minute, options.Clusters, ""),
		sim.Stop())
	// The history is read from what the guards leave behind.
	for _, guard := range guards.Guards {
		err = errors.Join(err, guard.Signal(syscall.SIGTERM), guard.Wait())
	}
	after, errAfter := b.cluster.Etcd(ctx)
	byResource, errEtcd := b.cluster.EtcdHistory(ctx, before, after)
	kept, errKept := history.Load(ctx, b.cluster.Clientset.CoreV1().ConfigMaps(guards.Guards[0].Namespace))
	stored := float64(
		byResource["bundles"].Bytes + byResource["bundledeployments"].Bytes + byResource["gitrepos"].Bytes)
	said := float64(kept.Summarize(time.Time{}, time.Now(), func(history.Subject) bool { return true }).StoredBytes)
	row(fmt.Sprint(replicas), string(mode), fmt.Sprintf("%.1f MB", stored/1e6),
		fmt.Sprintf("%.1f MB (%+.1f%%)", said/1e6, 100*(said/stored-1)))
	return errors.Join(err, errAfter, errEtcd, errKept, guards.Stop(ctx))
}

// busyMonth gives the n-th GitRepo an n-th of the first one's bytes.
func busyMonth(repos int) (month history.Stored, now time.Time) {
	rng, now := rand.New(rand.NewPCG(1, 1)), time.Now()
	var h history.History
	for age := history.Reach; age >= 0; age -= min(history.Resolution(age), 6*time.Hour) {
		step := history.Step{Span: history.At(now.Add(-age)), Mode: config.Enforce}
		for repo := range int64(repos) {
			for _, kind := range []string{"Bundle", "BundleDeployment", "GitRepo"} {
				t := churn.Totals{
					Writes:       rng.Int64N(1000),
					Deferred:     rng.Int64N(100),
					StoredBytes:  rng.Int64N(1e8 / (repo + 1)),
					AvoidedBytes: rng.Int64N(1e8 / (repo + 1)),
				}
				t.WrittenBytes = t.StoredBytes + t.AvoidedBytes
				step.Rows = append(
					step.Rows,
					history.Row{
						Subject: history.Subject{
							Namespace: "fleet-default",
							GitRepo:   fmt.Sprint("fleet-default/shop-", repo),
							Kind:      kind,
						},
						Totals: t,
					},
				)
			}
		}
		h.Steps, h.Sizes = append(h.Steps, step),
			append(h.Sizes, history.Size{Span: step.Span, Bytes: rng.Int64N(2 << 30)})
	}
	return month.With(now, history.Batch{History: h}, false), now
}

// historyWrites reads from etcd what a guard that is never idle stores of its own.
func (b *bench) historyWrites(ctx context.Context) error {
	const span = 2 * time.Minute
	guard, err := b.cluster.StartGuard(ctx, cluster.GuardOptions{})
	if err != nil {
		return err
	}
	before, err := b.cluster.Etcd(ctx)
	if err != nil {
		return err
	}
	for i := range int(span / time.Second) {
		if err := b.cluster.Client.Create(ctx, fixture.NewBundle("default", fmt.Sprint("shop-", i), 0)); err != nil {
			return err
		}
		time.Sleep(time.Second)
	}
	after, err := b.cluster.Etcd(ctx)
	if err != nil {
		return err
	}
	stored, err := b.cluster.EtcdHistory(ctx, before, after)
	fmt.Printf("\nWith a write every second, a new guard saved its history %d times in %s, at %.1f KB a minute. "+
		"Its allowance is %.1f KB a minute.\n",
		stored["configmaps"].Writes, span, float64(stored["configmaps"].Bytes)/span.Minutes()/1e3,
		budget.ForHistory/1e3)
	return errors.Join(err, guard.Stop(ctx))
}
