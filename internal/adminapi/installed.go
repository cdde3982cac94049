package adminapi

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundleguard/bundleguard/internal/kube"
)

// Unready describes the chart's Deployment if none of its pods is ready. It is empty if one is, and if there is no
// Deployment that the user may read.
func Unready(ctx context.Context, cluster *kube.Cluster) string {
	namespace := cluster.GuardNamespace
	deployments := cluster.Dynamic.Resource(appsv1.SchemeGroupVersion.WithResource("deployments")).Namespace(namespace)
	deployment, err := deployments.Get(ctx, kube.GuardName, metav1.GetOptions{})
	if err != nil {
		return ""
	}
	// The API server has checked both, and leaves a count of zero out.
	wanted, _, _ := unstructured.NestedInt64(deployment.Object, "spec", "replicas")
	if ready, _, _ := unstructured.NestedInt64(deployment.Object, "status", "readyReplicas"); ready > 0 {
		return ""
	}
	next := fmt.Sprintf("`kubectl -n %s describe deployment,replicaset,pod -l %s` says why", namespace, kube.GuardPods)
	if wanted == 0 {
		next = "it is scaled to zero, which `helm upgrade` undoes"
	}
	return fmt.Sprintf("the Deployment %s is there, with 0 of %d ready; %s", kube.GuardName, wanted, next)
}
