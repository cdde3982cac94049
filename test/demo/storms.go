package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/fixture"
	"github.com/bundleguard/bundleguard/test/fleetsim"
)

const (
	bundle    = "shop"
	waitLimit = 5 * time.Minute
)

// A storm is the record of one storm on both clusters.
type storm struct {
	title    string
	readings []reading
}

// A reading is how far a storm has come on both clusters.
type reading struct {
	elapsed time.Duration
	sides   [2]side
}

type side struct {
	// bytes is etcd's own count, since the storm began.
	bytes          int64
	rewrites, held int
	// shown is the Bundle's count of ready clusters.
	shown string
}

func (s storm) last() reading { return s.readings[len(s.readings)-1] }

func (d *demo) commits(ctx context.Context) (storm, error) {
	const clusters, commits = 20, 5
	fmt.Print(`
1. Five commits to a repo of ten Bundles on 20 clusters
   Five of the Bundles are 0.7 MB. The third commit changes one of those, and the others change no Bundle.
   Fleet writes each commit's hash to every Bundle and BundleDeployment. The guard keeps the stored label
   of a Bundle that has not changed.
`)
	fleets, stop, err := d.simulate(ctx, fleetsim.Options{Namespace: "fleet-shop", Clusters: clusters, GitRepo: true})
	if err != nil {
		return storm{}, err
	}
	defer stop()
	var repo []*fixture.Bundle
	for i := range 10 {
		repo = append(repo, fixture.NewBundle("", fmt.Sprint("shop-part", i), []int{700_000, 30_000}[i%2]))
	}
	commit := func(n int) error {
		var both errgroup.Group
		for _, fleet := range fleets {
			both.Go(func() error {
				if err := fleet.Commit(ctx, n, repo...); err != nil {
					return err
				}
				return cluster.Poll(ctx, waitLimit, func(ctx context.Context) error {
					time.Sleep(time.Second) // Each look reads all the Bundles.
					return fleet.AtRest(ctx, len(repo)*clusters)
				})
			})
		}
		return both.Wait()
	}
	if err := commit(0); err != nil {
		return storm{}, err
	}
	origin, err := d.read(ctx, fleets, [2]side{})
	if err != nil {
		return storm{}, err
	}
	showHeading()
	start, readings := time.Now(), []reading{{}}
	for n := 1; n <= commits; n++ {
		if n == 3 {
			repo[0].Spec.Resources[0].Content += "# changed\n"
		}
		if err := commit(n); err != nil {
			return storm{}, err
		}
		r := reading{elapsed: time.Since(start)}
		r.sides, err = d.read(ctx, fleets, origin)
		if err != nil {
			return storm{}, err
		}
		showReading(r)
		readings = append(readings, r)
	}
	return storm{title: "Five commits, 10 Bundles, 20 clusters", readings: readings}, nil
}

func (d *demo) rollout(ctx context.Context) (storm, error) {
	fmt.Print(`
2. A healthy rollout: a 0.7 MB Bundle to 100 clusters
   Whenever a cluster moves on, the controller of Fleet v0.16.1 rewrites the Bundle to change a count,
   and gitjob the GitRepo. The guard defers those writes, and lets each change of state through.
`)
	fleets, stop, err := d.simulate(ctx,
		fleetsim.Options{Namespace: "fleet-default", Clusters: 100, GitRepo: true, Pace: fleetsim.RecordedPace()})
	if err != nil {
		return storm{}, err
	}
	defer stop()
	apply := func(fleet *fleetsim.Fleet) error { return fleet.Apply(ctx, bundle, 700_000) }
	readings, err := d.follow(ctx, fleets, apply, func(r reading) bool {
		return r.sides[0].shown == "100/100" && r.sides[1].shown == "100/100"
	})
	if err != nil {
		return storm{}, err
	}
	fmt.Printf("\n   Fleet was refused %d times.\n", fleets[1].Journal().Refusals())
	return storm{title: "Rollout to 100 clusters, 0.7 MB Bundle", readings: readings}, d.show(ctx, "top", "--url",
		d.guard.AdminURL(), "--limit", "3")
}

