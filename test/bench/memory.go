package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	writers      = 64
	memoryTarget = 128 // MiB
)

// mebibytes reads a figure such as VmRSS from a process's status, which only Linux offers.
func mebibytes(s server, field string) (float64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.PID()))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(status), field+":")
	var kibibytes float64
	_, err = fmt.Sscan(rest, &kibibytes)
	return kibibytes / 1024, err
}

// storm has 64 writers send reviews of the largest Bundles back to back, and returns how many were answered.
func (c caller) storm(ctx context.Context, s server, length time.Duration) (int64, error) {
	large := newCrowd(largestSize)
	var answered atomic.Int64
	end := time.Now().Add(length)
	group, ctx := errgroup.WithContext(ctx)
	for writer := range writers {
		review := large.review(writer)
		group.Go(func() error {
			for ctx.Err() == nil && time.Now().Before(end) {
				if err := c.send(s.url+"/validate", review); err != nil {
					return err
				}
				answered.Add(1)
			}
			return ctx.Err()
		})
	}
	err := group.Wait()
	return answered.Load(), err
}

func (b *bench) memory(ctx context.Context) error {
	r, err := b.startRivals(ctx)
	if err != nil {
		return err
	}
	b.cluster.StopAPIServer()
	c := b.newCaller()
	if err := c.track(ctx, r.guard, trackedObjects); err != nil {
		return err
	}

	const length = 20 * time.Second
	heading("Memory, with 64 writers of 1.4 MB Bundles", "Server", "Peak resident", "Against the floor", "Reviews a second")
	var peaks []float64
	for _, s := range []struct {
		name string
		server
	}{{"the floor", r.floor}, {"bundleguard, tracking 100,000 objects", r.guard}, {"the usual way", r.usual}} {
		answered, err := c.storm(ctx, s.server, length)
		if err != nil {
			return err
		}
		peak, err := mebibytes(s.server, "VmHWM")
		if err != nil {
			return err
		}
		peaks = append(peaks, peak)
		row(s.name, fmt.Sprintf("%.0f MiB", peak), fmt.Sprintf("%.1f×", peak/peaks[0]), fmt.Sprintf("%.0f", float64(answered)/length.Seconds()))
	}
	target(peaks[1] < memoryTarget, fmt.Sprintf("%.0f MiB (under %d)", peaks[1], memoryTarget))
	return printTables(ctx, r)
}

func printTables(ctx context.Context, r rivals) error {
	m, err := r.guardProcess.Metrics(ctx)
	fmt.Printf("\nThe guard holds %.0f budgets and the churn of %.0f objects. It judged %.0f reviews and shed %.0f.\n",
		m.Sum("bundleguard_tracked_objects", "table=budget"), m.Sum("bundleguard_tracked_objects", "table=churn"),
		m.Sum("bundleguard_writes_total"), m.Sum("bundleguard_errors_total"))
	return err
}

// soakMemory keeps the tables full and turning over. Each minute brings 10,000 objects never seen before and five
// seconds of the 64 writers.
func (b *bench) soakMemory(ctx context.Context) error {
	var r rivals
	var err error
	if r.guardProcess, r.guard, err = b.startGuard(ctx); err != nil {
		return err
	}
	b.cluster.StopAPIServer()
	c, small := b.newCaller(), newCrowd(0)
	if err := c.track(ctx, r.guard, trackedObjects); err != nil {
		return err
	}

	heading(fmt.Sprintf("Memory over a soak of %s", b.soak), "Minute", "Resident", "Goroutines")
	var resident []float64
	next := trackedObjects
	for minute := 1; minute <= max(4, int(b.soak.Minutes())); minute++ {
		arrivals := time.NewTicker(55 * time.Second / 10_000)
		for end := time.Now().Add(55 * time.Second); time.Now().Before(end) && ctx.Err() == nil; next++ {
			<-arrivals.C
			if err := c.send(r.guard.url+"/validate", small.review(next)); err != nil {
				return err
			}
		}
		arrivals.Stop()
		_, errStorm := c.storm(ctx, r.guard, 5*time.Second)
		now, errRead := mebibytes(r.guard, "VmRSS")
		m, errScrape := r.guardProcess.Metrics(ctx)
		if err := errors.Join(errStorm, errRead, errScrape); err != nil {
			return err
		}
		resident = append(resident, now)
		row(fmt.Sprint(minute), fmt.Sprintf("%.0f MiB", now), fmt.Sprint(m.Sum("go_goroutines")))
	}

	quarter := len(resident) / 4
	growth := slices.Max(resident[len(resident)-quarter:]) / slices.Max(resident[:quarter])
	target(growth <= 1.05, fmt.Sprintf("the last quarter peaks at %.2f times the first (flat, give or take a twentieth)", growth))
	peak, err := mebibytes(r.guard, "VmHWM")
	target(peak < memoryTarget, fmt.Sprintf("%.0f MiB at the peak (under %d)", peak, memoryTarget))
	return errors.Join(err, printTables(ctx, r))
}
