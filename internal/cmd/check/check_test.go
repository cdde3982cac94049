package check_test

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/bundleguard/bundleguard/internal/cmd/check"
	"github.com/bundleguard/bundleguard/internal/cmd/cmdtest"
	"github.com/bundleguard/bundleguard/internal/cmd/cmdutil"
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
	cmdtest.Run(t, small+"---\napiVersion: v1\nkind: Secret\n", "bundleguard check").Expect(t, 0, "bundle/small 2.",
		"0% ok standard input", "Skipped 1 object")
	cmdtest.Run(t, large, "bundleguard check -"+limits).Expect(t, 0, "48% large", "Ways out:")
	cmdtest.Run(t, large, "bundleguard check - --strict"+limits).Expect(t, cmdutil.ExitFindings)

	declared := cmdtest.SaveFile(t, "kinds.yaml",
		"kinds: [{kind: ConfigMap, resource: configmaps, size: {limit: 1Ki}}]")
	cmdtest.Run(t, small+"---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}",
		"bundleguard check --config "+declared).Expect(t, 0, "Skipped 1 object")

	// Run together as fleet apply prints them, the oversized one must not hide behind the last.
	cmdtest.Run(t, huge+small, "bundleguard check -"+limits).Expect(t, cmdutil.ExitFindings,
		"146% too-large", "over the limit of 100 KiB. The guard would refuse to create it.",
		"26% templates/part-00.yaml", ".fleetignore", "bundle/small")

	for _, slip := range [][2]string{
		{"kind: Bundle", "kind: bundle"}, {"kind: Bundle", "kind: 'Bundle '"},
		{"fleet.cattle.io/v1", "Fleet.cattle.io/v1"},
	} {
		cmdtest.Run(t, strings.Replace(huge, slip[0], slip[1], 1)+small, "bundleguard check -"+limits).Expect(t,
			cmdutil.ExitFailed)
	}

	config := cmdtest.SaveFile(t, "config.yaml", "mode: warn\nsize: {limit: 100Ki}\nexempt: {users: [ci]}")
	cmdtest.Run(t, huge, "bundleguard check --config "+config).Expect(t, cmdutil.ExitFindings,
		"this config is in warn mode")
	cmdtest.Run(t, huge, "bundleguard check --size-limit 1Mi --config "+config).Expect(t, 0, "14% ok")
	cmdtest.Run(t, huge, "bundleguard check --writer ci --config "+config).Expect(t, 0, "exempt")
}

func TestCheckMeasuresWhatTheLimitDoes(t *testing.T) {
	size := func(text string) int64 {
		return cmdtest.Decode[check.Result](t, cmdtest.Run(t, text, "bundleguard check -o json")).Objects[0].Size
	}
	plain := bundleYAML(t, "a", 2000)
	fromCluster := strings.Replace(plain, "metadata:\n", "metadata:\n  resourceVersion: '7'\n  creationTimestamp: "+
		"null\n  managedFields: [{manager: m}]\n", 1) +
		"status: {conditions: [{type: Ready}]}\n"
	if size(plain) != size(fromCluster) {
		t.Errorf("%d bytes with status and managedFields, %d without", size(fromCluster), size(plain))
	}
	if got := size(plain+"note: '<&>'\n") - size(plain+"note: 'abc'\n"); got != 15 {
		t.Errorf("three escaped characters add %d bytes, want 15", got)
	}
}

func checked(t *testing.T, manifest, flags string) check.Object {
	t.Helper()
	return cmdtest.Decode[check.Result](t, cmdtest.Run(t, manifest, "bundleguard check -o json "+flags)).Objects[0]
}

func TestRolloutEstimateFollowsTheBudget(t *testing.T) {
	bundle := bundleYAML(t, "a", 700_000)
	// The copies that 70 seconds of rollout allow, beside the commit and its three states.
	for config, want := range map[string]int{
		"budget: {bytes: 512Ki, bytesPerSecond: 8Ki, maxDelay: 2m}":                 4,
		"budget: {bytes: 512Ki, bytesPerSecond: 35k, maxDelay: 2m}":                 4 + 1,
		"budget: {bytes: 512Ki, bytesPerSecond: 1, maxDelay: 10s}":                  4 + 9,
		"budget: {bytes: 512Ki, bytesPerSecond: 8Ki, maxDelay: 2m, action: reject}": 4 + 95/15,
		"budget: {bytes: 1Gi}\ntotalBudget: {bytes: 7100k, bytesPerSecond: 1}":      4 + 10,
		"budget: {bytes: 1Gi}\ntotalBudget: {bytes: 1Gi}":                           99,
		"exempt: {namespaces: [fleet-default]}":                                     99,
	} {
		got := checked(t, bundle, "--clusters 100 --config "+cmdtest.SaveFile(t, "config.yaml", config)).Rollout
		assert.Equal(t, []int{99, want}, []int{got.Rewrites, got.GuardedRewrites}, config)
	}
}

