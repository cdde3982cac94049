package server

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	"go.uber.org/zap"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/bundleguard/bundleguard/internal/kube"
)

// Helm takes away the right to wake before it stops the pods, so the chart has an uninstall create and delete a
// ConfigMap first. Unlike a Job, that needs no pod to start, and cannot make the uninstall fail.

const (
	uninstallConfigMap = kube.GuardName + "-uninstall"
	// uninstallLength is how long nothing is deferred after that ConfigMap was created. It ends by itself, since an
	// uninstall may be given up, and `helm template | kubectl apply` creates the ConfigMap with the rest.
	uninstallLength = time.Minute
	// uninstallTimeout stays below the 30 seconds that the API server gives the hook.
	uninstallTimeout = 25 * time.Second
	// maxUninstallReview is far more than the review of an empty ConfigMap.
	maxUninstallReview = 64 << 10
)

// uninstallWatch stops this replica's deferring when the ConfigMap appears.
func (g *guard) uninstallWatch() manager.Runnable {
	onChange := func(stored *corev1.ConfigMap, found bool) {
		if found && time.Since(stored.CreationTimestamp.Time) < uninstallLength {
			g.log.Info("an uninstall has begun, so nothing is deferred", zap.Duration("for", uninstallLength))
			g.waker.CloseFor(uninstallLength)
		}
	}
	return kube.Follow(g.cluster.ConfigMaps(), uninstallConfigMap, &corev1.ConfigMap{}, onChange)
}

// holdUninstall reviews the ConfigMap's deletion. It always allows that, but only once all that is behind has been
// woken.
func (g *guard) holdUninstall(w http.ResponseWriter, r *http.Request) {
	var review admissionv1.AdmissionReview
	err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxUninstallReview)).Decode(&review)
	if err != nil || review.Request == nil {
		http.Error(w, "not an AdmissionReview", http.StatusBadRequest)
		return
	}
	response := &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
	if isDryRun := review.Request.DryRun != nil && *review.Request.DryRun; g.waker != nil && !isDryRun {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), uninstallTimeout)
		defer cancel()
		if err := g.waker.DrainAll(ctx); err != nil {
			g.log.Warn("the uninstall goes on, and some counts may stay stale", zap.Error(err))
			response.Warnings = []string{
				"bundleguard: some counts may stay stale until Fleet next writes them: " + err.Error(),
			}
		}
	}
	w.Header().Set("Content-Type", "application/json")
	// If the API server has gone, the uninstall has gone on.
	_ = json.NewEncoder(w).Encode(admissionv1.AdmissionReview{TypeMeta: review.TypeMeta, Response: response})
}
