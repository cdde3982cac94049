package usage

import (
	"fmt"
	"path"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bundleguard/bundleguard/internal/admission/config"
	"github.com/bundleguard/bundleguard/internal/text/render"
)

// sizeLimit returns the size past which an object cannot be written, unless the cluster has raised it, and whose that is.
func sizeLimit(resource schema.GroupResource) (bytes int64, whose string) {
	if resource == secrets || resource == configMaps {
		return corev1.MaxSecretSize, "the API server allows for its data"
	}
	return 1536 << 10, "etcd takes by default"
}

func isNearLimit(i item) bool {
	limit, _ := sizeLimit(i.resource)
	return i.bytes >= limit*8/10
}

func nearLimitFindings(objects []Object) (found []Finding) {
	for _, object := range objects {
		limit, whose := sizeLimit(schema.ParseGroupResource(object.Resource))
		remedy := "Past the limit, every write that grows it fails. Split it, or keep its bulk outside the cluster."
		if kind, known := config.Defaults().Kinds.Find(object.Resource); known && len(kind.WaysOut) > 0 {
			remedy = "Past the limit, every write that grows it fails, of status too. To make it smaller: " + strings.Join(kind.WaysOut, "; ") + "."
		}
		found = append(found, Finding{
			Type: "near-size-limit", Resource: object.Resource, Namespace: object.Namespace, Names: []string{object.Name},
			Objects: 1, Bytes: object.Bytes, Remedy: remedy,
			Summary: fmt.Sprintf("%s %s is at %d%% of the %s that %s", object.Resource, path.Join(object.Namespace, object.Name),
				100*object.Bytes/limit, render.Bytes(limit), whose),
		})
	}
	return found
}
