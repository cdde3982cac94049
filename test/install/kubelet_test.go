package install_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/bundleguard/bundleguard/test/cluster"
)

// A pod is the image's entrypoint, run with the Deployment's own arguments, environment, volumes and token. It has no
// namespaces of its own, so its mount paths are moved into a directory and its ports to free ones on loopback.
type pod struct {
	*cluster.Process
	spec *corev1.Pod
	dir  string
	// addrs holds where each named port listens.
	addrs map[string]string
}

func (s *site) deployment(t *testing.T) *appsv1.Deployment {
	t.Helper()
	deployment := &appsv1.Deployment{}
	s.get(t, namespace, name, deployment)
	return deployment
}

// newPod has a pod admitted and prepares its command, but does not start it.
func (s *site) newPod(t *testing.T) (*pod, *exec.Cmd) {
	t.Helper()
	template := s.deployment(t).Spec.Template
	p := &pod{spec: &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}, addrs: map[string]string{}}
	p.spec.Namespace, p.spec.Name = namespace, name+"-"+rand.String(5)
	require.NoError(t, s.Client.Create(t.Context(), p.spec))
	p.dir = filepath.Join(s.Dir, p.spec.Name)
	s.mount(t, p)

	container := p.spec.Spec.Containers[0]
	if s.binary == s.image.entrypoint() && !slices.Contains(s.image.tags, container.Image) {
		t.Fatalf("the Deployment names %s, and the archive holds %q", container.Image, s.image.tags)
	}
	args := slices.Clone(container.Args)
	for i, arg := range args {
		flag, value, _ := strings.Cut(arg, "=")
		if strings.HasPrefix(value, "/") {
			args[i] = flag + "=" + filepath.Join(p.dir, value)
		} else if strings.HasSuffix(flag, "listen") {
			args[i] = flag + "=" + p.movePort(t, value)
		}
	}

	account, err := s.ServiceAccountConfig(t.Context(), namespace, p.spec.Spec.ServiceAccountName)
	require.NoError(t, err)
	kubeconfig := filepath.Join(p.dir, "kubeconfig")
	require.NoError(t, cluster.WriteKubeconfig(kubeconfig, account, ""))
	if s.binary == s.image.entrypoint() {
		args = append(args, cluster.AssumeNoMissedDeletes)
	}
	cmd := exec.Command(s.binary, args...)
	cmd.Env = []string{"KUBECONFIG=" + kubeconfig}
	for _, variable := range container.Env {
		cmd.Env = append(cmd.Env, variable.Name+"="+variable.Value)
	}
	return p, cmd
}

func (p *pod) movePort(t *testing.T, address string) string {
	t.Helper()
	_, number, err := net.SplitHostPort(address)
	require.NoError(t, err)
	for _, port := range p.spec.Spec.Containers[0].Ports {
		if strconv.Itoa(int(port.ContainerPort)) == number {
			p.addrs[port.Name], err = cluster.FreeAddr()
			require.NoError(t, err)
			return p.addrs[port.Name]
		}
	}
	t.Fatalf("the container listens at %s, which is none of its ports", address)
	return ""
}

// mount makes or refreshes a pod's volumes. A claim is a directory that outlasts the pod.
func (s *site) mount(t *testing.T, p *pod) {
	t.Helper()
	for _, mount := range p.spec.Spec.Containers[0].VolumeMounts {
		dir := filepath.Join(p.dir, mount.MountPath)
		isMounted := func(v corev1.Volume) bool { return v.Name == mount.Name }
		volume := p.spec.Spec.Volumes[slices.IndexFunc(p.spec.Spec.Volumes, isMounted)]
		switch {
		case volume.ConfigMap != nil:
			var configMap corev1.ConfigMap
			s.get(t, namespace, volume.ConfigMap.Name, &configMap)
			project(t, dir, configMap.Data)
		case volume.Secret != nil:
			var secret corev1.Secret
			s.get(t, namespace, volume.Secret.SecretName, &secret)
			project(t, dir, secret.Data)
		case volume.PersistentVolumeClaim != nil:
			var claim corev1.PersistentVolumeClaim
			s.get(t, namespace, volume.PersistentVolumeClaim.ClaimName, &claim)
			disk := filepath.Join(s.Dir, claim.Name)
			require.NoError(t,
				errors.Join(os.MkdirAll(disk, 0o700), os.MkdirAll(filepath.Dir(dir), 0o700), link(disk, dir)))
		}
	}
}

