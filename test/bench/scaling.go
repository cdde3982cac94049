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

// fallBehind has the small Bundles from first up to end report from two clusters each, and then write twice.
func (c caller) fallBehind(ctx context.Context, guard server, first, end int) error {
	var writes []crowd
	for _, cluster := range []string{"east", "west"} {
		d := fixture.NewBundleDeployment(reviews.Bundle(crowdName, 0), "cluster-fleet-default-"+cluster+"-0123456789ab",
			cluster)
		report := reviews.Write{
			Kind:        "BundleDeployment",
			Subresource: "status",
			Stored:      fixture.JSON(d),
			Incoming:    fixture.JSON(d.Report(nil, nil)),
		}
		writes = append(writes, crowd{report.JSON()})
	}
	stored := reviews.Bundle(crowdName, 0).Progress(41, 100)
	stored.ResourceVersion = "101"
	second := crowd{reviews.Status(stored, stored.DeepCopy().Progress(42, 100)).JSON()}
	return c.sendEach(ctx, guard, first, end, append(writes, newCrowd(0), second)...)
}

// track has a guard see one write for each of the first n small Bundles.
func (c caller) track(ctx context.Context, guard server, n int) error {
	return c.sendEach(ctx, guard, 0, n, newCrowd(0))
}

// sendEach sends the writes of each Bundle from first up to end.
func (c caller) sendEach(ctx context.Context, guard server, first, end int, writes ...crowd) error {
	const senders = 4
	group, ctx := errgroup.WithContext(ctx)
	for sender := range senders {
		group.Go(func() error {
			for i := first + sender; i < end && ctx.Err() == nil; i += senders {
				for _, write := range writes {
					if err := c.send(guard.url+"/mutate", write.review(i)); err != nil {
						return err
					}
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
