// Package sample watches a cluster's writes from outside, with nothing installed and only the right to read.
package sample

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/bundleguard/bundleguard/internal/admission/config"
	"github.com/bundleguard/bundleguard/internal/diagnose/coverage"
	"github.com/bundleguard/bundleguard/internal/diagnose/source"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/kube"
	"github.com/bundleguard/bundleguard/internal/text/render"
)

// Watch is a source that watches a cluster for a while.
type Watch struct {
	Cluster *kube.Cluster
	// Resources are named as kubectl takes them. None means Bundles and BundleDeployments.
	Resources []string
	Duration  time.Duration
	// Config is that of the guard whose savings are estimated.
	Config *config.Config
	// Progress is called about once a second, from one goroutine.
	Progress func(Progress)
}

// Progress says how far a sample is.
type Progress struct {
	// Listing is set while the present state is read, before the clock starts.
	Listing bool
	// Done is set in the last call.
	Done          bool
	Elapsed       time.Duration
	Objects       int
	Writes, Bytes int64
}

// Ask takes a sample. If ctx ends early, it returns what it has so far and says so.
func (s Watch) Ask(ctx context.Context, question source.Question) (*source.Answer, error) {
	watchers, err := resolve(s.Cluster, s.Resources, question.Namespace)
	if err != nil {
		return nil, err
	}
	start := time.Now()
	seen := newObserver(source.Simulate(s.Config, start, true), s.Config.Rules)
	covered := coverage.New(coverage.Sample)

	running, stop := context.WithCancel(ctx)
	defer stop()
	group, running := errgroup.WithContext(running)
	listed := make(chan struct{}, len(watchers))
	for _, w := range watchers {
		w.seen = seen
		covered.Of = append(covered.Of, w.name)
		group.Go(func() error { return w.run(running, func() { listed <- struct{}{} }) })
	}
	elapsed, finished := s.wait(running, seen, listed)
	stop()
	s.Progress(Progress{Done: true})
	if err := group.Wait(); err != nil && !errors.Is(err, context.Canceled) {
		return nil, err
	}
	if !finished && elapsed == 0 {
		return nil, errors.New("interrupted before the sample began")
	}

	end := time.Now()
	seen.guard.Advance(end)
	covered.Span(start, end)
	if !finished {
		covered.Gapf("The sample was interrupted after %s of %s.", render.Duration(elapsed), render.Duration(s.Duration))
	}
	describe(&covered, watchers, seen)
	return seen.guard.Answer(question, covered), nil
}

// wait returns after the sample's duration, counted from when every watcher has its list.
func (s Watch) wait(ctx context.Context, seen *observer, listed chan struct{}) (elapsed time.Duration, finished bool) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	var (
		started time.Time
		done    <-chan time.Time
	)
	for pending := cap(listed); ; {
		if !started.IsZero() {
			elapsed = time.Since(started)
		}
		progress := seen.progress()
		progress.Listing, progress.Elapsed = pending > 0, elapsed
		s.Progress(progress)
		select {
		case <-ctx.Done():
			return elapsed, false
		case <-done:
			return s.Duration, true
		case <-ticker.C:
		case <-listed:
			if pending--; pending == 0 {
				started, done = time.Now(), time.After(s.Duration)
			}
		}
	}
}

func describe(covered *coverage.Coverage, watchers []*watcher, seen *observer) {
	for _, w := range watchers {
		if w.expiries > 0 {
			covered.Gapf("The watch on %s expired %s. Several writes to one object in such a gap count as one.", w.name, render.Count(w.expiries, "time"))
		}
		if w.narrowedTo != "" {
			covered.Gapf("You may read %s only in %s, so those in the clusters' own namespaces are missing.", w.name, w.narrowedTo)
		}
		if w.failure != nil {
			covered.Gapf("The watch on %s was down when the sample ended, so the last writes are missing: %v", w.name, w.failure)
		}
	}
	if seen.unclassed > 0 {
		covered.Gapf("The objects took more than %s, so %s had no earlier state to compare with, and count as changes with no path. Narrow the sample with -n.",
			render.Bytes(maxHeld), render.Count(seen.unclassed, "write"))
	}
	covered.Notef("A watch sees only what was stored, and writers are the managers in managedFields. The saving is an estimate, since writers would have reacted.")
	if slices.ContainsFunc(watchers, func(w *watcher) bool { return !fleet.Known.Get(w.kind.Group, w.kind.Kind).Guarded() }) {
		covered.Notef("The guard acts on Bundles and BundleDeployments only. Sizes are those of JSON; etcd holds built-in kinds in a smaller form.")
	}
}
