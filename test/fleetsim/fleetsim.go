// Package fleetsim plays Fleet's controller and agents against a real API server.
//
// Each is a controller-runtime reconciler with one worker and the default backoff, woken by the events that wake its
// model. So an absorbed or deferred write wakes nobody, and a refused one is retried from fresh state. Nothing is
// deployed: agents report on a seeded timetable.
package fleetsim

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/fixture"
)

// A Release is a version of Fleet to behave like.
type Release int

const (
	// V016 is Fleet v0.16.1. Its agents report the first ten drifted objects, and its controller skips empty patches.
	V016 Release = iota
	// V011 is Fleet v0.11.3. Its agents report a random ten and are woken by their own writes, which is the sample
	// loop. Its controller writes whether or not anything changed.
	V011
)

// Options describe one Fleet workspace.
type Options struct {
	// Namespace holds the Bundles. Every Bundle there goes to every cluster.
	Namespace string
	Clusters  int
	Release   Release
	Pace      Pace
	// Stuck is how many clusters never become ready.
	Stuck int
	// Objects is how many objects each chart deploys. The default is 25.
	Objects int
	// GitRepo adds the GitRepo fixture.Repo, and the controller of its status.
	GitRepo bool
	// AgentsOnly leaves the controller's work to a real Fleet.
	AgentsOnly bool
}

// ClusterName names the i-th cluster.
func (o Options) ClusterName(i int) string { return fmt.Sprintf("c%03d", i) }

// ClusterNamespace holds the i-th cluster's BundleDeployments.
func (o Options) ClusterNamespace(i int) string {
	return "cluster-" + o.Namespace + "-" + o.ClusterName(i)
}

// Namespaces lists all that the simulator writes to, starting with Namespace.
func (o Options) Namespaces() []string {
	names := []string{o.Namespace}
	for i := range o.Clusters {
		names = append(names, o.ClusterNamespace(i))
	}
	return names
}

// A Fleet is a running simulator.
type Fleet struct {
	options Options
	cluster *cluster.Cluster
	manager manager.Manager
	agents  []*agent
	journal journal
	stop    func() error
}

// Start creates the namespaces and runs the reconcilers until Stop is called or the context ends.
func Start(ctx context.Context, c *cluster.Cluster, o Options) (*Fleet, error) {
	for _, namespace := range o.Namespaces() {
		if err := c.CreateNamespace(ctx, namespace); err != nil {
			return nil, err
		}
	}
	// All reconcilers read from one cache, where a hundred agents would each have their own.
	mgr, err := manager.New(c.Config, manager.Options{
		Scheme:     cluster.Scheme(),
		Logger:     logr.Discard(),
		Metrics:    metricsserver.Options{BindAddress: "0"},
		Controller: config.Controller{SkipNameValidation: new(true), UsePriorityQueue: new(o.Release == V016)},
		Cache: cache.Options{
			DefaultTransform: cache.TransformStripManagedFields(),
			ByObject: map[client.Object]cache.ByObject{
				&fixture.Bundle{}:  {Namespaces: map[string]cache.Config{o.Namespace: {}}},
				&fixture.GitRepo{}: {Namespaces: map[string]cache.Config{o.Namespace: {}}},
				&fixture.BundleDeployment{}: {
					Label: labels.SelectorFromSet(labels.Set{fixture.BundleNamespaceLabel: o.Namespace}),
				},
			},
		},
	})
	if err != nil {
		return nil, err
	}
	f := &Fleet{options: o, cluster: c, manager: mgr}
	err = errors.Join(f.watch(ctx), f.addAgents())
	if !o.AgentsOnly {
		err = errors.Join(err, f.addBundleController(), f.addDisplayController())
	}
	if o.GitRepo {
		err = errors.Join(err, f.addGitRepoController(ctx))
	}
	if err != nil {
		return nil, err
	}

	ctx, cancel := context.WithCancel(ctx)
	ended := make(chan error, 1)
	go func() {
		ended <- mgr.Start(ctx)
		cancel()
	}()
	f.stop = sync.OnceValue(func() error {
		cancel()
		return <-ended
	})
	select {
	case <-mgr.Elected():
		return f, nil
	case <-ctx.Done():
		return nil, errors.Join(ctx.Err(), f.Stop())
	}
}

// Stop ends the reconcilers and waits for them. The objects stay. It may be called again.
func (f *Fleet) Stop() error { return f.stop() }

// clientFor returns a client that reads from the cache and writes as the given user. The program is the name that
// managedFields will show.
func (f *Fleet) clientFor(program, user string) (client.Client, error) {
	credentials, err := f.cluster.ConfigFor(user)
	if err != nil {
		return nil, err
	}
	credentials.UserAgent = program
	return client.New(credentials, client.Options{
		Scheme: f.manager.GetScheme(),
		Mapper: f.manager.GetRESTMapper(),
		Cache:  &client.CacheOptions{Reader: f.manager.GetCache()},
	})
}
