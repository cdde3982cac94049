// Package pause is the off switch: a ConfigMap that puts every replica in observe mode. It is no part of the chart,
// so neither Helm nor Fleet undoes it. It outlives an uninstall too, so the guard ignores one from before its own
// install.
//
// A pause ends by the replicas' clocks or by deleting the ConfigMap. Neither stores anything, so both work when
// etcd is full.
package pause

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"

	"github.com/bundleguard/bundleguard/internal/input"
	"github.com/bundleguard/bundleguard/internal/kube"
)

const (
	// ConfigMapName is the switch, in the guard's namespace.
	ConfigMapName = "bundleguard-pause"

	untilKey  = "until"
	reasonKey = "reason"
	forever   = "forever"
	// byKey and resumedByKey hold the name that the API server gave to whoever ran the command.
	byKey        = "by"
	resumedByKey = "resumedBy"
	// sinceKey makes each pause differ from the last, so that the API server notes when it was written.
	sinceKey = "since"

	// resumeManager is the field manager of the one write that is not part of the pause.
	resumeManager = "bundleguard-resume"
)

// Pause is one request to stand aside.
type Pause struct {
	// Until is zero for a pause with no end.
	Until  time.Time
	Reason string

	// The rest is filled in by reading. ID tells one pause from another, and Since is when it was written, by the API
	// server's clock.
	ID    uint64
	Since time.Time
	// By is a user, or failing that a field manager such as kubectl-create. ResumedBy is a user, or empty.
	By, ResumedBy string
	// Resumed is when the ConfigMap was deleted, if that ended the pause.
	Resumed time.Time
}

// ActiveAt reports whether the pause has yet to end.
func (p Pause) ActiveAt(now time.Time) bool {
	return p.Resumed.IsZero() && (p.Until.IsZero() || now.Before(p.Until))
}

// Read reads the ConfigMap. Whoever made it wanted a pause, so one whose end cannot be read has no end, and
// comes with an error that says so.
func Read(configMap *corev1.ConfigMap) (Pause, error) {
	data := configMap.Data
	p := Pause{
		Reason: data[reasonKey], By: data[byKey], ResumedBy: data[resumedByKey],
		Since: configMap.CreationTimestamp.Time,
		ID:    xxhash.Sum64String(string(configMap.UID) + data[sinceKey] + data[untilKey]),
	}
	for _, write := range configMap.ManagedFields {
		if write.Manager == resumeManager || write.Time == nil || write.Time.Time.Before(p.Since) {
			continue
		}
		p.Since, p.By = write.Time.Time, write.Manager
		if write.Manager == kube.GuardName {
			p.By = data[byKey]
		}
	}
	text := strings.TrimSpace(string(input.Text([]byte(configMap.Data[untilKey]))))
	if strings.EqualFold(text, forever) {
		return p, nil
	}
	// RFC 3339 allows lower case, and a space for the T, which is what `date --rfc-3339` prints.
	until, err := time.Parse(time.RFC3339, strings.Replace(strings.ToUpper(text), " ", "T", 1))
	if err != nil {
		return p, fmt.Errorf("%s in the ConfigMap %s is %.40q, not %q or a time such as 2030-01-31T15:04:00Z, "+
			"so the pause has no end", untilKey, ConfigMapName, text, forever)
	}
	p.Until = until
	return p, nil
}

// Set starts a pause, or replaces the one in force.
func Set(ctx context.Context, cluster *kube.Cluster, p Pause) error {
	until := forever
	if !p.Until.IsZero() {
		until = p.Until.UTC().Format(time.RFC3339)
	}
	configMap := applycorev1.ConfigMap(ConfigMapName, cluster.GuardNamespace).WithData(map[string]string{
		untilKey: until, reasonKey: p.Reason, sinceKey: time.Now().UTC().Format(time.RFC3339Nano),
		byKey: whoAmI(ctx, cluster), resumedByKey: "",
	})
	_, err := cluster.ConfigMaps().Apply(ctx, configMap, metav1.ApplyOptions{FieldManager: kube.GuardName, Force: true})
	return err
}

// Clear ends a pause, and reports whether there was one to remove.
func Clear(ctx context.Context, cluster *kube.Cluster) (found bool, err error) {
	// A deletion does not say who made it. This write only serves the audit, so resuming goes on without it, as on a
	// full etcd.
	signing, cancel := context.WithTimeout(ctx, courtesyTimeout)
	defer cancel()
	// Text always encodes.
	patch, _ := json.Marshal(corev1.ConfigMap{Data: map[string]string{resumedByKey: whoAmI(signing, cluster)}})
	_, _ = cluster.ConfigMaps().Patch(signing, ConfigMapName, types.MergePatchType, patch,
		metav1.PatchOptions{FieldManager: resumeManager})

	err = cluster.ConfigMaps().Delete(ctx, ConfigMapName, metav1.DeleteOptions{})
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil, err
}

// courtesyTimeout is how long the off switch waits for a request that it can do without.
const courtesyTimeout = 3 * time.Second

// whoAmI returns the caller's user name, or nothing where the API server does not tell, as before Kubernetes 1.28.
func whoAmI(ctx context.Context, cluster *kube.Cluster) string {
	ctx, cancel := context.WithTimeout(ctx, courtesyTimeout)
	defer cancel()
	review, err := cluster.Authentication.SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{},
		metav1.CreateOptions{})
	if err != nil {
		return ""
	}
	return review.Status.UserInfo.Username
}
