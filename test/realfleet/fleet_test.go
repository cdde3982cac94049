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
	applyappsv1 "k8s.io/client-go/applyconfigurations/apps/v1"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"
	applymetav1 "k8s.io/client-go/applyconfigurations/meta/v1"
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
	guard *cluster.Guard // nil in the run with no guard
	// programs are all of Fleet's that run, and agent the one of them that deploys.
	programs      []*cluster.Process
	agent         *cluster.Process
	scripted      *fleetsim.Fleet
	jobKubeconfig string
	figures       figures
}

// newWorld starts Fleet's controller and its gitjob operator, with no cluster to manage yet.
func newWorld(t *testing.T, guarded bool) *world {
	flags := append(cluster.MutatingPolicyFlags(), "--etcd-compaction-interval=0")
	w := &world{Cluster: cluster.New(t, cluster.Options{APIServerFlags: flags})}
	if guarded {
		w.guard = w.Guard(t, cluster.GuardOptions{})
	}
	for _, namespace := range []string{systemNamespace, workspace} {
		require.NoError(t, w.CreateNamespace(t.Context(), namespace))
	}
	for _, name := range []string{"fleet-controller", "fleet-agent", "known-hosts"} {
		require.NoError(t, w.Client.Create(t.Context(), &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Namespace: systemNamespace, Name: name},
			Data:       map[string]string{"config": "{}", "known_hosts": "# Nothing uses SSH, but gitjob wants some."},
		}))
	}
	// gitjob copies this Deployment's tolerations into its jobs.
	labels := map[string]string{"app": "fleet-controller"}
	container := applycorev1.Container().WithName("c").WithImage("none")
	pod := applycorev1.PodTemplateSpec().WithLabels(labels).WithSpec(applycorev1.PodSpec().WithContainers(container))
	spec := applyappsv1.DeploymentSpec().WithSelector(applymetav1.LabelSelector().WithMatchLabels(labels))
	deployment := applyappsv1.Deployment("fleet-controller", systemNamespace).WithSpec(spec.WithTemplate(pod))
	require.NoError(t, w.Client.Apply(t.Context(), deployment, client.FieldOwner("test")))

	w.jobKubeconfig = w.kubeconfig(t, fixture.GitJobUser(workspace, fixture.Repo), workspace)
	w.start(t, "fleetcontroller", w.kubeconfig(t, fixture.ControllerUser, systemNamespace))
	w.start(t, "fleetcontroller", w.kubeconfig(t, fixture.GitJobControllerUser, systemNamespace), "gitjob", "--listen",
		"127.0.0.1:8092", "--metrics-bind-address", "127.0.0.1:8093")
	return w
}

// startAgent starts Fleet's own agent, which has nothing to do until its cluster joins.
func (w *world) startAgent(t *testing.T) {
	for _, namespace := range []string{agentNamespace, targetNamespace} {
		require.NoError(t, w.CreateNamespace(t.Context(), namespace))
	}
	// With this Secret the agent takes itself for registered.
	upstream, err := os.ReadFile(w.kubeconfig(t, fixture.AgentUser(agentNamespace), agentNamespace))
	require.NoError(t, err)
	require.NoError(t, w.Client.Create(t.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: systemNamespace, Name: "fleet-agent"},
		StringData: map[string]string{
			"clusterName":      "east",
			"clusterNamespace": workspace,
			"kubeconfig":       string(upstream),
		},
	}))
	w.agent = w.start(t, "fleetagent", w.Kubeconfig)
}

func (w *world) joinAgent(t *testing.T) { w.addCluster(t, workspace, "east", agentNamespace, 0) }

// addScripted adds a workspace whose clusters have the simulator's agents, and these GitRepos, which fetch nothing.
func (w *world) addScripted(t *testing.T, o fleetsim.Options, gitRepos ...string) {
	w.startScripted(t, o)
	for i := range o.Clusters {
		w.joinScripted(t, o, i)
	}
	for _, name := range gitRepos {
		require.NoError(t, w.Client.Create(t.Context(), fixture.NewGitRepo(o.Namespace, name)))
	}
}

// startScripted starts the simulator's agents, which have nothing to do until their clusters join.
func (w *world) startScripted(t *testing.T, o fleetsim.Options) {
	o.AgentsOnly = true
	scripted, err := fleetsim.Start(t.Context(), w.Cluster, o)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, scripted.Stop()) })
	w.scripted = scripted
	// Older Fleets put a cluster in a partition only if it belongs to some group.
	w.create(t, "ClusterGroup",
		fmt.Sprintf("{metadata: {namespace: %s, name: all}, spec: {selector: {}}}", o.Namespace))
}

