// Package usage holds the answers of usage and status against a real etcd's own figures. Its tests take turns, since
// each looks at the whole of etcd.
package usage

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/bundleguard/bundleguard/internal/cmd/usage"
	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/command"
)

const (
	waitLimit = time.Minute
	// marker stands in objects' values, and so may be in no output.
	marker = "hunter2"
)

var shared *cluster.Cluster

func TestMain(m *testing.M) {
	cluster.Main(m, &shared, cluster.Options{APIServerFlags: []string{
		"--encryption-provider-config=testdata/encryption.yaml", "--etcd-count-metric-poll-period=1s",
		"--etcd-compaction-interval=0",
	}})
}

// run runs the real binary, which must print no value.
func run(t *testing.T, kubeconfig string, args ...string) *command.Run {
	t.Helper()
	ran := shared.Command(t, kubeconfig, args...).Wait()
	require.NotContains(t, ran.Printed(), marker)
	return ran
}

func report(t *testing.T, kubeconfig string, args ...string) usage.Report {
	t.Helper()
	return command.Decode[usage.Report](run(t, kubeconfig, append([]string{"usage", "-o", "json"}, args...)...))
}

func row(rows []usage.Row, name string) usage.Totals {
	for _, row := range rows {
		if row.Name == name {
			return row.Totals
		}
	}
	return usage.Totals{}
}

// userWith returns the kubeconfig of someone with only these rights. They are in force a moment later.
func userWith(t *testing.T, rules ...rbacv1.PolicyRule) string {
	t.Helper()
	user := metav1.ObjectMeta{Name: "user-" + rand.String(8)}
	config, err := shared.UnprivilegedConfig(user.Name)
	require.NoError(t, err)
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, errors.Join(
		cluster.WriteKubeconfig(kubeconfig, config, "default"),
		shared.Client.Create(t.Context(), &rbacv1.ClusterRole{ObjectMeta: user, Rules: rules}),
		shared.Client.Create(t.Context(), &rbacv1.ClusterRoleBinding{
			ObjectMeta: user, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: user.Name},
			Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: user.Name}},
		})))
	return kubeconfig
}

var readMetrics = rbacv1.PolicyRule{NonResourceURLs: []string{"/metrics"}, Verbs: []string{"get"}}

// callEtcd makes one of etcdctl's calls through etcd's JSON gateway, and returns the answer's messages.
func callEtcd[T any](t *testing.T, call, body string) (messages []T) {
	t.Helper()
	require.NoError(t, cluster.CallEtcd(t.Context(), shared, call, body, func(message T) bool {
		messages = append(messages, message)
		return true
	}))
	return messages
}

func snapshot(t *testing.T) string {
	t.Helper()
	name, err := shared.SaveSnapshot(t.Context())
	require.NoError(t, err)
	require.NoError(t, os.Chmod(name, 0o400))
	return name
}
