package diagnose

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/command"
	"github.com/bundleguard/bundleguard/test/fixture"
	"github.com/bundleguard/bundleguard/test/tools"
)

func save(t *testing.T, name string, text []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, text, 0o600))
	return path
}

func kubectl(t *testing.T, args ...string) []byte {
	t.Helper()
	binary, err := shared.Binary()
	require.NoError(t, err)
	plugins := t.TempDir()
	require.NoError(t, os.Symlink(binary, filepath.Join(plugins, "kubectl-bundleguard")))
	cmd := exec.Command(tools.Must(t, "kubectl"), args...)
	cmd.Env = []string{"KUBECONFIG=" + shared.Kubeconfig, "HOME=" + t.TempDir(), "PATH=" + plugins}
	out, err := cmd.Output()
	require.NoError(t, err)
	return out
}

func TestCheckAgreesWithTheGuardToTheByte(t *testing.T) {
	t.Parallel()
	namespace := shared.Namespace(t)
	guard := shared.Guard(t,
		cluster.GuardOptions{Config: smallLimit, Hooks: cluster.HookOptions{Namespaces: []string{namespace}}})
	// check cannot know what a cluster's CRD fills in, so the manifests state it.
	defaulted := fixture.Unstructured(fixture.NewBundle(namespace, "small", 0))
	require.NoError(t, shared.Client.Create(t.Context(), defaulted, client.DryRunAll))
	verdict := func(bundle *fixture.Bundle) *command.Run {
		manifest := fixture.Unstructured(bundle)
		spec := maps.Clone(defaulted.Object["spec"].(map[string]any))
		maps.Copy(spec, manifest.Object["spec"].(map[string]any))
		manifest.Object["spec"] = spec
		text, err := yaml.Marshal(manifest)
		require.NoError(t, err)
		return admin().run(t, "check -o json --config", guard.ConfigFile, save(t, "bundle.yaml", text))
	}
	type sizes struct{ Objects []struct{ Size int } }
	atLimit := 20<<10 - (command.Decode[sizes](verdict(fixture.NewBundle(namespace, "a",
		20_000))).Objects[0].Size - 20_000)

	fits, over := fixture.NewBundle(namespace, "a", atLimit), fixture.NewBundle(namespace, "b", atLimit+1)
	verdict(fits).Expect(0)
	verdict(over).Expect(1)
	require.NoError(t, shared.Client.Create(t.Context(), fits))
	if err := shared.Client.Create(t.Context(), over); !apierrors.IsRequestEntityTooLargeError(err) {
		t.Errorf("one byte over the limit: %v", err)
	}

	for _, format := range []string{"yaml", "json"} {
		listed := save(t, "list", kubectl(t, "get", "bundles", "-n", namespace, "--show-managed-fields", "-o", format))
		if got := command.Decode[sizes](admin().run(t, "check -o json", listed)).Objects; len(got) != 1 ||
			got[0].Size != 20<<10 {
			t.Errorf("from kubectl's %s: %+v", format, got)
		}
	}
}

const snapshotCRD = `
metadata: {name: etcdsnapshotfiles.k3s.cattle.io}
spec:
  group: k3s.cattle.io
  scope: Cluster
  names: {kind: ETCDSnapshotFile, plural: etcdsnapshotfiles}
  versions: [{name: v1, served: true, storage: true,
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
`

func TestSnapshotsListsEveryPlaceAndDeletesNothing(t *testing.T) {
	t.Parallel()
	var crd apiextensionsv1.CustomResourceDefinition
	require.NoError(t, yaml.Unmarshal([]byte(snapshotCRD), &crd))
	require.NoError(t, client.IgnoreAlreadyExists(shared.Client.Create(t.Context(), &crd)))

	for i, rest := range []struct{ node, spec, status string }{
		{"node-1", "", "size: 50Mi"}, {"node-1", "", "size: '1073741824'"}, {"node-1", "", "size: 3221225472"},
		{"node-2", "", "size: 50Mi"}, {"node-2", "", "error: {message: " + marker + "}"},
		{"node-1", "s3: {bucket: backups, prefix: local}", "size: 1Gi"},
	} {
		taken := time.Date(2026, 3, 1+i, 0, 0, 0, 0, time.UTC)
		name := fmt.Sprintf("etcd-snapshot-%s-%d", rest.node, taken.Unix())
		var file unstructured.Unstructured
		require.NoError(
			t,
			yaml.Unmarshal(
				fmt.Appendf(nil, `{apiVersion: k3s.cattle.io/v1, kind: ETCDSnapshotFile, metadata: {name: %s},
			spec: {snapshotName: %[1]s, nodeName: %s,
  location: "file:///var/lib/rancher/rke2/server/db/snapshots/%[1]s", %[3]s},
			status: {creationTime: %q, %s}}`, name, rest.node, rest.spec, taken.Format(time.RFC3339), rest.status),
				&file,
			),
		)
		cluster.Eventually(t, waitLimit,
			func() error { return client.IgnoreAlreadyExists(shared.Client.Create(t.Context(), &file)) })
	}

	lister := grant(t, "", "k3s.cattle.io", []string{"etcdsnapshotfiles"}, "list")
	lister.run(t, "snapshots --retention 2").Expect(0,
		"2026-03-01T00:00:00Z 50.0 MiB - beyond retention", "3.00 GiB +2.00 GiB keep", "- - failed",
		"node-1 3 0 4.05 GiB +2.95 GiB 1 50.0 MiB", "s3://backups/local 1 0 1.00 GiB", "all 5 1 5.10 GiB",
		"# on node-1: deletes 1, and keeps # etcd-snapshot-node-1-1772409600 # etcd-snapshot-node-1-1772496000 "+
			"sudo rke2 etcd-snapshot delete --etcd-server https://localhost:9345 --etcd-s3=false "+
			"etcd-snapshot-node-1-1772323200 Each node")
	unprivileged(t, "stranger").run(t, "snapshots").Fails("you may not list ETCDSnapshotFiles")

	asPlugin := string(kubectl(t, "bundleguard", "snapshots", "-o", "yaml"))
	if !strings.Contains(asPlugin, "\ncount: 5\n") ||
		strings.Contains(asPlugin, marker) {
		t.Errorf("as a kubectl plugin:\n%s", asPlugin)
	}
}