func TestRolloutEstimateCountsContent(t *testing.T) {
	// Random bytes in base64 gzip to three quarters, and the Content holds that in base64 again.
	random := make([]byte, 75_000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(random)
	b := fixture.NewBundle("fleet-default", "a", 0)
	b.Spec.Resources[0].Content = base64.StdEncoding.EncodeToString(random)
	got := checked(t, string(fixture.JSON(b)),
		"--clusters 100 --config "+cmdtest.SaveFile(t, "config.yaml", "exempt: {namespaces: ['*']}")).Rollout
	assert.InEpsilon(t, (201-2)*100_000, got.Bytes-got.GuardedBytes, 0.02)
}

func TestEtcdsLimitHoldsWhateverTheConfigSays(t *testing.T) {
	config := func(text string) string {
		return "bundleguard check --config " + cmdtest.SaveFile(t, "config.yaml", text)
	}
	huge := string(fixture.JSON(fixture.NewBundle("fleet-default", "huge", 1_700_000)))
	for _, text := range []string{"{}", "size: {limit: 3Mi}", "exempt: {namespaces: ['*']}", "size: {exceptions: " +
		"[{name: huge, limit: 2Mi, until: 2999-01-01, reason: r}]}"} {
		got := cmdtest.Run(t, huge, config(text)).Expect(t, cmdutil.ExitFindings, "too-large",
			"does not fit in etcd's limit of 1.50 MiB", "size.etcdLimit")
		assert.NotContains(t, got.Out, "add this to size.exceptions")
	}
	const raised = "size: {limit: 3Mi, etcdLimit: 8Mi}"
	cmdtest.Run(t, huge, config(raised)).Expect(t, 0, "81% large")
	cmdtest.Run(t, string(fixture.JSON(fixture.NewBundle("a", "b", 2_200_000))), config(raised)).Expect(t,
		cmdutil.ExitFindings,
		"the API server sends etcd no more than 2.00 MiB")
}

func TestCheckWarnsOfStatusAndHelmValues(t *testing.T) {
	b := fixture.NewBundle("fleet-default", "a", 500_000)
	b.UID, b.Status.ResourcesSHA256Sum = "stored", strings.Repeat("x", 1_000_000)
	cmdtest.Run(t, string(fixture.JSON(b)), "bundleguard check --strict").Expect(t, cmdutil.ExitFindings, "large",
		"With its status of 977 KiB, it is only 7")

	withValues := func(size int) string {
		b := fixture.NewBundle("fleet-default", "a", 0)
		b.Spec.Helm = &fixture.Helm{Values: &runtime.RawExtension{Raw: []byte(`{"hunter2":"` + strings.Repeat("x",
			size) + `"}`)}}
		return string(fixture.JSON(b))
	}
	got := cmdtest.Run(t, withValues(750_000), "bundleguard check --strict").Expect(t, cmdutil.ExitFindings,
		"Before Fleet v0.12",
		"twice in one Secret", "valuesFrom")
	assert.NotRegexp(t, "hunter2|fleetignore", got.Out)
	cmdtest.Run(t, withValues(400_000), "bundleguard check --strict").Expect(t, 0, "ok")
}

func TestCheckTotalsChartsAndNamesBase64(t *testing.T) {
	b := fixture.NewBundle("fleet-default", "a", 0)
	for _, name := range []string{".chart/1/app/Chart.yaml", ".chart/1/app/crds/a", ".chart/2/app/Chart.yaml"} {
		b.Spec.Resources = append(b.Spec.Resources,
			fixture.File{Name: name, Content: strings.Repeat("x", 300<<10), Encoding: "base64+gz"})
	}
	got := cmdtest.Run(t, string(fixture.JSON(b)), "bundleguard check").Expect(t, 0,
		"Charts: 600 KiB 66% .chart/1/app/ (2 files) 300 KiB 33% .chart/2/app/ (1 file)",
		".chart/1/app/crds/a (as base64+gz)", "900 KiB of this is base64", "one chart")
	assert.NotContains(t, got.Out, ".fleetignore")
}

func TestNamespaceFlagPlacesWhatIsNotStoredYet(t *testing.T) {
	values := "--config " + cmdtest.SaveFile(t, "values.yaml",
		"replicas: 2\nnamespaces: {small: {size: {limit: 10Ki}}}")
	bundle := bundleYAML(t, "a", 20_000)
	assert.Equal(t, check.OK, checked(t, bundle, values).Verdict)
	assert.Equal(t, check.TooLarge, checked(t, bundle, values+" -n small").Verdict)
	assert.Equal(t, "fleet-default",
		checked(t, strings.Replace(bundle, "metadata:\n", "metadata:\n  uid: u\n", 1), "-n small").Namespace)
	assert.Equal(t, "fleet-local", checked(t, bundle[:strings.Index(bundle, "  namespace:")], "").Namespace)
}

func TestTheExceptionThatCheckOffersLetsTheBundlePass(t *testing.T) {
	bundle := bundleYAML(t, "123", 150_000)
	ways := checked(t, bundle, "--size-limit 100Ki").WaysOut
	_, entry, _ := strings.Cut(ways[len(ways)-1], "config: ")
	config := cmdtest.SaveFile(t, "config.yaml", "size: {limit: 100Ki, exceptions: ["+entry+"]}")
	cmdtest.Run(t, bundle, "bundleguard check --strict --config "+config).Expect(t, 0, "exempt")
}

func TestCheckRunsFleetOnADirectory(t *testing.T) {
	bin, repo := t.TempDir(), filepath.Join(t.TempDir(), "apps")
	require.NoError(t, os.MkdirAll(filepath.Join(repo, "charts", "a; b"), 0o700))
	t.Setenv("PATH", bin)
	t.Chdir(repo)
	fails := func(want string) {
		t.Helper()
		assert.Contains(t, cmdtest.Run(t, "", "bundleguard check charts").Expect(t, cmdutil.ExitFailed).ErrOut, want)
	}
	install := func(script string) {
		require.NoError(t, os.WriteFile(filepath.Join(bin, "fleet"), []byte("#!/bin/sh\n"+script), 0o700))
	}
	fails("run `fleet apply -o - apps charts | bundleguard check -`")
	install("echo starting >&2; echo 'no resource found' >&2; exit 1")
	fails("(exit status 1): no resource found")
	install("exec /bin/cat /dev/zero")
	fails("more than the limit of 128 MiB")
	install("exit 0")
	fails("charts, which is empty")

	// Like Fleet's, this one needs a kubeconfig. It names its Bundle after where and how it was run.
	install(`test -s "$KUBECONFIG" || exit 1; IFS='|'; echo "{apiVersion: fleet.cattle.io/v1alpha1, kind: Bundle, ` +
		`metadata: {name: '${PWD##*/}|$*'}}"`)
	cmdtest.Run(t, "", "bundleguard check", "./charts/a; b").Expect(t, 0, "bundle/apps|apply|-o|-|--|apps|charts/a; b")
	cmdtest.Run(t, "", "bundleguard check", filepath.Join(repo, "charts")).Expect(t, 0,
		"bundle/charts|apply|-o|-|--|charts|.")
	cmdtest.Run(t, "", "bundleguard check --gitrepo shop .").Expect(t, 0,
		"|--label|fleet.cattle.io/repo-name=shop|--|shop|.")
}

func TestCheckRefusesEmptyAndEndlessInput(t *testing.T) {
	var member bytes.Buffer
	w := gzip.NewWriter(&member)
	_, _ = w.Write(make([]byte, 1<<20))
	require.NoError(t, w.Close())
	good := cmdtest.SaveFile(t, "good.yaml", bundleYAML(t, "a", 2000))
	for stdin, want := range map[string]string{
		"\n": "standard input, which is empty: " +
			"`fleet apply -o -` prints nothing when it has no kubeconfig",
		strings.Repeat(member.String(), 1024): "more than the limit of 128 MiB",
	} {
		assert.Contains(t, cmdtest.Run(t, stdin, "bundleguard check - "+good).Expect(t, cmdutil.ExitFailed).ErrOut,
			want)
	}
	assert.Contains(t,
		cmdtest.Run(t, "", "bundleguard check --context prod "+good).Expect(t, cmdutil.ExitFailed).ErrOut,
		"--context needs --live")
}
