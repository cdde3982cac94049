package replay_test

import (
	"encoding/csv"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bundleguard/bundleguard/internal/cmd/cmdtest"
	"github.com/bundleguard/bundleguard/test/fixture"
	"github.com/bundleguard/bundleguard/test/story"
)

func TestReplayPrintsWhatTopDoes(t *testing.T) {
	s := story.New()
	bundle, all := story.Deployed("shop", 100_000, 2)
	s.SampleLoop(bundle, all, 0, 9)
	s.Report(bundle, all, 1, func() { all[1].Status.Release = "other" })
	trace := string(s.Trace())

	cmdtest.Run(t, trace, "bundleguard replay -").Expect(t, 0,
		"A replay of standard input, 2026-03-01T12:00:00Z to 2026-03-01T12:00:19Z (19s).",
		"absorbing 10 writes and rejecting 0",
		"PATH fleet-default bundle/shop",
		"10 resample fleet-controller apps status.summary.nonReadyResources[].modifiedStatus",
		"Bundle fleet-default/shop: Sample loop It only echoes BundleDeployment cluster-c0/shop",
		"Remedy: Upgrade Fleet", "Note: This is an estimate.")
	cmdtest.Run(t, trace, "bundleguard replay - --limit 1 -o wide").Expect(t, 0, "sample-loop status.summary",
		"... and 2 more")
	cmdtest.Run(t, trace, "bundleguard replay - --group-by gitrepo").Expect(t, 0, "OBJECTS fleet-default/apps")
	cmdtest.Run(t, trace, "bundleguard replay - --group-by writer --limit 2").Expect(t, 0,
		"OBJECTS system:serviceaccount:cattle-fleet-system:fleet-controller", "and 1 more")
	cmdtest.Run(t, trace, "bundleguard replay - bd shop").Expect(t, 0, "BundleDeployment cluster-c0/shop",
		"Cause: Sample loop.", "1 more object of that name")
	cmdtest.Run(t, trace, "bundleguard replay - bd/shop -n cluster-c1").Expect(t, 0, "Cause: unknown.",
		"status.release 1 of the last 1 system:serviceaccount:cluster-c1")
	cmdtest.Run(t, trace, "bundleguard replay - bundle/shop -n elsewhere").Expect(t, 0,
		"No write to bundle/shop was seen.")
	cmdtest.Run(t, trace, "bundleguard replay - bundle/shop -n elsewhere -A -o yaml").Expect(t, 0, "estimate: true",
		"id: sample-loop")

	// The flag wins over the file.
	config := cmdtest.SaveFile(t, "config.yaml", "mode: enforce\n")
	cmdtest.Run(t, trace, "bundleguard replay - --mode observe --config "+config).Expect(t, 0,
		"Enforce mode would have avoided", "AVOIDABLE")
}

func TestReplayDefersARolloutAndFoldsItsDeployments(t *testing.T) {
	s := story.New()
	bundle, all := story.Deployed("shop", 300_000, 30)
	for i := range all {
		s.Status(fixture.AgentUser(all[i].Namespace), all[i], func() { all[i].Status.Release = "apps/shop:9" })
	}
	s.Rollout(bundle, 30)
	trace := string(s.Trace())

	table := cmdtest.Run(t, trace, "bundleguard replay -").Expect(t, 0, ", deferring ", "and rejecting 0",
		"OBJECT SIZE WRITTEN RATE AVOIDED WRITES", "bundledeployment/shop(x30)")
	require.NotContains(t, table.Out, "more; see --limit")
	cmdtest.Run(t, trace, "bundleguard replay - bd").Expect(t, 0, "cluster-c10 bundledeployment/shop",
		"... and 10 more")
	cmdtest.Run(t, trace, "bundleguard replay - --group-by bundle").Expect(t, 0, "OBJECTS fleet-default/shop", "60 31")
	page := cmdtest.Run(t, trace, "bundleguard report --trace - -o -").Expect(t, 0,
		"30 BundleDeployments of Bundle fleet-default/shop", "(31 of 31)", `<rect class="deferred"`)
	require.Equal(t, 2, strings.Count(page.Out, `<svg class="share"`))
}