func (w *world) joinScripted(t *testing.T, o fleetsim.Options, i int) {
	w.addCluster(t, o.Namespace, o.ClusterName(i), o.ClusterNamespace(i), i*waves/o.Clusters)
}

func (w *world) addCluster(t *testing.T, namespace, name, ownNamespace string, wave int) {
	// By these annotations Fleet finds the Cluster that sums a BundleDeployment up.
	links := fmt.Appendf(nil, `{"metadata":{"annotations":{"%s/cluster-namespace":%q,"%[1]s/cluster":%[3]q}}}`,
		fixture.Group, namespace, name)
	own := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: ownNamespace}}
	require.NoError(t, w.Client.Patch(t.Context(), own, client.RawPatch(types.MergePatchType, links)))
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
	path := filepath.Join(w.Dir, "kubeconfig-"+strings.ReplaceAll(user, ":", "-"))
	require.NoError(t, cluster.WriteKubeconfig(path, config, namespace))
	return path
}

// command prepares one of Fleet's programs. It inherits nothing, so it can find no cluster but this one.
func (w *world) command(program, kubeconfig string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(os.Getenv("FLEET_BIN"), program), args...)
	cmd.Env = []string{"HOME=" + w.Dir, "TMPDIR=" + w.Dir, "KUBECONFIG=" + kubeconfig}
	return cmd
}

func (w *world) start(t *testing.T, program, kubeconfig string, args ...string) *cluster.Process {
	cmd := w.command(program, kubeconfig, args...)
	// As in Fleet's chart.
	for _, kind := range strings.Fields("BUNDLE BUNDLEDEPLOYMENT CLUSTER CLUSTERGROUP CONTENT GITREPO HELMOPS") {
		cmd.Env = append(cmd.Env, kind+"_RECONCILER_WORKERS=50")
	}
	cmd.Env = append(cmd.Env, "NAMESPACE="+systemNamespace,
		// The lease is long, so that a busy machine does not cost Fleet its leadership.
		"CATTLE_ELECTION_LEASE_DURATION=300s", "CATTLE_ELECTION_RENEW_DEADLINE=250s",
		"CATTLE_ELECTION_RETRY_PERIOD=10s",
		// These move the controller off the agent's ports.
		"FLEET_METRICS_BIND_ADDRESS=127.0.0.1:8090", "FLEET_HEALTHPROBE_BIND_ADDRESS=127.0.0.1:8091")
	p, err := w.StartProcess(cmd, filepath.Join(w.Dir, fmt.Sprint(program, len(w.programs), ".log")))
	require.NoError(t, err)
	w.programs = append(w.programs, p)
	t.Cleanup(func() {
		p.Kill()
		if log := p.Log(); t.Failed() {
			t.Logf("the end of the log of %s:\n%s", program, log[max(0, len(log)-4000):])
		}
	})
	return p
}

// requireSoundGuard fails the test if a call to the guard failed open, or the guard counted an error.
func (w *world) requireSoundGuard(t *testing.T) {
	failedOpen, err := w.guard.Hooks.FailedOpen(t.Context())
	require.NoError(t, err)
	require.Zero(t, failedOpen, "calls failed open")
	require.Zero(t, w.guard.Sum(t, "bundleguard_errors_total"))
}

// helmRuns counts the installs and upgrades that the agent has begun.
func (w *world) helmRuns() int {
	log := w.agent.Log()
	return strings.Count(log, "Installing helm release") + strings.Count(log, "Upgrading helm release")
}

var errorLine = regexp.MustCompile(`\tERROR\t|"level":"error"|level=error|^E\d{4} `)

// A logMark is a place in the log of each of Fleet's programs.
type logMark []int

func (w *world) mark() (mark logMark) {
	for _, p := range w.programs {
		mark = append(mark, len(p.Log()))
	}
	return mark
}

// errorsSince returns the errors that Fleet has logged since the mark.
func (w *world) errorsSince(mark logMark) (found []string) {
	for i, from := range mark {
		for line := range strings.Lines(w.programs[i].Log()[from:]) {
			if errorLine.MatchString(line) {
				found = append(found, line[:min(len(line), 600)])
			}
		}
	}
	return found
}
