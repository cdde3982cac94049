package source

import (
	"context"
	"time"

	"github.com/bundleguard/bundleguard/internal/cmd/cmdutil"
	"github.com/bundleguard/bundleguard/internal/kube"
)

// Activity is what one API server counted between two scrapes of its metrics.
type Activity struct {
	kube.Activity
	// Latest is the second scrape.
	Latest kube.Counters
}

// WatchActivity scrapes the API server twice, that far apart.
func WatchActivity(ctx context.Context, cluster *kube.Cluster, span time.Duration) (*Activity, error) {
	before, err := cluster.Counters(ctx)
	if err != nil {
		return nil, err
	}
	cmdutil.Sleep(ctx, span)
	return ActivitySince(ctx, cluster, before)
}

// ActivitySince scrapes until it meets the API server that gave the earlier scrape. Behind a load balancer it may not,
// and then it knows of no write.
func ActivitySince(ctx context.Context, cluster *kube.Cluster, before kube.Counters) (*Activity, error) {
	for attempts := 4; ; attempts-- {
		latest, err := cluster.Counters(ctx)
		if err != nil {
			return nil, err
		}
		if latest.Started == before.Started || attempts == 1 {
			return &Activity{latest.Since(before), latest}, nil
		}
	}
}
