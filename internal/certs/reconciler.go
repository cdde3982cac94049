package certs

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/bundleguard/bundleguard/internal/kube"
)

const (
	// lookEvery is the time between steps. It can be short, since a step reads the watches' copies, and calls the API
	// server only to mend something.
	lookEvery = 500 * time.Millisecond
	// A write that keeps failing, or a fight with another writer, is held to one try in five seconds.
	retryEvery = 5 * time.Second
	retryBurst = 20
	// writeTimeout keeps one hung request from stopping renewal.
	writeTimeout = 15 * time.Second
	// firstTrust is how long a new replica sees its CA trusted before it is ready. It is far shorter than the overlap,
	// since a replica that has nothing else to serve gains little by waiting.
	firstTrust = time.Second
)

// Cluster is where the guard is installed.
type Cluster struct {
	// Registration is started by whoever made it.
	Registration
	Namespace string
	// Overlap is how long a new CA is trusted beside the old one before the guard serves from it.
	Overlap time.Duration
	Now     func() time.Time
	Log     *zap.Logger
}

// serviceName is the name that the API server expects in the certificate.
func (c Cluster) serviceName() string { return kube.GuardName + "." + c.Namespace + ".svc" }

// reconciler runs a step whenever the cluster changes and as time passes, and holds the readiness that results.
type reconciler struct {
	Cluster
	publisher *publisher
	followers []follower
	// writes paces the steps that follow a change or a failure.
	writes *rate.Limiter

	ready   atomic.Bool
	problem atomic.Pointer[error]
}

func newReconciler(cluster Cluster) *reconciler {
	r := &reconciler{
		Cluster:   cluster,
		writes:    rate.NewLimiter(rate.Every(retryEvery), retryBurst),
		publisher: &publisher{overlap: cluster.Overlap, log: cluster.Log},
	}
	for _, c := range cluster.byHook {
		r.publisher.configurations, r.followers = append(r.publisher.configurations, c), append(r.followers, c.follower)
	}
	return r
}

func (r *reconciler) run(ctx context.Context, step func(context.Context, time.Time) error) {
	ticker := time.NewTicker(lookEvery)
	defer ticker.Stop()
	for {
		failed := r.synced() && !r.try(ctx, step)
		changed := false
		select {
		case <-ctx.Done():
			return
		case <-r.changed:
			changed = true
		case <-ticker.C:
		}
		if (failed || changed) && r.writes.Wait(ctx) != nil {
			return
		}
	}
}

func (r *reconciler) synced() bool {
	return !slices.ContainsFunc(r.followers, func(f follower) bool { return !f.Synced() })
}

// try runs one step, and reports whether it succeeded. It logs a failure once, not at each retry. It does not log a
// conflict, which means that another replica did the work.
func (r *reconciler) try(ctx context.Context, step func(context.Context, time.Time) error) bool {
	stepCtx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	err := step(stepCtx, r.Now())
	switch {
	case err == nil:
		r.problem.Store(nil)
	case !apierrors.IsConflict(err) && ctx.Err() == nil:
		if last := r.problem.Swap(&err); last == nil || (*last).Error() != err.Error() {
			r.Log.Error("cannot keep the certificates current; retrying", zap.Error(err))
		}
	}
	return err == nil
}

// readyOnceTrusted makes the replica ready once every hook has trusted cas for firstTrust. The replica then stays
// ready: a wiped caBundle affects all replicas, and taking them out of the Service would only prolong the outage.
func (r *reconciler) readyOnceTrusted(cas bundle, now time.Time) {
	isNew := func(ca *x509.Certificate) bool { return r.publisher.trustedFor(ca, now) < firstTrust }
	if !slices.ContainsFunc(cas, isNew) {
		r.ready.Store(true)
	}
}

// Ready returns nil once the API server trusts this replica, and until then the reason why it does not.
func (r *reconciler) Ready() error {
	switch problem := r.problem.Load(); {
	case r.ready.Load():
		return nil
	case !r.synced():
		return fmt.Errorf("cannot yet read the guard's own objects in %s: "+
			"check the API server's address and the ServiceAccount's rights", r.Namespace)
	case problem != nil:
		return *problem
	default:
		return errors.New("waiting for the webhook configurations to trust the CA")
	}
}
