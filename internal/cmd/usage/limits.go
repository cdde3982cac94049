package usage

import (
	"context"
	"fmt"
	"path"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/kube"
	"github.com/bundleguard/bundleguard/internal/printers"
)

// installedConfig returns the config that the chart installed, or the defaults if the user can read none.
func installedConfig(ctx context.Context, cluster *kube.Cluster) *config.Config {
	stored, err := cluster.ConfigMaps().Get(ctx, kube.GuardName, metav1.GetOptions{})
	if err != nil {
		return config.Defaults()
	}
	installed, err := config.Parse([]byte(stored.Data["config.yaml"]), nil)
	if err != nil {
		return config.Defaults()
	}
	return installed
}

// sizeLimit returns the size past which an object cannot be written, and whose that is.
func (t *counter) sizeLimit(resource schema.GroupResource) (bytes int64, whose string) {
	switch {
	case resource == secrets || resource == configMaps:
		return corev1.MaxSecretSize, "the API server allows for its data"
	case t.etcdLimit == fleet.DefaultEtcdLimit:
		return t.etcdLimit, "etcd takes by default"
	}
	return t.etcdLimit, "this cluster's datastore takes"
}

func (t *counter) isNearLimit(i item) bool {
	limit, _ := t.sizeLimit(i.resource)
	return i.bytes >= limit*8/10
}

func (t *counter) nearLimitFindings() (found []Finding) {
	for _, object := range t.nearLimit.Values() {
		limit, whose := t.sizeLimit(schema.ParseGroupResource(object.Resource))
		remedy := "Past the limit, every write that grows it fails. Split it, or keep its bulk outside the cluster."
		if kind, known := config.Defaults().Kinds.Find(object.Resource); known && len(kind.WaysOut) > 0 {
			remedy = "Past the limit, every write that grows it fails, of status too. " +
				"To make it smaller: " + strings.Join(kind.WaysOut, "; ") + "."
		}
		found = append(found, Finding{
			Type: "near-size-limit", Resource: object.Resource, Namespace: object.Namespace,
			Names:   []string{object.Name},
			Objects: 1, Bytes: object.Bytes, Remedy: remedy,
			Summary: fmt.Sprintf("%s %s is at %d%% of the %s that %s", object.Resource,
				path.Join(object.Namespace, object.Name),
				100*object.Bytes/limit, printers.Bytes(limit), whose),
		})
	}
	return found
}
