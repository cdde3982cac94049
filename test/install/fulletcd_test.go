package install_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bundleguard/bundleguard/test/cluster"
)

const etcdQuota = 48 << 20

// offSwitchOnFullEtcd starts with the guard paused, and follows the runbook.
func offSwitchOnFullEtcd(t *testing.T, s *site) {
	filler := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: workspace, Name: "filler"}}
	err := s.Client.Create(t.Context(), filler)
	for i := 0; err == nil && i < 1000; i++ {
		filler.Data = map[string]string{"text": strings.Repeat("x", 1e6) + strconv.Itoa(i)}
		err = s.Client.Update(t.Context(), filler)
	}
	wantText(t, fmt.Sprint(err), "database space exceeded")

	wantText(t, s.bundleguard(t, "resume"), "Resumed.")
	s.waitForMetric(t, 0, "bundleguard_paused")

	const lastResort = "delete mutatingwebhookconfiguration,validatingwebhookconfiguration bundleguard"
	printed, _ := s.as(t, "someone", "on-call", "pause", "--for", "30m")
	wantText(t, printed, "etcd is full", "kubectl "+lastResort)
	s.tool(t, "kubectl", strings.Fields(lastResort)...)
	s.waitForMetric(t, 0, "bundleguard_webhook_registered")

	require.NoError(t, s.Compact(t.Context()))
	s.askEtcd(t, "maintenance/defragment", `{}`)
	for _, alarm := range s.askEtcd(t, "maintenance/alarm", `{"action": "GET"}`).Alarms {
		s.askEtcd(t, "maintenance/alarm",
			fmt.Sprintf(`{"action": "DEACTIVATE", "alarm": "NOSPACE", "memberID": %q}`, alarm.MemberID))
	}

	// Helm puts the hooks back, and the pods that ran through all of this fill in their caBundle.
	s.helm(t, operated...)
	s.waitForMode(t, "enforce")
	s.waitForMetric(t, 2, "bundleguard_webhook_registered")
}

type etcdAnswer struct {
	Alarms []struct{ MemberID string }
}

// askEtcd makes one of etcdctl's calls, through etcd's JSON gateway.
func (s *site) askEtcd(t *testing.T, call, body string) (answer etcdAnswer) {
	t.Helper()
	require.NoError(t, cluster.CallEtcd(t.Context(), s.Cluster, call, body, func(message etcdAnswer) bool {
		answer = message
		return false
	}))
	return answer
}
