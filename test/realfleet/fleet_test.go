//go:build realfleet && linux

package realfleet

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/fixture"
	"github.com/bundleguard/bundleguard/test/fleetsim"
)

const (
	systemNamespace = "cattle-fleet-system"
	// workspace has one cluster, whose agent is Fleet's own. It deploys to the same API server, in targetNamespace.
	workspace       = "fleet-default"
	agentNamespace  = "cluster-east"
	targetNamespace = "apps"
	// bigWorkspace has 100 clusters, whose agents are the simulator's.
	bigWorkspace = "fleet-many"
	waves        = 4
)

// A world is a cluster with Fleet running on it.
type world struct {
	*cluster.Cluster
	guard             *cluster.Guard // nil in the run with no guard
	controller, agent *cluster.Process
	scripted          *fleetsim.Fleet
	jobKubeconfig     string
	figures           figures
}

func newWorld(t *testing.T, guarded bool) *world {
	ctx := t.Context()
	w := &world{Cluster: cluster.New(t, cluster.Options{})}
	if guarded {
		w.guard = w.Guard(t, cluster.GuardOptions{})
	}
	for _, namespace := range []string{systemNamespace, workspace, agentNamespace, targetNamespace} {
		require.NoError(t, w.CreateNamespace(ctx, namespace))
	}
	for _, name := range []string{"fleet-controller", "fleet-agent"} {
		require.NoError(t, w.Client.Create(ctx, &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Namespace: systemNamespace, Name: name},
			Data:       map[string]string{"config": "{}"},
		}))
	}
	// With this Secret the agent takes itself for registered.
	upstream, err := os.ReadFile(w.kubeconfig(t, fixture.AgentUser(agentNamespace), agentNamespace))
	require.NoError(t, err)
	require.NoError(t, w.Client.Create(ctx, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: systemNamespace, Name: "fleet-agent"},
		StringData: map[string]string{"clusterName": "east", "clusterNamespace": workspace, "kubeconfig": string(upstream)},
	}))
	w.addCluster(t, workspace, "east", agentNamespace, 0)

	// The controller of v0.10 can overwrite a report with an older one. Like its own agents, V011's notice and report again.
	many := fleetsim.Options{Namespace: bigWorkspace, Clusters: 100, Release: fleetsim.V011, Pace: fleetsim.RecordedPace(), AgentsOnly: true}
	w.scripted, err = fleetsim.Start(ctx, w.Cluster, many)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, w.scripted.Stop()) })
	for i := range many.Clusters {
		w.addCluster(t, bigWorkspace, many.ClusterName(i), many.ClusterNamespace(i), i*waves/many.Clusters)
	}
	// Older Fleets put a cluster in a partition only if it belongs to some group.
	w.create(t, "ClusterGroup", fmt.Sprintf("{metadata: {namespace: %s, name: all}, spec: {selector: {}}}", bigWorkspace))

	w.jobKubeconfig = w.kubeconfig(t, fixture.GitJobUser(workspace, fixture.Repo), workspace)
	w.controller = w.start(t, "fleetcontroller", w.kubeconfig(t, fixture.ControllerUser, systemNamespace))
	w.agent = w.start(t, "fleetagent", w.Kubeconfig)
	return w
}

func (w *world) addCluster(t *testing.T, namespace, name, ownNamespace string, wave int) {
	object := w.create(t, "Cluster", fmt.Sprintf(
		`{metadata: {namespace: %s, name: %s, labels: {wave: "%d"}}, spec: {clientID: %[2]s}}`, namespace, name, wave))
	status := fmt.Appendf(nil, `{"status":{"namespace":%q}}`, ownNamespace)
	require.NoError(t, w.Client.Status().Patch(t.Context(), object, client.RawPatch(types.MergePatchType, status)))
}

func (w *world) create(t *testing.T, kind, text string) client.Object {
	object := &unstructured.Unstructured{}
	require.NoError(t, yaml.Unmarshal([]byte(text), &object.Object))
	object.SetGroupVersionKind(fixture.GVK(kind))
	require.NoError(t, w.Client.Create(t.Context(), object))
	return object
}

func (w *world) kubeconfig(t *testing.T, user, namespace string) string {
	config, err := w.ConfigFor(user)
	require.NoError(t, err)
	path := filepath.Join(w.Dir, "kubeconfig-"+namespace)
	require.NoError(t, cluster.WriteKubeconfig(path, config, namespace))
	return path
}

// command prepares one of Fleet's programs. It inherits nothing, so it can find no cluster but this one.
func (w *world) command(program, kubeconfig string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(os.Getenv("FLEET_BIN"), program), args...)
	cmd.Env = []string{"HOME=" + w.Dir, "TMPDIR=" + w.Dir, "KUBECONFIG=" + kubeconfig}
	return cmd
}

func (w *world) start(t *testing.T, program, kubeconfig string) *cluster.Process {
	cmd := w.command(program, kubeconfig)
	cmd.Env = append(cmd.Env, "NAMESPACE="+systemNamespace,
		// The lease is long, so that a busy machine does not cost Fleet its leadership.
		"CATTLE_ELECTION_LEASE_DURATION=300s", "CATTLE_ELECTION_RENEW_DEADLINE=250s", "CATTLE_ELECTION_RETRY_PERIOD=10s",
		// These move the controller off the agent's ports.
		"FLEET_METRICS_BIND_ADDRESS=127.0.0.1:8090", "FLEET_HEALTHPROBE_BIND_ADDRESS=127.0.0.1:8091")
	p, err := w.StartProcess(cmd, filepath.Join(w.Dir, program+".log"))
	require.NoError(t, err)
	t.Cleanup(func() {
		p.Kill()
		if log := p.Log(); t.Failed() {
			t.Logf("the end of the log of %s:\n%s", program, log[max(0, len(log)-4000):])
		}
	})
	return p
}

// helmRuns counts the installs and upgrades that the agent has begun.
func (w *world) helmRuns() int {
	log := w.agent.Log()
	return strings.Count(log, "Installing helm release") + strings.Count(log, "Upgrading helm release")
}

var errorLine = regexp.MustCompile(`\tERROR\t|"level":"error"|level=error|^E\d{4} `)

// A logMark is a place in the logs of the controller and the agent.
type logMark [2]int

func (w *world) mark() logMark { return logMark{len(w.controller.Log()), len(w.agent.Log())} }

// errorsSince returns the errors that Fleet has logged since the mark.
func (w *world) errorsSince(mark logMark) []string {
	var found []string
	for line := range strings.Lines(w.controller.Log()[mark[0]:] + "\n" + w.agent.Log()[mark[1]:]) {
		if errorLine.MatchString(line) {
			found = append(found, line)
		}
	}
	return found
}
