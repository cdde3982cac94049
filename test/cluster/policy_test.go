package cluster_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/fixture"
)

func TestThePeerPolicyStoresNothingForANewLabel(t *testing.T) {
	c := cluster.New(t, cluster.Options{APIServerFlags: cluster.MutatingPolicyFlags()})
	namespace := c.Namespace(t)
	require.NoError(t, c.InstallCommitPolicy(t.Context(), namespace))
	job, bundle := c.As(t, fixture.GitJobUser(namespace, fixture.Repo)), fixture.NewBundle(namespace, "shop-web", 1000)
	require.NoError(t, job.Create(t.Context(), bundle))
	// The times in managedFields are whole seconds.
	time.Sleep(time.Second)
	require.NoError(t, c.As(t, fixture.ControllerUser).Status().Update(t.Context(), bundle.Progress(1, 1)))
	time.Sleep(time.Second)

	version := bundle.ResourceVersion
	bundle.Labels[fixture.CommitLabel] = "next"
	require.NoError(t, job.Update(t.Context(), bundle))
	assert.Equal(t, version, bundle.ResourceVersion)
}
