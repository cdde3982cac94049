package apimetrics

import (
	"context"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bundleguard/bundleguard/internal/kube"
)

// OnKine reports whether the cluster keeps its objects in SQLite or SQL through kine, and not in etcd.
//
// Only some releases of k3s show kine's metrics. The others are told by having no node with k3s's embedded etcd. k3s on
// an external etcd has none either, so that counts only while nobody has given a quota.
func OnKine(ctx context.Context, c *kube.Cluster, reading Reading, quotaGiven bool) (bool, error) {
	if reading.KineMetrics || quotaGiven {
		return reading.KineMetrics, nil
	}
	release, err := c.Discovery.ServerVersionWithContext(ctx)
	if err != nil || !strings.Contains(release.GitVersion, "+k3s") {
		return false, err
	}
	members, err := c.Core.Nodes().List(ctx,
		metav1.ListOptions{LabelSelector: "node-role.kubernetes.io/etcd", Limit: 1})
	return err == nil && len(members.Items) == 0, err
}
