// Package pause is the off switch: a ConfigMap that puts every replica in observe mode. It is no part of the chart,
// so neither Helm nor Fleet undoes it.
//
// A pause ends by the replicas' clocks or by deleting the ConfigMap. Neither stores anything, so both work when
// etcd is full.
package pause

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/kubernetes"
)

const (
	// ConfigMapName is the switch, in the guard's namespace.
	ConfigMapName = "bundleguard-pause"

	untilKey  = "until"
	reasonKey = "reason"
	forever   = "forever"
)

// Pause is one request to stand aside.
type Pause struct {
	// Until is zero for a pause with no end.
	Until  time.Time
	Reason string
}

// ActiveAt reports whether the pause has yet to end.
func (p Pause) ActiveAt(now time.Time) bool { return p.Until.IsZero() || now.Before(p.Until) }

// Read reads the ConfigMap. Whoever made it wanted a pause, so one whose end cannot be read has no end, and
// comes with an error that says so.
func Read(configMap *corev1.ConfigMap) (Pause, error) {
	p := Pause{Reason: configMap.Data[reasonKey]}
	text := strings.TrimSpace(strings.TrimPrefix(configMap.Data[untilKey], "\ufeff"))
	if strings.EqualFold(text, forever) {
		return p, nil
	}
	// RFC 3339 allows lower case, and a space for the T, which is what `date --rfc-3339` prints.
	until, err := time.Parse(time.RFC3339, strings.Replace(strings.ToUpper(text), " ", "T", 1))
	if err != nil {
		return p, fmt.Errorf("%s in the ConfigMap %s is %.40q, not %q or a time such as 2030-01-31T15:04:00Z, so the pause has no end", untilKey, ConfigMapName, text, forever)
	}
	p.Until = until
	return p, nil
}

// Set starts a pause, or replaces the one in force.
func Set(ctx context.Context, client kubernetes.Interface, namespace string, p Pause) error {
	until := forever
	if !p.Until.IsZero() {
		until = p.Until.UTC().Format(time.RFC3339)
	}
	configMap := applycorev1.ConfigMap(ConfigMapName, namespace).WithData(map[string]string{untilKey: until, reasonKey: p.Reason})
	_, err := client.CoreV1().ConfigMaps(namespace).Apply(ctx, configMap, metav1.ApplyOptions{FieldManager: "bundleguard", Force: true})
	return err
}

// Clear ends a pause, and reports whether there was one to remove.
func Clear(ctx context.Context, client kubernetes.Interface, namespace string) (found bool, err error) {
	err = client.CoreV1().ConfigMaps(namespace).Delete(ctx, ConfigMapName, metav1.DeleteOptions{})
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil, err
}
