package fleet_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/test/fixture"
)

func document(t *testing.T, text []byte) *dedupe.Document {
	t.Helper()
	doc, err := dedupe.Read(text, nil)
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return doc
}

func classOf(t *testing.T, kind string, stored, incoming []byte, noise ...string) dedupe.Class {
	t.Helper()
	kinds, err := fleet.NewKinds(fleet.BuiltIn(), map[string][]string{"bundleDeployment": noise})
	if err != nil {
		t.Fatal(err)
	}
	a, b := document(t, stored), document(t, incoming)
	return dedupe.Compare(a, b, dedupe.Status, kinds.Get(fleet.Group, kind).Rules(a, b)).Class
}

func TestEachFieldHasItsClass(t *testing.T) {
	const b, bd = fleet.Bundle, fleet.BundleDeployment
	condition := func(field string) string { return `"conditions":[{"type":"Ready","` + field + `":"@"}]` }
	cluster := func(field string) string { return `"summary":{"nonReadyResources":[{"name":"c","` + field + `":"@"}]}` }
	for _, c := range []struct {
		kind  string
		class dedupe.Class
		// In each status, @ is 1 before the write and 2 after it.
		statuses []string
	}{
		{b, dedupe.Noise, []string{condition("lastUpdateTime")}},
		{b, dedupe.Detail, []string{condition("message"), cluster("message"), `"resourceKey":[{"name":"@"}]`}},
		{b, dedupe.Progress, []string{
			`"summary":{"ready":@}`, `"summary":{"errApplied":@}`,
			`"partitions":[{"summary":{"pending":@},"unavailable":@}]`, `"unavailable":@`,
			`"unavailablePartitions":@`, `"newlyCreated":@`, `"display":{"readyClusters":"@/9"}`,
			cluster("bundleState"), cluster("name"),
			`"partitions":[{"name":"@"}]`, `"maxUnavailable":@`, `"maxUnavailablePartitions":@`,
		}},
		{b, dedupe.Change, []string{
			`"observedGeneration":@`, `"resourcesSha256Sum":"@"`, `"display":{"state":"@"}`, condition("status"),
			condition("reason"), condition("type"),
			`"partitions":[{"later":"@"}]`, `"ociReference":"@"`, `"summary":{"later":@}`, cluster("later"),
			`"resources":[@]`,
		}},
		{bd, dedupe.Noise, []string{condition("lastUpdateTime")}},
		{bd, dedupe.Detail, []string{
			condition("message"), `"resources":[{"createdAt":"@"}]`, `"resourceCounts":{"ready":@}`,
			`"modifiedStatus":[{"name":"@"}]`, `"nonReadyStatus":[{"name":"a","summary":{"state":"@"}}]`,
		}},
		{bd, dedupe.Change, []string{
			`"appliedDeploymentID":"@"`, `"release":"@"`, `"ready":@`, `"nonModified":@`, `"syncGeneration":@`,
			`"incompleteState":@`,
			`"downstreamResourcesGeneration":@`, `"display":{"monitored":"@"}`, condition("status"),
			`"summary":{"ready":@}`,
		}},
		{fleet.GitRepo, dedupe.Noise, []string{condition("lastUpdateTime")}},
		{fleet.GitRepo, dedupe.Detail,
			[]string{condition("message"), `"resources":[{"state":"@"}]`, `"display":{"message":"@"}`}},
		{fleet.GitRepo, dedupe.Progress, []string{
			`"readyClusters":@`, `"summary":{"ready":@}`, `"perClusterResourceCounts":{"a/b":{"ready":@}}`,
			`"display":{"readyBundleDeployments":"@/9"}`,
		}},
		{fleet.GitRepo, dedupe.Change, []string{
			`"commit":"@"`, `"lastPollingTriggered":"@"`, `"gitJobStatus":"@"`, `"display":{"state":"@"}`,
			`"conditions":[{"type":"Stalled","message":"@"}]`,
		}},
		{fleet.HelmOp, dedupe.Progress, []string{`"resourceCounts":{"ready":@}`}},
		{fleet.HelmOp, dedupe.Change, []string{`"version":"@"`, `"conditions":[{"type":"Accepted","message":"@"}]`}},
		{fleet.Content, dedupe.Noise, []string{`"referenceCount":@`}},
		{fleet.Cluster, dedupe.Change, []string{condition("lastUpdateTime"), `"summary":{"ready":@}`}},
	} {
		for _, status := range c.statuses {
			state := func(n string) []byte { return []byte(`{"status":{` + strings.ReplaceAll(status, "@", n) + `}}`) }
			if got := classOf(t, c.kind, state("1"), state("2")); got != c.class {
				t.Errorf("%s %s: got %s, want %s", c.kind, status, got, c.class)
			}
		}
	}
}

