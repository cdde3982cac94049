package chart_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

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

func TestQuestionsNameRealValuesAndTheirDefaults(t *testing.T) {
	t.Parallel()
	values := decode[map[string]any](t, read(t, chart+"/values.yaml"))
	questions := decode[struct {
		Questions []struct {
			Variable string
			Default  any
			Options  []string
			ShowIf   string `json:"show_if"`
		}
	}](t, read(t, chart+"/questions.yaml")).Questions
	if len(questions) == 0 {
		t.Fatal("no questions")
	}
	var asked []string
	for _, q := range questions {
		path := strings.Split(q.Variable, ".")
		if value, found, _ := unstructured.NestedFieldNoCopy(values, path...); !found || value != q.Default {
			t.Errorf("%s defaults to %v, and in the values to %v", q.Variable, q.Default, value)
		}
		if condition, _, _ := strings.Cut(q.ShowIf, "="); condition != "" && !slices.Contains(asked, condition) {
			t.Errorf("%s depends on %s, which is not asked before it", q.Variable, condition)
		}
		asked = append(asked, q.Variable)
		for _, option := range q.Options {
			answers := map[string]any{"certificates": map[string]any{"secretName": "own"}}
			require.NoError(t, unstructured.SetNestedField(answers, option, path...))
			text, err := yaml.Marshal(answers)
			require.NoError(t, err)
			render(t, string(text))
		}
	}
}

func TestReadyMadeManifestsFitTheChart(t *testing.T) {
	t.Parallel()
	addon := decode[helmChart](t, read(t, root+"/deploy/helmchart.yaml")).Spec
	if version := decode[chartFile](t, read(t, chart+"/Chart.yaml")).Version; addon.Version != version || addon.FailurePolicy != "abort" {
		t.Errorf("the HelmChart has version %s and policy %s; the chart is %s", addon.Version, addon.FailurePolicy, version)
	}
	render(t, addon.ValuesContent)

	// Fleet packs the folder that the GitRepo names and nothing outside it, so that must be the chart.
	folder := filepath.Join(root, decode[struct{ Spec struct{ Paths []string } }](t, read(t, root+"/deploy/gitrepo.yaml")).Spec.Paths[0])
	fleet := decode[struct {
		Helm struct{ Values map[string]any }
		Diff struct {
			ComparePatches []struct {
				Kind, Name   string
				JSONPointers []string
			}
		}
	}](t, read(t, folder+"/fleet.yaml"))
	fleet.Helm.Values["webhook"] = map[string]any{"watch": []string{"gitrepos"}}
	values, err := yaml.Marshal(fleet.Helm.Values)
	require.NoError(t, err)
	objects := renderChart(t, folder, string(values))

	var ignored []string
	for _, patch := range fleet.Diff.ComparePatches {
		for _, pointer := range patch.JSONPointers {
			ignored = append(ignored, patch.Kind+"/"+patch.Name+pointer)
		}
	}
	for _, key := range []string{"MutatingWebhookConfiguration/bundleguard", "ValidatingWebhookConfiguration/bundleguard"} {
		for i := range object[admissionv1.ValidatingWebhookConfiguration](t, objects, key).Webhooks {
			if field := fmt.Sprintf("%s/webhooks/%d/clientConfig/caBundle", key, i); !slices.Contains(ignored, field) {
				t.Errorf("Fleet would take %s for drift", field)
			}
		}
	}
}

func TestPackageGivesARepositoryAndAnAddon(t *testing.T) {
	t.Parallel()
	dist := filepath.Join(t.TempDir(), "a folder")
	cmd := exec.Command(root + "/hack/package.sh")
	cmd.Env = append(os.Environ(), "HELM="+tools.Must(t, "helm"), "DIST="+dist, "VERSION=v1.2.3", "IMAGE=own.example.com:5000/guard")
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
		"scope": "management", "type": "cluster-tool", "namespace": "bundleguard-system", "release-name": "bundleguard", "certified": "",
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
		if got := podSpec(t, renderChart(t, archive, values)).Containers[0].Image; got != "own.example.com:5000/guard:1.2.3" {
			t.Errorf("with the values %q the image is %s", values, got)
		}
	}
}
