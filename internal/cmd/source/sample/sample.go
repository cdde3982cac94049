// Package sample watches a cluster's writes from outside, with nothing installed and only the right to read.
package sample

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/bundleguard/bundleguard/internal/apimetrics"
	"github.com/bundleguard/bundleguard/internal/cmd/cmdutil"
	"github.com/bundleguard/bundleguard/internal/cmd/coverage"
	"github.com/bundleguard/bundleguard/internal/cmd/source"
	"github.com/bundleguard/bundleguard/internal/cmd/source/tracefile"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/kube"
	"github.com/bundleguard/bundleguard/internal/printers"
)

// lastScrape is how long the end of a sample waits for the API server's metrics.
const lastScrape = time.Minute

// Watch is a source that watches a cluster for a while.
type Watch struct {
	Cluster *kube.Cluster
	// Resources are named as kubectl takes them, or "all". None means Fleet's, and whichever are busy.
	Resources []string
	Duration  time.Duration
	// SaveTrace names a file to keep a trace in, or is empty.
	SaveTrace string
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
	covered := coverage.New(coverage.Sample)
	seen := &observer{versions: map[string]string{}}
	var err error
	if s.SaveTrace != "" {
		seen.trace, err = tracefile.Create(s.SaveTrace)
		if err != nil {
			return nil, err
		}
	}
	chosen, err := s.choose(ctx, question.Namespace, &covered)
	// With no guard, or no right to look for it, the flag's namespace holds.
	registered, _ := s.Cluster.RegisteredNamespace(ctx)
	start := time.Now()
	before, uncounted := apimetrics.Read(ctx, s.Cluster)
	settings := cmdutil.ForDatastore(ctx, s.Config, s.Cluster, before)
	seen.states = source.NewStates(source.Simulate(settings, source.Observe))
	if err == nil {
		err = s.watch(ctx, chosen.watchers, seen, &covered)
	}
	if s.SaveTrace != "" {
		if reviews, problem := seen.trace.Close(); problem != nil {
			covered.Gapf("The trace in %s is not whole: %v", s.SaveTrace, problem)
		} else if reviews > 0 {
			covered.Notef("Recorded %s in %s, with filler for the values. Names, keys and times are kept.",
				printers.Count(reviews, "review"), s.SaveTrace)
		}
	}
	if err != nil {
		return nil, err
	}
	if uncounted == nil {
		// Ctrl-C ends the watches, and still gets a whole answer.
		last, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastScrape)
		defer cancel()
		chosen.noteUnseen(last, before, time.Since(start))
	}
	seen.states.Describe(&covered)
	covered.Notef("A watch sees only what was stored, and writers are the managers in managedFields.")
	answer := seen.states.Answer(question, covered)
	answer.EtcdBytes = before.StorageBytes
	answer.GuardNamespace = cmp.Or(registered, s.Cluster.GuardNamespace)
	return answer, nil
}

func (s Watch) watch(ctx context.Context, watchers []*watcher, seen *observer, covered *coverage.Coverage) error {
	start := time.Now()
	running, stop := context.WithCancel(ctx)
	defer stop()
	group, running := errgroup.WithContext(running)
	listed := make(chan bool, len(watchers))
	for _, w := range watchers {
		w.seen = seen
		group.Go(func() error { return w.run(running, listed) })
	}
	ended := make(chan error, 1)
	go func() { ended <- group.Wait() }() // This also ends the wait once every watcher has given up.
	elapsed, finished := s.wait(running, seen, listed)
	stop()
	s.Progress(Progress{Done: true})

	switch err := <-ended; {
	case ctx.Err() != nil && elapsed == 0:
		return errors.New("interrupted before the sample began")
	case err != nil && !errors.Is(err, context.Canceled):
		return err
	case !slices.ContainsFunc(watchers, func(w *watcher) bool { return w.refused == nil }):
		return watchers[0].refused
	case !finished:
		covered.Gapf("The sample was interrupted after %s of %s.", printers.Duration(elapsed),
			printers.Duration(s.Duration))
	}
	covered.Span(start, time.Now())
	describe(covered, watchers)
	return nil
}

// wait returns after the sample's duration, counted from when every watcher has its list.
func (s Watch) wait(ctx context.Context, seen *observer, listed chan bool) (elapsed time.Duration, finished bool) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	var (
		started  time.Time
		done     <-chan time.Time
		watching bool
	)
	for pending := cap(listed); ; {
		if !started.IsZero() {
			elapsed = time.Since(started)
		}
		progress := seen.progress()
		progress.Listing, progress.Elapsed = started.IsZero(), elapsed
		s.Progress(progress)
		select {
		case <-ctx.Done():
			return elapsed, false
		case <-done:
			return s.Duration, true
		case <-ticker.C:
		case succeeded := <-listed:
			pending, watching = pending-1, watching || succeeded
			if pending == 0 && watching {
				started, done = time.Now(), time.After(s.Duration)
			}
		}
	}
}

func describe(covered *coverage.Coverage, watchers []*watcher) {
	var (
		watched, refused []string
		why              error
	)
	for _, w := range watchers {
		if w.refused != nil {
			refused, why = append(refused, w.name), cmp.Or(why, w.refused)
			continue
		}
		watched = append(watched, w.name)
		if w.expiries > 0 {
			covered.Gapf("The watch on %s expired %s. Several writes to one object in such a gap count as one.", w.name,
				printers.Count(w.expiries, "time"))
		}
		if w.narrowedTo != "" {
			covered.Gapf("You may read %s only in %s, so those in the clusters' own namespaces are missing.", w.name,
				w.narrowedTo)
		}
		if w.failure != nil {
			covered.Gapf("The watch on %s was down when the sample ended, so the last writes are missing: %v", w.name,
				w.failure)
		}
	}
	if len(covered.Of) == 0 {
		covered.Of = watched
	}
	if len(refused) > 0 {
		covered.Gapf("Not watched: %s. For the first, %v.", printers.Some(refused), why)
	}
}