func TestZeroOrAbsentOnEitherSideIsAChange(t *testing.T) {
	for kind, status := range map[string]string{
		fleet.Content: `{"status":{"referenceCount":%s}}`, fleet.Bundle: `{"status":{"summary":{"errApplied":%s}}}`,
		fleet.GitRepo: `{"status":{"summary":{"errApplied":%s}}}`,
	} {
		positive := fmt.Appendf(nil, status, "7")
		zero, null := fmt.Appendf(nil, status, "0"), fmt.Appendf(nil, status, "null")
		for _, other := range [][]byte{zero, null, []byte(`{"status":{}}`), []byte(`{}`)} {
			assert.Equal(t, dedupe.Change, classOf(t, kind, positive, other), "%s to %s", positive, other)
			assert.Equal(t, dedupe.Change, classOf(t, kind, other, positive), "%s to %s", other, positive)
		}
	}
}

func TestAClusterThatJoinsIsProgress(t *testing.T) {
	before := fixture.NewBundle("ns", "b", 0).Progress(5, 30)
	after := before.DeepCopy().Progress(5, 31)
	after.Status.Partitions[0].Name = "Partition 0"
	after.Status.Partitions = append(after.Status.Partitions, fixture.Partition{Name: "Partition 1", Count: 1})
	assert.Equal(t, dedupe.Progress, classOf(t, fleet.Bundle, fixture.JSON(before), fixture.JSON(after)))
}

func TestRancherIsKnownWhateverItsReleaseIsCalled(t *testing.T) {
	for account, want := range map[string]bool{
		"cattle-system:rancher": true, "cattle-system:prod-rancher": true, "cattle-system:rancher-stable": true,
		"cattle-resources-system:nightly-rancher-backup": true,
		"cattle-system:rancher-webhook":                  false, "cattle-system:default": false,
		"team-a:rancher": false,
	} {
		user := "system:serviceaccount:" + account
		assert.Equal(t, want, fleet.ExemptFromSizeLimit(user, fleet.Object{}), account)
		assert.Equal(t, want, fleet.WritesBundles(user), account)
	}
}

// samples returns two reports of the same drift, in which objects are edited, missing and extra.
func samples(rng *rand.Rand) (a, b *fixture.BundleDeployment) {
	drift := fixture.Drift(40)
	for i := range drift {
		drift[i].Missing, drift[i].Delete = i%3 == 1, i%3 == 2
	}
	a = fixture.NewBundleDeployment(fixture.NewBundle("ns", "b", 0), "ns", "c").Report(fixture.Sample(rng, drift), nil)
	return a, a.DeepCopy().Report(fixture.Sample(rng, drift), nil)
}

func TestAnotherTenIsAResampleInBothKinds(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for round := range 200 {
		a, b := samples(rng)
		if round%2 == 1 {
			unready := fixture.Starting(30)
			for i := range unready {
				unready[i].Summary.Error, unready[i].Summary.Transitioning = i%2 == 0, i%4 < 2
			}
			from := 1 + rng.IntN(20)
			a.Report(a.Status.ModifiedStatus, unready[:10])
			b.Report(b.Status.ModifiedStatus, unready[from:from+10])
		}
		bundle := func(d *fixture.BundleDeployment) []byte {
			return fixture.JSON(fixture.NewBundle("ns", "b", 0).Summarize(d))
		}
		got := []dedupe.Class{
			classOf(t, fleet.BundleDeployment, fixture.JSON(a), fixture.JSON(b)),
			classOf(t, fleet.Bundle, bundle(a), bundle(b)),
		}
		if !slices.Equal(got, []dedupe.Class{dedupe.Resample, dedupe.Resample}) {
			t.Fatalf("got %s for\n%s\n%s", got, fixture.JSON(a), fixture.JSON(b))
		}
	}
}

