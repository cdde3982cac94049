package cmdutil

import (
	"context"

	"github.com/bundleguard/bundleguard/internal/apimetrics"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/kube"
)

// ForDatastore returns a config as a guard on the cluster would hold it. Someone who may not find out whether the
// datastore is kine gets the config as it is.
func ForDatastore(
	ctx context.Context,
	c *config.Config,
	cluster *kube.Cluster,
	counters apimetrics.Reading,
) *config.Config {
	onKine, _ := apimetrics.OnKine(ctx, cluster, counters, c.EtcdQuota > 0)
	if onKine {
		return c.OnKine()
	}
	return c
}
