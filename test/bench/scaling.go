package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/fixture"
	"github.com/bundleguard/bundleguard/test/reviews"
)

const trackedObjects = 100_000

// crowd makes the progress writes of any number of Bundles, which take room in both of the guard's tables.
type crowd struct {
	template []byte
}

const crowdName = "crowd-00000000"

func newCrowd(size int) crowd {
	return crowd{progressWrite(crowdName, size).JSON()}
}

func (c crowd) review(n int) []byte {
	return bytes.ReplaceAll(c.template, []byte(crowdName), fmt.Appendf(nil, "crowd-%08d", n))
}

// track has a guard see one write for each of the first n small Bundles.
func (c caller) track(ctx context.Context, guard server, n int) error {
	const senders = 4
	small := newCrowd(0)
	group, ctx := errgroup.WithContext(ctx)
	for first := range senders {
		group.Go(func() error {
			for i := first; i < n && ctx.Err() == nil; i += senders {
				if err := c.send(guard.url+"/mutate", small.review(i)); err != nil {
					return err
				}
			}
			return ctx.Err()
		})
	}
	return group.Wait()
}

func (b *bench) scaling(ctx context.Context) error {
	b.cluster.StopAPIServer()
	if err := b.scalingWithObjects(ctx); err != nil {
		return err
	}
	return scalingWithStatus(ctx)
}

func (b *bench) scalingWithObjects(ctx context.Context) error {
	c, small := b.newCaller(), newCrowd(0)
	var writes, scrapes []func() error
	var guards []*cluster.Guard
	for _, objects := range []int{trackedObjects / 10, trackedObjects} {
		process, guard, err := b.startGuard(ctx, "")
		if err != nil {
			return err
		}
		if err := c.track(ctx, guard, objects); err != nil {
			return err
		}
		guards = append(guards, process)
		next := 0
		writes = append(writes, func() error {
			next = (next + 7919) % objects // A prime stride, so that no cache helps.
			return c.send(guard.url+"/mutate", small.review(next))
		})
		scrapes = append(scrapes, func() error { _, err := process.Metrics(ctx); return err })
	}

	heading("Ten times the objects", "Step", "10,000 objects", "100,000 objects")
	const rounds = 10_001
	before, errBefore := cpuTimes(ctx, guards)
	review, errRace := race(ctx, rounds, writes...)
	cpu, errAfter := cpuTimes(ctx, guards)
	if err := errors.Join(errBefore, errRace, errAfter); err != nil {
		return err
	}
	for i := range cpu {
		cpu[i] = (cpu[i] - before[i]) / rounds
	}
	row(append([]string{"a review over TLS"}, against(review)...)...)
	row(append([]string{"its CPU time, with the garbage collector's"}, against(cpu)...)...)
	scrape, err := race(ctx, 31, scrapes...)
	if err != nil {
		return err
	}
	row(append([]string{"a scrape of /metrics"}, against(scrape)...)...)
	growth := ratio(review[1], review[0])
	target(growth <= 1.1, fmt.Sprintf("%.2f times the time per review (the same, give or take a tenth)", growth))
	return nil
}

func cpuTimes(ctx context.Context, guards []*cluster.Guard) (times []time.Duration, err error) {
	for _, guard := range guards {
		metrics, err := guard.Metrics(ctx)
		if err != nil {
			return nil, err
		}
		times = append(times, time.Duration(metrics.Sum("process_cpu_seconds_total")*float64(time.Second)))
	}
	return times, nil
}

func scalingWithStatus(ctx context.Context) error {
	heading("Ten times the status entries, classed in process", "resourceKey", "1,000 entries", "10,000 entries")
	var worst float64
	for _, edit := range []struct {
		name  string
		class dedupe.Class
		apply func(keys []fixture.Resource)
	}{
		{"one entry differs", dedupe.Detail, func(keys []fixture.Resource) { keys[len(keys)/2].Name = "other" }},
		{"reversed", dedupe.Noise, slices.Reverse[[]fixture.Resource]},
	} {
		var steps []func() error
		for _, entries := range []int{1000, 10_000} {
			stored := reviews.Bundle("wide", 0).Progress(40, 100)
			for _, deployed := range fixture.Deployed(entries) {
				stored.Status.ResourceKey = append(stored.Status.ResourceKey, deployed.Resource)
			}
			incoming := stored.DeepCopy()
			edit.apply(incoming.Status.ResourceKey)
			steps = append(steps, classify(reviews.Status(stored, incoming), edit.class))
		}
		times, err := race(ctx, 101, steps...)
		if err != nil {
			return err
		}
		row(append([]string{edit.name}, against(times)...)...)
		worst = max(worst, ratio(times[1], times[0]))
	}
	target(worst <= 11, fmt.Sprintf("%.1f times the time (linear, give or take a tenth)", worst))
	return nil
}
