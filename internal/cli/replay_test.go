package cli

import (
	"testing"

	"github.com/bundleguard/bundleguard/test/story"
)

func TestReplayPrintsWhatTopDoes(t *testing.T) {
	s := story.New()
	bundle, all := story.Deployed("shop", 100_000, 2)
	s.SampleLoop(bundle, all, 0, 9)
	s.Report(bundle, all, 1, func() { all[1].Status.Release = "other" })
	trace := string(s.Trace())

	invoke(t, trace, "bundleguard replay -").expect(t, 0,
		"A replay of standard input, 2026-03-01T12:00:00Z to 2026-03-01T12:00:19Z (19s).", "absorbing 10 writes and rejecting 0",
		"PATH fleet-default bundle/shop", "10 resample fleet-controller apps status.summary.nonReadyResources[].modifiedStatus",
		"Bundle fleet-default/shop: Sample loop It only echoes BundleDeployment cluster-c0/shop", "Remedy: Upgrade Fleet", "Note: This is an estimate.")
	invoke(t, trace, "bundleguard replay - --limit 1 -o wide").expect(t, 0, "sample-loop status.summary", "... and 2 more")
	invoke(t, trace, "bundleguard replay - --group-by gitrepo").expect(t, 0, "OBJECTS fleet-default/apps")
	invoke(t, trace, "bundleguard replay - --group-by writer --limit 2").expect(t, 0, "OBJECTS system:serviceaccount:cattle-fleet-system:fleet-controller", "and 1 more")
	invoke(t, trace, "bundleguard replay - bd shop").expect(t, 0, "BundleDeployment cluster-c0/shop", "Cause: Sample loop.", "1 more object of that name")
	invoke(t, trace, "bundleguard replay - bd/shop -n cluster-c1").expect(t, 0, "Cause: unknown.", "status.release 1 of the last 1")
	invoke(t, trace, "bundleguard replay - bundle/shop -n elsewhere").expect(t, 0, "No write to bundle/shop was seen.")
	invoke(t, trace, "bundleguard replay - bundle/shop -n elsewhere -A -o yaml").expect(t, 0, "estimate: true", "id: sample-loop")

	// The flag wins over the file.
	config := saveFile(t, "config.yaml", "mode: enforce\n")
	invoke(t, trace, "bundleguard replay - --mode observe --config "+config).expect(t, 0, "Enforce mode would have saved", "AVOIDABLE")
}
