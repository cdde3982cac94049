package install_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bundleguard/bundleguard/internal/cmd/top"
	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/command"
)

// The guard and the reader have only the rights that the chart gives them.
func TestTheHistoryOutlivesThePodsWithTheChartsRights(t *testing.T) {
	s := newSite(t, 9, cluster.Options{})
	s.helm(t, "etcd.quota=4Gi", "access.readers[0].kind=User", "access.readers[0].name=reader")
	status, err := s.as(t, "reader", "readers", "status", "--interval=0")
	require.Error(t, err)
	wantText(t, status, "0 of 1")

	s.startPods(t, 1)
	s.waitForMode(t, "enforce")
	s.storm(t)
	s.stopPods(t, s.running()...)

	reader, err := s.UnprivilegedConfig("reader")
	require.NoError(t, err)
	kubeconfig := s.Dir + "/reader"
	require.NoError(t, cluster.WriteKubeconfig(kubeconfig, reader, "default"))
	week := command.Decode[top.Ranking](command.New(t, nil, s.image.entrypoint(), "top", "--since=1w", "-o=json",
		"--kubeconfig", kubeconfig).Wait())
	require.Positive(t, week.AvoidedBytes)
	require.NotEmpty(t, week.History.Sizes)
	require.EqualValues(t, 4<<30, week.History.Sizes[0].Quota)
}
