package promises

import (
	"testing"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/bundleguard/bundleguard/test/fixture"
)

func TestDryRunsGetTheRealAnswerAndSpendNoBudget(t *testing.T) {
	t.Parallel()
	s := newScene(t, spare)
	s.eachVerb(t, func(t *testing.T, w *writer) {
		b := w.newBundle("dry")
		d := w.newDeployment(b)
		dry, counted := w.dryRun(), s.guard.Sum(t, "bundleguard_writes_total")
		for range 3 {
			require.NoError(t, dry.writeStatus(b.DeepCopy(), advanced(b)))
			require.NoError(t, dry.writeStatus(d.DeepCopy(), w.resampled(d)))
		}
		if err := dry.write(b.DeepCopy(), oversized(b)); !apierrors.IsRequestEntityTooLargeError(err) {
			t.Errorf("an oversized dry run: %v", err)
		}
		s.awaitMetric(t, counted, "bundleguard_writes_total")

		lands(w, "the one rewrite in the budget", w.writeStatus, b,
			func(b *fixture.Bundle) { b.Status = advanced(b).Status })
		lands(w, "the one sample in the budget", w.writeStatus, d,
			func(d *fixture.BundleDeployment) { d.Status = w.resampled(d).Status })
		// More than a run of real refusals could last.
		for range 16 {
			if err := dry.writeStatus(b.DeepCopy(), advanced(b)); !apierrors.IsTooManyRequests(err) {
				t.Fatalf("a dry run with the budget spent: %v", err)
			}
		}
		answer := d.DeepCopy()
		require.NoError(t, dry.writeStatus(answer, w.resampled(d)))
		w.expectStored("the answer to a dry run that would be absorbed", answer)
	})
}
