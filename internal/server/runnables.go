package server

import (
	"context"

	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// runnables is a group of background jobs that stop together. controller-runtime's manager would run them too, but it
// needs a cluster, and the guard can serve without one.
type runnables []manager.Runnable

// Start runs them until ctx ends or one fails, and returns when all have stopped.
func (r runnables) Start(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		<-ctx.Done() // A job with nothing to do may return at once.
		return nil
	})
	for _, runnable := range r {
		group.Go(func() error { return runnable.Start(ctx) })
	}
	return group.Wait()
}

// stopInOrder starts all the groups at once. When ctx ends or a job fails, it stops the first group, and each further
// one when the group before it has stopped.
func stopInOrder(ctx context.Context, groups ...runnables) error {
	all, running := errgroup.WithContext(ctx)
	for _, group := range groups {
		own := running
		next, stopNext := context.WithCancel(context.WithoutCancel(ctx))
		all.Go(func() error {
			defer stopNext()
			return group.Start(own)
		})
		running = next
	}
	return all.Wait()
}
