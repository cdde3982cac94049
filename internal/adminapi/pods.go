package adminapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bundleguard/bundleguard/internal/kube"
)

const (
	portName   = "admin"
	askForRole = "ask to be bound to the role bundleguard-reader"
)

// ErrNoGuard means that the cluster answered, and has no pod of the guard.
var ErrNoGuard = errors.New("no guard runs")

// Discover returns a replica for each of the guard's pods, running or not.
func Discover(ctx context.Context, cluster *kube.Cluster) ([]*Replica, error) {
	namespace := cluster.GuardNamespace
	pods, err := cluster.Core.Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: kube.GuardPods})
	if err != nil {
		return nil, cluster.Explain(err,
			kube.Attempt{To: "list the guard's pods in " + namespace, IfForbidden: askForRole})
	}
	var replicas []*Replica
	for _, pod := range pods.Items {
		ended := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
		if port := adminPort(&pod); port != 0 && !ended {
			replicas = append(replicas, podReplica(cluster, &pod, port))
		}
	}
	if len(replicas) == 0 {
		const elsewhere = "pass --guard-namespace if it is installed elsewhere"
		return nil, fmt.Errorf("%w in the namespace %s: %s. `bundleguard top --sample 60s` needs none", ErrNoGuard,
			namespace, cmp.Or(Unready(ctx, cluster), elsewhere))
	}
	slices.SortFunc(replicas, func(a, b *Replica) int { return strings.Compare(a.Name, b.Name) })
	return replicas, nil
}

func adminPort(pod *corev1.Pod) int32 {
	for _, container := range pod.Spec.Containers {
		for _, port := range container.Ports {
			if port.Name == portName {
				return port.ContainerPort
			}
		}
	}
	return 0
}

func podReplica(cluster *kube.Cluster, pod *corev1.Pod, port int32) *Replica {
	namespace, name, phase := pod.Namespace, pod.Name, pod.Status.Phase
	replica := newReplica(name, "http://localhost", func(ctx context.Context, _, _ string) (net.Conn, error) {
		if phase != corev1.PodRunning {
			return nil, fmt.Errorf("it is %s", cmp.Or(phase, corev1.PodPending))
		}
		return cluster.DialPod(ctx, namespace, name, port)
	})
	replica.timeout = cmp.Or(cluster.Config.Timeout, defaultTimeout)
	replica.explain = func(err error) error {
		if apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) {
			return cluster.Explain(err,
				kube.Attempt{To: "port-forward to the guard's pods in " + namespace, IfForbidden: askForRole})
		}
		return fmt.Errorf("cannot reach the pod (%w); see `kubectl -n %s describe pod %s`", err, namespace, name)
	}
	return replica
}

// Answer is what one replica said, or why it did not.
type Answer[T any] struct {
	Replica string
	Value   T
	Err     error
}

// AskAll asks all replicas at once, and returns their answers in the same order. It fails if none answers.
func AskAll[T any](replicas []*Replica, ask func(*Replica) (T, error)) ([]Answer[T], error) {
	answers := make([]Answer[T], len(replicas))
	var asking sync.WaitGroup
	for i, replica := range replicas {
		asking.Go(func() {
			value, err := ask(replica)
			answers[i] = Answer[T]{Replica: replica.Name, Value: value, Err: err}
		})
	}
	asking.Wait()

	switch {
	case len(answers) == 0 || slices.ContainsFunc(answers, func(a Answer[T]) bool { return a.Err == nil }):
		return answers, nil
	case len(answers) == 1 || apierrors.IsForbidden(answers[0].Err):
		return answers, answers[0].Err
	default:
		return answers, fmt.Errorf("none of %d replicas answered; the first: %w", len(answers), answers[0].Err)
	}
}

// AnyStatus returns the status of the first replica that answers, or nil. It serves to learn the config in force.
func AnyStatus(ctx context.Context, replicas []*Replica) *Status {
	for _, replica := range replicas {
		status, err := replica.Status(ctx)
		if err == nil {
			return &status
		}
	}
	return nil
}
