//go:build realfleet && linux

package realfleet

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// A kubelet runs the Jobs that gitjob makes, and reports on them as the Job controller would. It makes no Pods: each
// container is a process, and each volume a folder.
type kubelet struct {
	world      *world
	kubeconfig string

	mu     sync.Mutex
	latest run
}

// A run is one Job that has ended.
type run struct {
	commit string
	start  time.Time
	took   time.Duration
	err    error
}

func (w *world) startKubelet(t *testing.T, kubeconfig string) *kubelet {
	k := &kubelet{world: w, kubeconfig: kubeconfig}
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		wait.UntilWithContext(t.Context(), func(ctx context.Context) {
			var jobs batchv1.JobList
			err := w.Client.List(ctx, &jobs)
			for _, job := range jobs.Items {
				if job.Status.StartTime == nil {
					// gitjob deletes a Job that a newer one replaces.
					err = errors.Join(err, client.IgnoreNotFound(k.runJob(ctx, &job)))
				}
			}
			if ctx.Err() == nil {
				assert.NoError(t, err)
			}
		}, 500*time.Millisecond)
	})
	return k
}

func (k *kubelet) last() run {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.latest
}

func (k *kubelet) runJob(ctx context.Context, job *batchv1.Job) error {
	report := func(status batchv1.JobStatus) error {
		before := job.DeepCopy()
		job.Status = status
		return k.world.Client.Status().Patch(ctx, job, client.MergeFrom(before))
	}
	start := metav1.Now()
	if err := report(batchv1.JobStatus{StartTime: &start, Active: 1}); err != nil {
		return err
	}
	result := run{
		commit: job.Annotations["commit"],
		start:  start.Time,
		err:    k.runPod(ctx, job.Namespace, job.Spec.Template.Spec),
	}
	result.took = time.Since(result.start)

	end := batchv1.JobStatus{StartTime: &start, CompletionTime: new(metav1.Now()), Succeeded: 1}
	conditions := []batchv1.JobConditionType{batchv1.JobSuccessCriteriaMet, batchv1.JobComplete}
	if result.err != nil {
		end, conditions = batchv1.JobStatus{StartTime: &start, Failed: 1},
			[]batchv1.JobConditionType{batchv1.JobFailureTarget, batchv1.JobFailed}
	}
	for _, c := range conditions {
		end.Conditions = append(end.Conditions, batchv1.JobCondition{Type: c, Status: corev1.ConditionTrue})
	}
	if err := report(end); err != nil {
		return err
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.latest = result
	return nil
}

func (k *kubelet) runPod(ctx context.Context, namespace string, pod corev1.PodSpec) error {
	dir, err := os.MkdirTemp(k.world.Dir, "pod-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	for _, volume := range pod.Volumes {
		if err := k.mount(ctx, namespace, volume, filepath.Join(dir, volume.Name)); err != nil {
			return err
		}
	}
	for _, c := range slices.Concat(pod.InitContainers, pod.Containers) {
		// Older Fleets start the CLI through a script that copies its log.
		args := slices.Concat(c.Command, c.Args)
		args = args[slices.Index(args, "fleet")+1:]
		for i := range args {
			args[i] = outside(args[i], c, dir)
		}
		cmd := k.world.command("fleetcli", k.kubeconfig, args...)
		cmd.Dir = outside(c.WorkingDir, c, dir)
		for _, variable := range c.Env {
			cmd.Env = append(cmd.Env, variable.Name+"="+outside(variable.Value, c, dir))
		}
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("fleet %s: %w: %s", args[0], err, out)
		}
	}
	return nil
}

func (k *kubelet) mount(ctx context.Context, namespace string, volume corev1.Volume, dir string) error {
	if err := os.Mkdir(dir, 0o700); err != nil || volume.ConfigMap == nil {
		return err
	}
	files := &corev1.ConfigMap{}
	err := k.world.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: volume.ConfigMap.Name}, files)
	for name, content := range files.BinaryData {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	return err
}

// outside turns a path in one of a container's volumes, alone or as a flag's value, into its path under dir.
func outside(arg string, c corev1.Container, dir string) string {
	flag := arg[:strings.Index(arg, "=")+1]
	for _, mount := range c.VolumeMounts {
		if rest, ok := strings.CutPrefix(arg, flag+mount.MountPath); ok {
			return flag + filepath.Join(dir, mount.Name, rest)
		}
	}
	return arg
}
