// Package chart_test checks what Helm renders and packages, which needs no cluster.
package chart_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/bundleguard/bundleguard/test/tools"
)

const (
	root  = "../../.."
	chart = root + "/charts/bundleguard"
)

// everything turns on each option that can be on together with the others.
const everything = `
replicas: 2
hostNetwork: true
webhook: {namespaces: [a, b], namespaceSelector: {matchLabels: {team: shop}}, watch: [gitrepos], skipIdentical: true}
certificates: {source: cert-manager}
clientAuth: {caConfigMap: client-ca, names: [kube-apiserver]}
monitoring: {serviceMonitor: {enabled: true}, alerts: {enabled: true}, dashboard: {enabled: true}}
access: {readers: [{kind: Group, name: sre}], pausers: [{kind: ServiceAccount, name: bot, namespace: ops}]}
`

func read(t *testing.T, file string) string {
	t.Helper()
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	return string(text)
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	require.NoError(t, yaml.Unmarshal([]byte(text), &value))
	return value
}

// template runs helm template on a chart with the text of a values file.
func template(t *testing.T, chart, values string, flags ...string) (string, error) {
	t.Helper()
	cmd := exec.Command(tools.Must(t, "helm"), "template", "any-name", chart, "-n", "bundleguard-system",
		"--kube-version", "1.34.0", "-f", "-")
	cmd.Args = append(cmd.Args, flags...)
	cmd.Stdin = strings.NewReader(values)
	cmd.Env = append(os.Environ(), "KUBECONFIG="+filepath.Join(t.TempDir(), "none"))
	var complaints strings.Builder
	cmd.Stderr = &complaints
	printed, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%w: %s", err, &complaints)
	}
	return string(printed), err
}

// manifests holds the text of each rendered object, by kind/name.
type manifests map[string]string

func render(t *testing.T, values string) manifests { return renderChart(t, chart, values) }

func renderChart(t *testing.T, chart, values string) manifests {
	t.Helper()
	text, err := template(t, chart, values)
	require.NoError(t, err)
	objects := manifests{}
	for document := range strings.SplitSeq(text, "\n---\n") {
		object := decode[struct {
			Kind     string
			Metadata struct{ Name string }
		}](t, document)
		objects[object.Kind+"/"+object.Metadata.Name] = document + "\n"
	}
	return objects
}

func object[T any](t *testing.T, objects manifests, key string) T {
	t.Helper()
	if objects[key] == "" {
		t.Fatalf("the chart has no %s", key)
	}
	return decode[T](t, objects[key])
}
