package chart_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/test/tools"
)

type chartFile struct {
	Version, AppVersion, KubeVersion string
	Annotations                      map[string]string
}

type helmChart struct {
	Spec struct {
		Repo, Version, FailurePolicy, ValuesContent string
		ChartContent                                []byte
	}
}

type question struct {
	Variable, Group string
	Default         any
	Options         []string
	ShowIf          string `json:"show_if"`
}

func questions(t *testing.T) []question {
	t.Helper()
	all := decode[struct{ Questions []question }](t, read(t, chart+"/questions.yaml")).Questions
	require.NotEmpty(t, all)
	return all
}

// untouchedForm returns the values that Rancher's form starts with. It takes a question's default only where
// values.yaml has no value.
func untouchedForm(t *testing.T) map[string]any {
	t.Helper()
	values := decode[map[string]any](t, read(t, chart+"/values.yaml"))
	for _, q := range questions(t) {
		path := strings.Split(q.Variable, ".")
		if _, found, _ := unstructured.NestedFieldNoCopy(values, path...); !found {
			require.NoError(t, unstructured.SetNestedField(values, q.Default, path...))
		}
	}
	return values
}

// fleetFile is the chart's fleet.yaml.
type fleetFile struct {
	Helm struct{ Values map[string]any }
	Diff struct {
		ComparePatches []struct {
			Kind, Name   string
			JSONPointers []string
		}
	}
}

func encode(t *testing.T, values map[string]any) string {
	t.Helper()
	text, err := yaml.Marshal(values)
	require.NoError(t, err)
	return string(text)
}

func TestEveryExampleStartsInObserveMode(t *testing.T) {
	t.Parallel()
	for example, values := range map[string]string{
		"Rancher's form": encode(t, untouchedForm(t)),
		"fleet.yaml":     encode(t, decode[fleetFile](t, read(t, chart+"/fleet.yaml")).Helm.Values),
		"the HelmChart":  decode[helmChart](t, read(t, root+"/deploy/helmchart.yaml")).Spec.ValuesContent,
	} {
		assert.Equal(t, config.Observe, parse(t, configText(t, values)).Mode, example)
	}
	assert.Contains(t, configText(t, ""), "mode: enforce", "the chart's own default")
}

func TestEachGroupOfQuestionsStandsTogether(t *testing.T) {
	t.Parallel()
	var groups []string
	for _, q := range questions(t) {
		if i := slices.Index(groups, q.Group); i < 0 {
			groups = append(groups, q.Group)
		} else if i < len(groups)-1 {
			t.Errorf("%s is in the group %s, among the questions of %s", q.Variable, q.Group, groups[len(groups)-1])
		}
	}
}

func TestQuestionsNameRealValuesAndTheirDefaults(t *testing.T) {
	t.Parallel()
	values := untouchedForm(t)
	render(t, encode(t, values)) // The schema refuses a key that the chart does not have.
	var asked []string
	for _, q := range questions(t) {
		path := strings.Split(q.Variable, ".")
		if value, _, _ := unstructured.NestedFieldNoCopy(values, path...); value != q.Default {
			t.Errorf("%s defaults to %v, and in the values to %v", q.Variable, q.Default, value)
		}
		if condition, _, _ := strings.Cut(q.ShowIf, "="); condition != "" && !slices.Contains(asked, condition) {
			t.Errorf("%s depends on %s, which is not asked before it", q.Variable, condition)
		}
		asked = append(asked, q.Variable)
		for _, option := range q.Options {
			answers := map[string]any{"certificates": map[string]any{"secretName": "own"}}
			require.NoError(t, unstructured.SetNestedField(answers, option, path...))
			render(t, encode(t, answers))
		}
	}
}

func TestReadyMadeManifestsFitTheChart(t *testing.T) {
	t.Parallel()
	addon := decode[helmChart](t, read(t, root+"/deploy/helmchart.yaml")).Spec
	if version := decode[chartFile](t, read(t, chart+"/Chart.yaml")).Version; addon.Version != version ||
		addon.FailurePolicy != "abort" {
		t.Errorf("the HelmChart has version %s and policy %s; the chart is %s", addon.Version, addon.FailurePolicy,
			version)
	}
	render(t, addon.ValuesContent)

	// Fleet packs the folder that the GitRepo names and nothing outside it, so that must be the chart.
	folder := filepath.Join(root,
		decode[struct{ Spec struct{ Paths []string } }](t, read(t, root+"/deploy/gitrepo.yaml")).Spec.Paths[0])
	renderChart(t, folder, encode(t, decode[fleetFile](t, read(t, folder+"/fleet.yaml")).Helm.Values))
}

