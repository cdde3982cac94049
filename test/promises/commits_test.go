package promises

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/bundleguard/bundleguard/test/fixture"
)

const absorbingCommits = "noop: {commits: absorb}\nsize: {limit: 100Ki, warn: 60Ki}\n"

// The test is not parallel, since it reads etcd's counters.
func TestACommitLabelAloneIsKeptOutOfEtcdAndAllElseIsJudgedAsBefore(t *testing.T) {
	s := newScene(t, absorbingCommits)
	s.eachVerb(t, func(t *testing.T, w *writer) {
		job := w.as("system:serviceaccount:" + s.namespace + ":git-apps")
		b := fixture.NewBundle(s.namespace, "shop-"+string(w.verb), bundleSize)
		require.NoError(t, job.create(b))
		settled := b.DeepCopy().Progress(1, 100)
		settled.Status.ObservedGeneration = b.Generation
		require.NoError(t, s.writer(t, w.verb).writeStatus(b, settled))
		at := func(commit string) *fixture.Bundle {
			next := b.DeepCopy()
			next.Labels[fixture.CommitLabel] = commit
			return next
		}
		first, counted := b.Labels[fixture.CommitLabel], s.guard.Sum(t, "bundleguard_writes_total")

		took := shared.EtcdTook(t, func() { require.NoError(t, job.write(b, at("second"))) })
		assert.Less(t, took.PutBytes, int64(bundleSize/10))
		assert.Equal(t, first, b.Labels[fixture.CommitLabel])
		assert.Equal(t, counted+1, s.guard.Sum(t, "bundleguard_writes_total"), "both hooks saw it, and one counts it")

		assert.True(t, apierrors.IsRequestEntityTooLargeError(job.write(b, oversized(at("third")))))
		changed := at("fourth")
		changed.Spec.Resources[0].Content += "# edited\n"
		require.NoError(t, job.write(b, changed))
		assert.Equal(t, "fourth", b.Labels[fixture.CommitLabel])
	})
	s.awaitMetric(t, 3, "bundleguard_writes_total", "class=relabel", "action=absorb")
}
