package promises

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundleguard/bundleguard/test/fixture"
)

const finalizer = "fleet.cattle.io/test-finalizer"

func TestBundleChangesPassWithBudgetSpent(t *testing.T) {
	eachAction(t, func(t *testing.T, w *writer) {
		b := w.spentBundle("changing")
		job := w.as(fixture.GitJobUser(w.namespace, fixture.Repo))
		lands(w, "an unchanged re-run of the job", job.write, b, func(*fixture.Bundle) {})
		lands(w, "the commit label", job.write, b,
			func(b *fixture.Bundle) { b.Labels[fixture.CommitLabel] = "0123abc" })
		lands(w, "a new file", job.write, b, func(b *fixture.Bundle) { b.Spec.Resources[0].Content += "# new\n" })
		lands(w, "the generation with its sum", w.writeStatus, b, func(b *fixture.Bundle) {
			b.Status.ObservedGeneration, b.Status.ResourcesSHA256Sum = b.Generation, b.ResourcesSum()
		})
		lands(w, "a finalizer added", w.write, b, func(b *fixture.Bundle) { b.Finalizers = []string{finalizer} })
		lands(w, "a finalizer removed", w.write, b, func(b *fixture.Bundle) { b.Finalizers = nil })
		for _, user := range []string{
			"kubernetes-admin", "system:serviceaccount:cattle-resources-system:rancher-backup",
		} {
			lands(w, "progress from a writer that would not send it again", w.as(user).writeStatus, b,
				func(b *fixture.Bundle) { b.Status = advanced(b).Status })
		}
		require.True(t, w.heldBack(b), "the budget is no longer spent")
		lands(w, "the first failure", w.writeStatus, b, func(b *fixture.Bundle) { b.Status.Summary.ErrApplied = 1 })
		lands(w, "the end of the rollout", w.writeStatus, b, func(b *fixture.Bundle) { b.Progress(100, 100) })
	})
}

func TestDeploymentChangesPassWithBudgetSpent(t *testing.T) {
	eachAction(t, func(_ *testing.T, w *writer) {
		type deployment = fixture.BundleDeployment
		d := w.spentDeployment(w.newBundle("changing"))
		agent := w.as(fixture.AgentUser(w.namespace))
		lands(w, "an unchanged update", w.write, d, func(*deployment) {})
		lands(w, "the commit label", w.write, d, func(d *deployment) { d.Labels[fixture.CommitLabel] = "0123abc" })
		for _, generation := range []int64{1, 0, 1, 0} {
			lands(w, "the agent waking itself", agent.writeStatus, d,
				func(d *deployment) { d.Status.SyncGeneration = &generation })
		}
		lands(w, "new content", w.write, d, func(d *deployment) { d.Spec.DeploymentID = "s-new" })
		lands(w, "its deployment", agent.writeStatus, d, func(d *deployment) { d.Report(nil, nil) })
		lands(w, "growth past the size limit", w.write, d,
			func(d *deployment) { d.Spec.Options.DefaultNamespace = strings.Repeat("x", 120_000) })
	})
}

func TestGracefulDeleteFinishesWithBudgetSpent(t *testing.T) {
	eachAction(t, func(t *testing.T, w *writer) {
		b := w.spentBundle("graceful")
		d := w.spentDeployment(b)
		for _, object := range []client.Object{b, d} {
			lands(w, "a finalizer", w.write, object, func(o client.Object) { o.SetFinalizers([]string{finalizer}) })
			require.NoError(t, w.client.Delete(t.Context(), object))
			if isGone(t, object) || object.GetDeletionTimestamp() == nil {
				t.Fatal("the object is not waiting for its finalizer")
			}
		}
		lands(w, "progress while deleting", w.writeStatus, b, func(b *fixture.Bundle) { b.Status = advanced(b).Status })
		lands(w, "noise while deleting", w.writeStatus, b, func(b *fixture.Bundle) { b.Status = touched(b).Status })
		lands(w, "growth while deleting", w.write, b, func(b *fixture.Bundle) { b.Spec = oversized(b).Spec })
		lands(w, "a sample while deleting", w.writeStatus, d,
			func(d *fixture.BundleDeployment) { d.Status = w.resampled(d).Status })

		for _, object := range []client.Object{b, d} {
			released := object.DeepCopyObject().(client.Object)
			released.SetFinalizers(nil)
			require.NoError(t, w.write(object, released))
			if !isGone(t, released) {
				t.Errorf("%T is still there", object)
			}
		}
	})
}

func TestForcedDeleteFinishesWithBudgetSpent(t *testing.T) {
	eachAction(t, func(t *testing.T, w *writer) {
		b := w.spentBundle("forced")
		d := w.spentDeployment(b)
		lands(w, "Rancher's growth past the limit", w.as(fixture.RancherUser).write, b,
			func(b *fixture.Bundle) { b.Spec = oversized(b).Spec })
		for _, object := range []client.Object{b, d} {
			require.NoError(
				t,
				w.client.Delete(t.Context(), object, client.GracePeriodSeconds(0),
					client.PropagationPolicy(metav1.DeletePropagationBackground)),
			)
			if !isGone(t, object) {
				t.Errorf("%T is still there", object)
			}
		}
	})
}

func TestOnlyTheWriteThatCrossesTheSizeLimitIsRefused(t *testing.T) {
	t.Parallel()
	newScene(t, strict).eachVerb(t, func(t *testing.T, w *writer) {
		b := w.spentBundle("growing")
		created := oversized(fixture.NewBundle(w.namespace, "born-large", bundleSize))
		for _, err := range []error{w.write(b, oversized(b)), w.create(created)} {
			if !apierrors.IsRequestEntityTooLargeError(err) {
				t.Fatalf("got %v", err)
			}
			for _, want := range []string{"over the limit of 100 KiB", `Largest files: ` +
				`"charts/old.tgz" (97.7 KiB)`, ".fleetignore"} {
				if !strings.Contains(err.Error(), want) {
					t.Errorf("no %q in: %v", want, err)
				}
			}
		}
		w.expectStored("after the refusal", b)

		lands(w, "Rancher's growth past the limit", w.as(fixture.RancherUser).write, b,
			func(b *fixture.Bundle) { b.Spec = oversized(b).Spec })
		lands(w, "a commit to a Bundle already over it", w.write, b,
			func(b *fixture.Bundle) { b.Spec.Resources[0].Content += "# more\n" })
		if got := w.warnings.Take(); len(got) != 1 || !strings.Contains(got[0], "the limit is 100 KiB") {
			t.Errorf("warnings: %q", got)
		}
	})
}