// project writes files as the kubelet does: into a new directory, to which one link is then moved.
func project[T string | []byte](t *testing.T, dir string, files map[string]T) {
	t.Helper()
	current := filepath.Join(dir, "..data")
	old, _ := os.Readlink(current) // There is none at first.
	next := filepath.Join(dir, ".."+rand.String(8))
	require.NoError(t, os.MkdirAll(next, 0o700))
	for file, content := range files {
		require.NoError(
			t,
			errors.Join(os.WriteFile(filepath.Join(next, file), []byte(content), 0o600),
				link(filepath.Join(current, file), filepath.Join(dir, file))),
		)
	}
	require.NoError(t, errors.Join(link(next, current), os.RemoveAll(old)))
}

func link(target, path string) error {
	return errors.Join(os.Symlink(target, path+".new"), os.Rename(path+".new", path))
}

// startPods starts them all at once, and adds each to the Service when its readiness probe passes.
func (s *site) startPods(t *testing.T, count int) []*pod {
	t.Helper()
	pods, cmds := make([]*pod, count), make([]*exec.Cmd, count)
	for i := range count {
		pods[i], cmds[i] = s.newPod(t)
	}
	for i, p := range pods {
		var err error
		p.Process, err = s.StartProcess(cmds[i], filepath.Join(p.dir, "log"))
		require.NoError(t, err)
		s.pods = append(s.pods, p)
	}
	for _, p := range pods {
		container := p.spec.Spec.Containers[0]
		require.NoError(t, p.WaitUntil(t.Context(), func(ctx context.Context) error {
			return errors.Join(p.check(ctx, container.ReadinessProbe), p.check(ctx, container.LivenessProbe))
		}))
		s.route(p, true)
	}
	return pods
}

func (p *pod) check(ctx context.Context, probe *corev1.Probe) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet,
		"http://"+p.addrs[probe.HTTPGet.Port.StrVal]+probe.HTTPGet.Path, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", probe.HTTPGet.Path, response.Status)
	}
	return nil
}

// endpointLag is how long the Service goes on sending new connections to a pod that has been told to stop.
const endpointLag = 500 * time.Millisecond

func (s *site) stopPods(t *testing.T, pods ...*pod) {
	t.Helper()
	for _, p := range pods {
		require.NoError(t, p.Signal(syscall.SIGTERM))
		time.AfterFunc(endpointLag, func() { s.route(p, false) })
	}
	for _, p := range pods {
		require.NoError(t, p.Wait())
		s.killPods(t, p)
	}
}

func (s *site) killPods(t *testing.T, pods ...*pod) {
	t.Helper()
	for _, p := range pods {
		p.Kill()
		s.route(p, false)
		require.NoError(t, s.Client.Delete(t.Context(), p.spec))
	}
}

// rollOut replaces the pods in the order that the Deployment's strategy gives.
func (s *site) rollOut(t *testing.T) {
	t.Helper()
	old, spec := s.running(), s.deployment(t).Spec
	if spec.Strategy.RollingUpdate.MaxUnavailable.IntValue() > 0 {
		s.stopPods(t, old...)
		old = nil
	}
	s.startPods(t, int(*spec.Replicas))
	s.stopPods(t, old...)
}

func (p *pod) metrics(t *testing.T) cluster.Metrics {
	t.Helper()
	metrics, err := cluster.Scrape(t.Context(), "http://"+p.addrs["metrics"]+"/metrics")
	require.NoError(t, err)
	return metrics
}

// waitForMetric waits until the metric has that value on every replica.
func (s *site) waitForMetric(t *testing.T, want float64, metric string, labels ...string) {
	t.Helper()
	cluster.Eventually(t, waitLimit, func() error {
		for _, p := range s.running() {
			if got := p.metrics(t).Sum(metric, labels...); got != want {
				return fmt.Errorf("%s has %s%q at %v, want %v", p.spec.Name, metric, labels, got, want)
			}
		}
		return nil
	})
}