func TestWhatOnlyLooksLikeAResample(t *testing.T) {
	a, b := samples(rand.New(rand.NewPCG(2, 2)))
	with := func(d *fixture.BundleDeployment, old, added string) []byte {
		return bytes.Replace(fixture.JSON(d), []byte(old), []byte(old+added), 1)
	}
	const status, options, overwrites = `"status":{`, `"options":{`, `"overwrites":[{"kind":"ConfigMap"}],`
	rolledBack := b.DeepCopy()
	for i, condition := range rolledBack.Status.Conditions {
		if condition.Type == "Ready" {
			rolledBack.Status.Conditions[i].Message += "; rollback failed"
		}
	}
	for _, c := range []struct {
		name             string
		stored, incoming []byte
		noise            []string
		want             dedupe.Class
	}{
		{"news in the Ready message", fixture.JSON(a), fixture.JSON(rolledBack), nil, dedupe.Detail},
		{"incompleteState", with(a, status, `"incompleteState":true,`), with(b, status, `"incompleteState":true,`), nil,
			dedupe.Detail},
		{"resourceCounts", with(a, status, `"resourceCounts":{},`), with(b, status, `"resourceCounts":{},`), nil,
			dedupe.Detail},
		{"overwrites", with(a, options, overwrites), fixture.JSON(b), nil, dedupe.Change},
		{"overwrites, whatever the config says", with(a, options, overwrites), fixture.JSON(b),
			[]string{"status.modifiedStatus"}, dedupe.Change},
		{"the user's noise", fixture.JSON(a), fixture.JSON(b),
			[]string{"status.modifiedStatus", "status.conditions[].message"}, dedupe.Noise},
	} {
		if got := classOf(t, fleet.BundleDeployment, c.stored, c.incoming, c.noise...); got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func TestIdentifyFollowsTheLabels(t *testing.T) {
	doc := document(t, []byte(`{"metadata":{"name":"shop","namespace":"cluster-1","uid":"u","labels":{
		"fleet.cattle.io/bundle-name":"shop","fleet.cattle.io/bundle-namespace":"prod",
		"fleet.cattle.io/repo-name":"apps",
		"fleet.cattle.io/cluster":"edge","fleet.cattle.io/cluster-namespace":"sites"}}}`))
	want := fleet.Object{
		Kind: fleet.BundleDeployment, Namespace: "cluster-1", Name: "shop", UID: "u",
		Workspace: "prod", GitRepo: "prod/apps", Bundle: "prod/shop", Cluster: "sites/edge",
	}
	if got := config.Defaults().Kinds.Get(fleet.Group, fleet.BundleDeployment).Identify(doc); got != want {
		t.Errorf("got %+v", got)
	}
}

func TestTheDocsCopyOfTheTableIsInStep(t *testing.T) {
	var table strings.Builder
	var rows []fleet.Field
	kinds := map[string][]string{}
	for _, kind := range fleet.BuiltIn() {
		for _, field := range kind.Fields {
			kinds[field.Paths[0]] = append(kinds[field.Paths[0]], kind.Name)
			if len(kinds[field.Paths[0]]) == 1 {
				rows = append(rows, field)
			}
		}
	}
	for _, field := range rows {
		class := field.Rule.Class.String()
		for _, note := range []struct {
			applies bool
			text    string
		}{
			{field.Rule.OnlyPositive, "between positive numbers"}, {field.ActedOn, "acted on"}, {field.State, "state"},
			{field.Rule.Unordered, "unordered"}, {field.Rule.SampleSize > 0, "cut off at ten"},
		} {
			if note.applies {
				class += ", " + note.text
			}
		}
		fmt.Fprintf(&table, "| %s | `%s` | %s | %s |\n", strings.Join(kinds[field.Paths[0]], ", "),
			strings.Join(field.Paths, "`, `"), class, field.Why)
	}
	page, err := os.ReadFile("../../docs/fields.md")
	if err != nil || !strings.Contains(string(page), "---|\n"+table.String()+"\n") {
		t.Errorf("docs/fields.md should have these rows (%v):\n%s", err, &table)
	}
}
