package usage

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bundleguard/bundleguard/internal/apimetrics"
	"github.com/bundleguard/bundleguard/internal/cmd/cmdutil"
	"github.com/bundleguard/bundleguard/internal/cmd/coverage"
	"github.com/bundleguard/bundleguard/internal/kube"
	"github.com/bundleguard/bundleguard/internal/printers"
)

// Live says how to ask a cluster.
type Live struct {
	Options
	Cluster *kube.Cluster
	// ReadLimit is how much of one resource to list. The rest of it is estimated.
	ReadLimit int64
	// Progress is called after each object.
	Progress func(Progress)
}

// Progress is how far a survey has come.
type Progress struct {
	// Resource is being listed, and is number Nth of Of.
	Resource string
	Nth, Of  int
	// Listed is all that has been read so far.
	Listed Totals
}

// survey is one pass over a cluster. The metrics count each resource, and lists add what they cannot tell: namespaces,
// single objects and findings.
type survey struct {
	Live
	counter  *counter
	covered  coverage.Coverage
	progress Progress
	// counted is what the metrics say of each resource.
	counted map[schema.GroupResource]apimetrics.Holding
	// These name the resources that were not listed to their end, by the reason.
	forbidden, cutShort []string
}

// FromCluster reports on a running cluster. It only reads, one request at a time, and fails only if it learns nothing.
func FromCluster(ctx context.Context, o Live) (*Report, error) {
	s := &survey{Live: o, counter: newCounter(o.Options), covered: coverage.New("cluster", o.Cluster.Config.Host)}
	resources, err := s.discover(ctx)
	if err != nil {
		return nil, err
	}
	s.counter.now = time.Now()
	metrics, noMetrics := apimetrics.Read(ctx, o.Cluster)
	settings := cmdutil.ForDatastore(ctx, installedConfig(ctx, o.Cluster), o.Cluster, metrics)
	s.counter.etcdLimit = settings.EtcdLimit
	if o.Namespace == "" {
		s.counted = metrics.Holdings
	}
	s.progress.Of = len(resources)
	for _, resource := range resources {
		if err := s.take(ctx, resource); err != nil {
			return nil, err
		}
	}
	if len(s.counter.places) == 0 && len(s.forbidden) == len(resources) {
		return nil, errors.New("you may not list any resource or read the API server's /metrics: " +
			"ask a cluster admin, or pass -n with a namespace that you may read")
	}
	if len(s.counter.places) == 0 && o.ReadLimit == 0 {
		return nil, cmp.Or(noMetrics,
			errors.New("--read-limit 0 leaves only the API server's metrics, which count nothing here: raise it"))
	}

	s.noteGaps(noMetrics)
	r := s.counter.report(s.covered)
	r.StorageBytes, r.Unlisted = metrics.StorageBytes, s.forbidden
	return r, nil
}

// take lists one resource as far as it may, and estimates the rest.
func (s *survey) take(ctx context.Context, resource listable) error {
	name := resource.GroupResource()
	s.progress.Resource, s.progress.Nth = name.String(), s.progress.Nth+1
	listed, left, err := s.list(ctx, resource)
	_, unreachable := errors.AsType[*url.Error](err)
	failure := s.Cluster.Explain(err, kube.Attempt{To: "list " + name.String()})
	switch {
	case err == nil:
		return nil
	case errors.Is(err, errReadLimit):
		s.cutShort = append(s.cutShort, name.String())
	case apierrors.IsForbidden(err):
		s.forbidden = append(s.forbidden, name.String())
	case ctx.Err() != nil, apierrors.IsUnauthorized(err), unreachable && !errors.Is(err, context.DeadlineExceeded):
		return failure
	case errors.Is(err, context.DeadlineExceeded):
		s.covered.Gapf("A page of %s did not come within %s.", name, printers.Duration(pageTimeout))
	default:
		s.covered.Gapf("%v", failure)
	}
	s.counter.contents.missed(name)

	// A list's own count of what is left is fresher than the metrics, which lag by up to a minute.
	counted := s.counted[name]
	left = cmp.Or(left, counted.Objects-listed.Objects)
	if left > 0 {
		size := left * listed.Bytes / max(1, listed.Objects)
		if counted.Bytes > listed.Bytes {
			size = counted.Bytes - listed.Bytes
		}
		at := place{resource: name}
		if resource.namespaced {
			at.namespace = cmp.Or(s.Namespace, unknownNamespace)
		}
		s.counter.count(at, Totals{Objects: left, Bytes: size, EstimatedObjects: left})
	}
	return nil
}

func (s *survey) noteGaps(noMetrics error) {
	const missing = "so single objects and findings among them are missing"
	if len(s.forbidden) > 0 {
		counts := "Their totals are the API server's estimates."
		if len(s.counted) == 0 {
			counts = "They are left out of the totals too."
		}
		s.covered.Gapf("You may not list %s, %s. %s", printers.Some(s.forbidden), missing, counts)
	}
	if s.ReadLimit == 0 {
		s.covered.Gapf("Nothing was listed, so there are only the API server's estimates for each resource.")
	} else if len(s.cutShort) > 0 {
		s.covered.Gapf("Only the first %s of %s were listed, and the rest is estimated, %s. --read-limit reads on.",
			printers.Bytes(s.ReadLimit), printers.Some(s.cutShort), missing)
	}
	if noMetrics != nil {
		s.covered.Notef("The size of etcd's file is unknown, since %v.", noMetrics)
	}
	if s.counter.contents.partial && len(s.counter.contents.all) > 0 {
		s.covered.Notef("Unused Contents cannot be told without reading every Bundle and BundleDeployment.")
	}
}