func (d *demo) sampleLoop(ctx context.Context) (storm, error) {
	fmt.Print(`
3. The sample loop of older Fleets: a 1 MB Bundle on one cluster, for half a minute
   Someone edits 25 deployed objects. The agent of Fleet v0.11.3 reports a random ten, its own
   write wakes it, and the controller copies each new ten into the Bundle.
`)
	pace := fleetsim.Pace{Compare: fleetsim.RecordedPace().Compare}
	fleets, stop, err := d.simulate(ctx,
		fleetsim.Options{Namespace: "fleet-local", Clusters: 1, Release: fleetsim.V011, Pace: pace})
	if err != nil {
		return storm{}, err
	}
	defer stop()
	for _, fleet := range fleets {
		if err := fleet.Apply(ctx, bundle, 1_000_000); err != nil {
			return storm{}, err
		}
		if err := fleet.Await(ctx, waitLimit, 1, ""); err != nil {
			return storm{}, err
		}
	}
	drift := func(fleet *fleetsim.Fleet) error {
		fleet.Drift(bundle, 25)
		return nil
	}
	readings, err := d.follow(ctx, fleets, drift, func(r reading) bool { return r.elapsed >= 30*time.Second })
	if err != nil {
		return storm{}, err
	}
	showSecondHalf(readings)
	return storm{title: "Sample loop, 1 MB Bundle", readings: readings}, nil
}

// simulate starts the same Fleet on both clusters.
func (d *demo) simulate(ctx context.Context, o fleetsim.Options) (fleets [2]*fleetsim.Fleet, stop func(), err error) {
	ctx, stop = context.WithCancel(ctx)
	for i, c := range d.clusters {
		fleets[i], err = fleetsim.Start(ctx, c, o)
		if err != nil {
			stop()
			return fleets, nil, err
		}
	}
	return fleets, stop, nil
}

// follow sets off a storm on both clusters, and takes a reading every second until it is over.
func (d *demo) follow(
	ctx context.Context,
	fleets [2]*fleetsim.Fleet,
	begin func(*fleetsim.Fleet) error,
	over func(reading) bool,
) ([]reading, error) {
	origin, err := d.read(ctx, fleets, [2]side{})
	if err != nil {
		return nil, err
	}
	start := time.Now()
	ticks := time.Tick(time.Second)
	if err := errors.Join(begin(fleets[0]), begin(fleets[1])); err != nil {
		return nil, err
	}
	showHeading()
	readings := []reading{{}}
	for time.Since(start) < waitLimit {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-ticks:
		}
		r := reading{elapsed: time.Since(start)}
		r.sides, err = d.read(ctx, fleets, origin)
		if err != nil {
			return nil, err
		}
		if len(readings)%10 == 0 || over(r) {
			showReading(r)
		}
		readings = append(readings, r)
		if over(r) {
			return readings, nil
		}
	}
	return nil, fmt.Errorf("the storm was not over after %s", waitLimit)
}

func (d *demo) read(ctx context.Context, fleets [2]*fleetsim.Fleet, origin [2]side) (sides [2]side, err error) {
	for i, c := range d.clusters {
		etcd, err := c.Etcd(ctx)
		if err != nil {
			return sides, err
		}
		journal := fleets[i].Journal()
		sides[i] = side{
			bytes:    etcd.PutBytes - origin[i].bytes,
			rewrites: len(journal.Rewrites) - origin[i].rewrites,
			shown:    journal.Shown().Display.ReadyClusters,
		}
	}
	metrics, err := d.guard.Metrics(ctx)
	const writes = "bundleguard_writes_total"
	sides[1].held = int(metrics.Sum(writes, "action=defer")+metrics.Sum(writes, "action=absorb")) - origin[1].held
	return sides, err
}