// mostHooks turns on each value that adds a hook.
const mostHooks = `
noop: {commits: absorb}
webhook: {namespaces: [a], watch: [gitrepos]}
kinds: [{kind: ConfigMap, resource: configmaps, noise: [data.at], size: {limit: 512Ki}}]
`

func TestFleetIgnoresTheCABundleOfEveryHook(t *testing.T) {
	t.Parallel()
	var ignored []string
	for _, patch := range decode[fleetFile](t, read(t, chart+"/fleet.yaml")).Diff.ComparePatches {
		for _, pointer := range patch.JSONPointers {
			ignored = append(ignored, patch.Kind+"/"+patch.Name+pointer)
		}
	}
	objects, rendered := render(t, mostHooks), map[string]bool{}
	for _, kind := range []string{"MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"} {
		key := kind + "/bundleguard"
		for i, hook := range object[admissionv1.ValidatingWebhookConfiguration](t, objects, key).Webhooks {
			assert.Contains(t, ignored, fmt.Sprintf("%s/webhooks/%d/clientConfig/caBundle", key, i), hook.Name)
			rendered[strings.Split(hook.Name, ".")[0]] = true
		}
	}

	// A new hook behind a new value would otherwise escape this test.
	named := regexp.MustCompile(`"name" "([a-z-]+)"`)
	defined := named.FindAllStringSubmatch(read(t, chart+"/templates/webhooks.yaml"), -1)
	require.NotEmpty(t, defined)
	for _, name := range defined {
		assert.True(t, rendered[name[1]], "mostHooks does not turn on the hook %s", name[1])
	}
}

func TestPackageGivesARepositoryAndAnAddon(t *testing.T) {
	t.Parallel()
	dist := filepath.Join(t.TempDir(), "a folder")
	cmd := exec.Command(root + "/hack/package.sh")
	cmd.Env = append(os.Environ(), "HELM="+tools.Must(t, "helm"), "DIST="+dist, "VERSION=v1.2.3",
		"IMAGE=own.example.com:5000/guard")
	if printed, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, printed)
	}

	entries := decode[struct {
		Entries map[string][]struct {
			URLs        []string
			Digest      string
			Annotations map[string]string
		}
	}](t, read(t, dist+"/charts/index.yaml")).Entries["bundleguard"]
	if len(entries) != 1 {
		t.Fatalf("the index has %d entries, want 1", len(entries))
	}
	archive := filepath.Join(dist, "charts", entries[0].URLs[0])
	if digest := fmt.Sprintf("%x", sha256.Sum256([]byte(read(t, archive)))); digest != entries[0].Digest {
		t.Errorf("the archive's digest is %s, and the index says %s", digest, entries[0].Digest)
	}
	for key, want := range map[string]string{
		"scope": "management", "type": "cluster-tool", "namespace": "bundleguard-system", "release-name": "bundleguard",
		"certified":    "",
		"kube-version": decode[chartFile](t, read(t, chart+"/Chart.yaml")).KubeVersion,
	} {
		if got := entries[0].Annotations["catalog.cattle.io/"+key]; got != want {
			t.Errorf("the catalog's %s is %q, want %q", key, got, want)
		}
	}
	files, err := exec.Command("tar", "-tzf", archive).Output()
	require.NoError(t, err)
	for _, file := range []string{"bundleguard/questions.yaml", "bundleguard/app-readme.md"} {
		if !slices.Contains(strings.Fields(string(files)), file) {
			t.Errorf("the archive lacks %s", file)
		}
	}

	addon := decode[helmChart](t, read(t, dist+"/bundleguard-helmchart.yaml")).Spec
	if addon.Repo != "" || string(addon.ChartContent) != read(t, archive) {
		t.Errorf("the addon names the repository %q, or does not carry the chart", addon.Repo)
	}
	for _, values := range []string{"", addon.ValuesContent} {
		got := podSpec(t, renderChart(t, archive, values)).Containers[0].Image
		if got != "own.example.com:5000/guard:1.2.3" {
			t.Errorf("with the values %q the image is %s", values, got)
		}
	}
}
