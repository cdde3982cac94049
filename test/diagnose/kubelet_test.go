package diagnose

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"

	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/tools"
)

// site is a namespace for guards' pods, on a node of the same name whose kubelet can only forward ports. The guards are
// processes, so a pod's loopback is this machine's.
type site struct {
	t         *testing.T
	namespace string
	// flag points a command at the site.
	flag string
}

func newSite(t *testing.T) *site {
	t.Helper()
	kubelet := httptest.NewTLSServer(http.HandlerFunc(forwardPorts))
	t.Cleanup(kubelet.Close)
	s := &site{t: t, namespace: shared.Namespace(t)}
	s.flag = "--guard-namespace=" + s.namespace
	require.NoError(t, shared.Client.Create(t.Context(), &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: s.namespace},
		Status: corev1.NodeStatus{
			Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "127.0.0.1"}},
			DaemonEndpoints: corev1.NodeDaemonEndpoints{
				KubeletEndpoint: corev1.DaemonEndpoint{Port: portOf(kubelet.Listener.Addr().String())},
			},
		},
	}))
	return s
}

func portOf(address string) int32 { return int32(netip.MustParseAddrPort(address).Port()) }

// addPod makes a pod that stands for the guard.
func (s *site) addPod(name string, guard *cluster.Guard, phase corev1.PodPhase) {
	s.t.Helper()
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: s.namespace,
			Name:      name,
			Labels:    map[string]string{"app.kubernetes.io/name": "bundleguard"},
		},
		Spec: corev1.PodSpec{NodeName: s.namespace, Containers: []corev1.Container{{
			Name: "guard", Image: "bundleguard",
			Ports: []corev1.ContainerPort{{Name: "admin", ContainerPort: portOf(guard.AdminAddr)}},
		}}},
	}
	require.NoError(s.t, shared.Client.Create(s.t.Context(), pod))
	pod.Status.Phase = phase
	require.NoError(s.t, shared.Client.Status().Update(s.t.Context(), pod))
}

// guard starts a guard for the namespaces, with a pod of its own.
func (s *site) guard(pod, config string, namespaces ...string) *cluster.Guard {
	s.t.Helper()
	g := shared.Guard(s.t, cluster.GuardOptions{Config: config, Hooks: cluster.HookOptions{Namespaces: namespaces}})
	s.addPod(pod, g, corev1.PodRunning)
	return g
}

// reader binds the chart's own reader roles to a new user. Their names are fixed, so one test at a time may call it.
func (s *site) reader() user {
	s.t.Helper()
	root, err := tools.ModuleRoot()
	require.NoError(s.t, err)
	name := "reader-" + s.namespace
	roles, err := exec.Command(tools.Must(s.t, "helm"), "template", "bundleguard",
		filepath.Join(root, "charts", "bundleguard"),
		"--namespace", s.namespace, "--show-only", "templates/access.yaml",
		"--set", "access.readers[0].kind=User,access.readers[0].name="+name).Output()
	require.NoError(s.t, err)
	apply := exec.Command(tools.Must(s.t, "kubectl"), "--kubeconfig", shared.Kubeconfig, "--cache-dir", s.t.TempDir(),
		"apply", "--validate=false", "-f", "-")
	apply.Stdin = bytes.NewReader(roles)
	if out, err := apply.CombinedOutput(); err != nil {
		s.t.Fatalf("%v: %s", err, out)
	}
	return unprivileged(s.t, name)
}

// forwardPorts is the kubelet's side of a port-forward: an error stream, then a data stream.
func forwardPorts(w http.ResponseWriter, r *http.Request) {
	if _, err := httpstream.Handshake(r, w, []string{portforward.PortForwardProtocolV1Name}); err != nil {
		return
	}
	streams := make(chan httpstream.Stream, 2)
	session := spdy.NewResponseUpgrader().UpgradeResponse(
		w,
		r,
		func(stream httpstream.Stream, replied <-chan struct{}) error {
			go func() { <-replied; streams <- stream }()
			return nil
		},
	)
	if session == nil {
		return
	}
	defer session.Close()
	byType := map[string]httpstream.Stream{}
	for len(byType) < 2 {
		select {
		case stream := <-streams:
			byType[stream.Headers().Get(corev1.StreamType)] = stream
		case <-session.CloseChan():
			return
		}
	}
	failures, data := byType[corev1.StreamTypeError], byType[corev1.StreamTypeData]
	if conn, err := net.Dial("tcp", net.JoinHostPort("127.0.0.1", data.Headers().Get(corev1.PortHeader))); err != nil {
		fmt.Fprint(failures, "error forwarding port: ", err)
	} else {
		go func() { _, _ = io.Copy(conn, data); conn.Close() }()
		_, _ = io.Copy(data, conn)
	}
	data.Close()
	failures.Close()
	<-session.CloseChan()
}
