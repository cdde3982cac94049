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

	"github.com/bundleguard/bundleguard/test/cluster"
)

const (
	writers = 64
	// chartsRequest is the chart's memory request in MiB. GOMEMLIMIT is 9/16 of its limit, which is 512.
	chartsRequest    = 384
	chartsGoMemLimit = "GOMEMLIMIT=288MiB"
	// behindObjects are deferred for longer than any section lasts.
	behindObjects = 10_000
	longHold      = "budget: {bytes: 1, bytesPerSecond: 1, maxDelay: 24h}"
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
	return c.repeat(ctx, s.url+"/mutate", length, writers, newCrowd(largestSize).review)
}

// repeat has each of n writers send its review back to back.
func (c caller) repeat(
	ctx context.Context,
	url string,
	length time.Duration,
	n int,
	reviewOf func(writer int) []byte,
) (int64, error) {
	var answered atomic.Int64
	end := time.Now().Add(length)
	group, ctx := errgroup.WithContext(ctx)
	for writer := range n {
		review := reviewOf(writer)
		group.Go(func() error {
			for ctx.Err() == nil && time.Now().Before(end) {
				if err := c.send(url, review); err != nil {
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

// startAsInstalled runs a guard as the chart does, with its tables full and 10,000 Bundles behind.
func (b *bench) startAsInstalled(ctx context.Context) (*cluster.Guard, server, error) {
	guard, err := b.cluster.StartGuard(ctx,
		cluster.GuardOptions{Config: longHold, Env: []string{chartsGoMemLimit}, Unregistered: true})
	if err != nil {
		return nil, server{}, err
	}
	s, c := server{guard.Process, guard.URL()}, b.newCaller()
	if err := c.fallBehind(ctx, s, trackedObjects-behindObjects, trackedObjects); err != nil {
		return nil, server{}, err
	}
	m, err := guard.Metrics(ctx)
	if behind := m.Sum("bundleguard_behind_objects"); err == nil && behind != behindObjects {
		err = fmt.Errorf("%.0f objects are behind, not %d", behind, behindObjects)
	}
	if err != nil {
		return nil, server{}, err
	}
	return guard, s, c.track(ctx, s, trackedObjects-behindObjects)
}

// holdsUnderRequest reports a guard's peak against the one target for memory.
func holdsUnderRequest(guard server) error {
	peak, err := mebibytes(guard, "VmHWM")
	target(err == nil && peak < chartsRequest,
		fmt.Sprintf("%.0f MiB at the peak (under the chart's request of %d)", peak, chartsRequest))
	return err
}

func (b *bench) memory(ctx context.Context) error {
	floor, errFloor := b.startPeer(ctx, "floor")
	usual, errUsual := b.startPeer(ctx, "usual")
	process, guard, errGuard := b.startAsInstalled(ctx)
	if err := errors.Join(errFloor, errUsual, errGuard); err != nil {
		return err
	}
	tables, errPeak := mebibytes(guard, "VmHWM")
	binary, errBinary := mebibytes(guard, "RssFile")
	m, errScrape := process.Metrics(ctx)
	if err := errors.Join(errPeak, errBinary, errScrape); err != nil {
		return err
	}

	const length = 20 * time.Second
	heading("Memory, with 64 writers of 1.4 MB Bundles", "Server", "Peak resident", "Against the floor",
		"Reviews a second")
	var peaks []float64
	for _, s := range []struct {
		name string
		server
	}{{"the floor", floor}, {"bundleguard, tracking 100,000 objects", guard}, {"the usual way", usual}} {
		answered, errStorm := b.newCaller().storm(ctx, s.server, length)
		peak, errRead := mebibytes(s.server, "VmHWM")
		if err := errors.Join(errStorm, errRead); err != nil {
			return err
		}
		peaks = append(peaks, peak)
		row(s.name, fmt.Sprintf("%.0f MiB", peak), fmt.Sprintf("%.1f×", peak/peaks[0]),
			fmt.Sprintf("%.0f", float64(answered)/length.Seconds()))
	}
	usual.Kill()
	fmt.Printf("\nBefore the writers, the guard peaked at %.0f MiB, "+
		"with %.0f MiB of live heap and %.0f MiB of the binary's pages.\n",
		tables, m.Sum("go_gc_heap_live_bytes")/(1<<20), binary)
	if err := b.strain(ctx, process, guard); err != nil {
		return err
	}
	return printTables(ctx, process)
}

func printTables(ctx context.Context, guard *cluster.Guard) error {
	m, err := guard.Metrics(ctx)
	fmt.Printf("\nThe guard holds %.0f budgets and the churn of %.0f objects, and has %.0f behind. "+
		"It judged %.0f reviews, shed %.0f, and closed %.0f connections to make room.\n",
		m.Sum("bundleguard_tracked_objects", "table=budget"), m.Sum("bundleguard_tracked_objects", "table=churn"),
		m.Sum("bundleguard_behind_objects"), m.Sum("bundleguard_writes_total"), m.Sum("bundleguard_errors_total"),
		m.Sum("bundleguard_closed_connections_total"))
	return err
}

// soakMemory keeps the tables full and turning over. Each minute brings 10,000 objects never seen before and five
// seconds of the 64 writers.
func (b *bench) soakMemory(ctx context.Context) error {
	process, guard, err := b.startAsInstalled(ctx)
	if err != nil {
		return err
	}
	c, small := b.newCaller(), newCrowd(0)

	heading(fmt.Sprintf("Memory over a soak of %s", b.soak), "Minute", "Resident", "Goroutines")
	var resident []float64
	next := trackedObjects
	for minute := 1; minute <= max(4, int(b.soak.Minutes())); minute++ {
		arrivals := time.NewTicker(55 * time.Second / 10_000)
		for end := time.Now().Add(55 * time.Second); time.Now().Before(end) && ctx.Err() == nil; next++ {
			<-arrivals.C
			if err := c.send(guard.url+"/mutate", small.review(next)); err != nil {
				return err
			}
		}
		arrivals.Stop()
		_, errStorm := c.storm(ctx, guard, 5*time.Second)
		now, errRead := mebibytes(guard, "VmRSS")
		m, errScrape := process.Metrics(ctx)
		if err := errors.Join(errStorm, errRead, errScrape); err != nil {
			return err
		}
		resident = append(resident, now)
		row(fmt.Sprint(minute), fmt.Sprintf("%.0f MiB", now), fmt.Sprint(m.Sum("go_goroutines")))
	}

	quarter := len(resident) / 4
	growth := slices.Max(resident[len(resident)-quarter:]) / slices.Max(resident[:quarter])
	target(growth <= 1.05,
		fmt.Sprintf("the last quarter peaks at %.2f times the first (flat, give or take a twentieth)", growth))
	return errors.Join(holdsUnderRequest(guard), printTables(ctx, process))
}