func TestAvoidedAndAvoidableStayApart(t *testing.T) {
	s := story.New()
	for _, namespace := range []string{"enforced", "observed"} {
		bundle, _ := story.Deployed(namespace, 100_000, 1)
		bundle.Namespace = namespace
		for range map[string]int{"enforced": 3, "observed": 1}[namespace] {
			s.Status(fixture.ControllerUser, bundle, func() { fixture.Touch(bundle.Status.Conditions, s.Now) })
		}
		s.Status(fixture.ControllerUser, bundle, func() {})
	}
	config := " --config " + cmdtest.SaveFile(t, "config.yaml", "namespaces: {observed: {mode: observe}}")
	trace := string(s.Trace())
	cmdtest.Run(t, trace, "bundleguard replay -"+config).Expect(t, 0, "RATE AVOIDED AVOIDABLE WRITES",
		"Of those writes, 2 cost nothing", "(75%), absorbing", "(25%) that was stored")
	cmdtest.Run(t, trace, "bundleguard report -o - --trace -"+config).Expect(t, 0, "<dt>Avoided (estimate)",
		"<dt>Avoidable (estimate)")

	rows, err := csv.NewReader(strings.NewReader(cmdtest.Run(t, trace,
		"bundleguard replay - -o csv --group-by namespace"+config).Expect(t, 0).Out)).ReadAll()
	require.NoError(t, err)
	require.Equal(t, []string{"namespace", "objects", "writes", "writtenBytes", "avoidedBytes", "avoidableBytes"},
		rows[0][:6])
	require.Equal(t, []string{"enforced", "1", "4", rows[1][3], rows[1][3], "0"}, rows[1][:6])
	require.Equal(t, []string{"observed", "1", "2", rows[2][3], "0", rows[2][3]}, rows[2][:6])
}

func TestManySmallWritersAreOneFinding(t *testing.T) {
	tell := func(write func(s *story.Story, i int)) string {
		s := story.New()
		s.Put("admin", "ConfigMap", "bystander", `"data":{"a":"`+strings.Repeat("x", 2000)+`"}`)
		for i := range 600 {
			write(s, i)
		}
		return string(s.Trace())
	}
	flood := func(s *story.Story, i int) { s.Put("agent", "Secret", fmt.Sprintf("token-%05d", i), `"type":"Opaque"`) }

	piled := cmdtest.Run(t, tell(flood), "bundleguard replay -").Expect(t, 0, "PATH apps secret/token-*(x600)",
		"Secret apps/token-* (600 objects): Objects made and never removed 600 were created, and 0 seen to be deleted.",
		"The writer is agent.")
	for _, word := range []string{"AVOID", "would have avoided", "cause unknown"} {
		require.NotContains(t, piled.Out, word)
	}
	cmdtest.Run(t, tell(func(s *story.Story, i int) {
		flood(s, i)
		s.Delete("Secret", fmt.Sprintf("token-%05d", i))
	}), "bundleguard replay -").Expect(t, 0, "600 new objects of kind Secret in apps: Objects made and deleted again")
	cmdtest.Run(t, tell(func(s *story.Story, i int) {
		s.Put("operator", "Widget.example.com", string(rune('a'+i%25))+string(rune('a'+i/25)), `"spec":{}`)
	}), "bundleguard replay -").Expect(t, 0, "600 new objects of kind Widget.example.com in apps: "+
		"Objects made and never removed")
	cmdtest.Run(t, tell(func(s *story.Story, i int) {
		s.Put("operator", "Widget.example.com", string(rune('a'+i%25))+string(rune('a'+i/25%8)),
			fmt.Sprintf(`"spec":{"n":%d}`, i))
	}), "bundleguard replay -").Expect(t, 0, "200 objects of kind Widget.example.com in apps: cause unknown")
	cmdtest.Run(t, tell(func(s *story.Story, i int) {
		s.Put("rancher", "RoleBinding.rbac.authorization.k8s.io", fmt.Sprintf("team-%c", 'a'+i%20),
			[]string{`"subjects":[1,2]`, `"subjects":[2,1]`}[i/20%2])
	}), "bundleguard replay - --limit 1").Expect(t, 0, "(and 19 more objects): "+
		"List in another order each time", "apps/team-a", "apps/team-t")
}

func TestTraceWithNoTimesHasNoRates(t *testing.T) {
	s := story.New()
	s.Put("admin", "Secret", "s", `"data":{"hunter2":"a"}`)
	s.Put("=cmd()", "Secret", "s", `"data":{"hunter2":"b"}`)
	trace := string(s.Steps[0].Review) + string(s.Steps[1].Review)
	for line, proof := range map[string]string{
		"replay -": "The trace has no times", "replay - secret/s": "data 1 of the last 2",
		"replay - -o json": `"timed": false`,
		"replay - -o wide": "secret/s", "replay - -o csv": "'=cmd(),data,",
		"report -o - --trace -": "The trace has no times",
	} {
		require.NotRegexp(t, `19[78]0|/min|hunter2`, cmdtest.Run(t, trace, "bundleguard "+line).Expect(t, 0, proof).Out,
			line)
	}
}
