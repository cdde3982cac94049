package cli

import (
	"math"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/bundleguard/bundleguard/internal/diagnose/check"
	"github.com/bundleguard/bundleguard/test/fixture"
)

func bundleYAML(t *testing.T, name string, size int) string {
	t.Helper()
	text, err := yaml.JSONToYAML(fixture.JSON(fixture.NewBundle("fleet-default", name, size)))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestCheckVerdictsAndExitCodes(t *testing.T) {
	small, large, huge := bundleYAML(t, "small", 2000), bundleYAML(t, "large", 50_000), bundleYAML(t, "huge", 150_000)
	const limits = " --size-limit 100Ki --size-warn 40Ki"
	invoke(t, small+"---\napiVersion: v1\nkind: Secret\n", "bundleguard check").expect(t, 0, "bundle/small 2.", "0% ok standard input", "Skipped 1 object")
	invoke(t, large, "bundleguard check -"+limits).expect(t, 0, "48% large", "Ways out:")
	invoke(t, large, "bundleguard check - --strict"+limits).expect(t, exitFindings)

	// Run together as fleet apply prints them, the oversized one must not hide behind the last.
	invoke(t, huge+small, "bundleguard check -"+limits).expect(t, exitFindings,
		"146% too-large", "over the limit of 100 KiB. The guard would refuse to create it.", "26% templates/part-00.yaml", ".fleetignore", "bundle/small")

	for _, slip := range [][2]string{{"kind: Bundle", "kind: bundle"}, {"kind: Bundle", "kind: 'Bundle '"}, {"fleet.cattle.io/v1", "Fleet.cattle.io/v1"}} {
		invoke(t, strings.Replace(huge, slip[0], slip[1], 1)+small, "bundleguard check -"+limits).expect(t, exitFailed)
	}

	config := saveFile(t, "config.yaml", "mode: warn\nsize: {limit: 100Ki}\nexempt: {users: [ci]}")
	invoke(t, huge, "bundleguard check --config "+config).expect(t, exitFindings, "this config is in warn mode")
	invoke(t, huge, "bundleguard check --size-limit 1Mi --config "+config).expect(t, 0, "14% ok")
	invoke(t, huge, "bundleguard check --writer ci --config "+config).expect(t, 0, "exempt")
}

func TestCheckMeasuresWhatTheLimitDoes(t *testing.T) {
	size := func(text string) int64 {
		return decodeOutput[check.Result](t, invoke(t, text, "bundleguard check -o json")).Objects[0].Size
	}
	plain := bundleYAML(t, "a", 2000)
	fromCluster := strings.Replace(plain, "metadata:\n", "metadata:\n  resourceVersion: '7'\n  creationTimestamp: null\n  managedFields: [{manager: m}]\n", 1) +
		"status: {conditions: [{type: Ready}]}\n"
	if size(plain) != size(fromCluster) {
		t.Errorf("%d bytes with status and managedFields, %d without", size(fromCluster), size(plain))
	}
	if got := size(plain+"note: '<&>'\n") - size(plain+"note: 'abc'\n"); got != 15 {
		t.Errorf("three escaped characters add %d bytes, want 15", got)
	}
}

func TestRolloutEstimateFitsTheRecordedOne(t *testing.T) {
	rollout := func(size int, clusters string) check.Rollout {
		got := invoke(t, bundleYAML(t, "a", size), "bundleguard check -o json --clusters "+clusters)
		return *decodeOutput[check.Result](t, got).Objects[0].Rollout
	}
	// Real Fleet, with a Bundle of this size, wrote 94 MB of Bundles and BundleDeployments; the guard leaves about 19 copies.
	if got := rollout(620_000, "100"); math.Abs(float64(got.Bytes)/94e6-1) > 0.05 || got.GuardedRewrites < 15 || got.GuardedRewrites > 23 {
		t.Errorf("%+v", got)
	}
	if got := rollout(5000, "1000"); got.Rewrites != 1435 || got.GuardedBytes != got.Bytes {
		t.Errorf("a small Bundle is never held back, but: %+v", got)
	}
}
