package status

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bundleguard/bundleguard/internal/history"
	"github.com/bundleguard/bundleguard/internal/kube"
	"github.com/bundleguard/bundleguard/internal/printers"
)

const freeSpace = "`bundleguard usage` says what etcd holds, " +
	"and the runbook's \"etcd is full\" how to free it and disarm the alarm"

// checkAlarm looks for etcd's NOSPACE alarm, which stays raised however small the file is by now. The API server does
// not report alarms, its health checks only read, and a dry run never reaches etcd. But under an alarm its own lease
// fails to renew every ten seconds, so a server none of whose writes has failed needs no further look.
func (r *Report) checkAlarm(ctx context.Context, cluster *kube.Cluster, first, last history.Reading) {
	counted := last.EtcdWrites > 0 // These counters came with Kubernetes 1.28.
	if counted && last.FailedEtcdWrites == 0 {
		return
	}
	// This can store nothing, since kube-system cannot be deleted. etcd checks for space before it checks for the key.
	_, err := cluster.Core.Namespaces().Create(ctx,
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: metav1.NamespaceSystem}}, metav1.CreateOptions{})
	switch {
	case apierrors.IsAlreadyExists(err):
	case err != nil && strings.Contains(err.Error(), "database space exceeded"):
		r.add("alarm", Problem, "etcd has raised its NOSPACE alarm, "+
			"and refuses every write with \"database space exceeded\". %s", freeSpace)
	case counted:
		r.inferAlarm(first, last)
	}
}

// inferAlarm is for someone who may not create namespaces.
func (r *Report) inferAlarm(first, last history.Reading) {
	writes, failed := last.EtcdWrites-first.EtcdWrites, last.FailedEtcdWrites-first.FailedEtcdWrites
	switch {
	case last.Started != first.Started || writes == 0:
		r.add("alarm", Unknown, "etcd has refused %s since the API server started. "+
			"To tell whether its NOSPACE alarm is raised, pass --interval 30s or run this as an admin",
			printers.Count(last.FailedEtcdWrites, "write"))
	case failed >= writes:
		r.add("alarm", Problem, "etcd refused every write in %s (%d), as it does under a NOSPACE alarm. %s",
			printers.Duration(last.At.Sub(first.At)), failed, freeSpace)
	}
}
