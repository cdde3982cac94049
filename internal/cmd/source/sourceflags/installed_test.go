package sourceflags_test

import (
	"encoding/json"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bundleguard/bundleguard/internal/cmd/cmdtest"
	"github.com/bundleguard/bundleguard/internal/cmd/source/sourceflags"
)

func TestRulesKeepTheEntriesOfAGuardInAnotherNamespace(t *testing.T) {
	const (
		hooksPath = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/bundleguard"
		usualPath = "/api/v1/namespaces/bundleguard-system/configmaps/bundleguard"
		hooks     = `{"webhooks": [{"clientConfig": {"service": {"namespace": "ops", "name": "bundleguard"}}}]}`
	)
	configMap, err := json.Marshal(map[string]map[string]string{
		"data": {"config.yaml": "kinds: [{kind: ConfigMap, resource: configmaps, size: {limit: 1Mi}}]"},
	})
	require.NoError(t, err)
	for name, c := range map[string]struct {
		hooks, usual string
		entries      int
		known        bool
	}{
		"an admin":                       {hooks: hooks, entries: 1, known: true},
		"a reader of that namespace":     {hooks: hooks, usual: "403", entries: 1, known: true},
		"no guard":                       {known: true},
		"no right to look for the guard": {hooks: "403"},
	} {
		server := cmdtest.ServeJSON(t, map[string]string{
			hooksPath: c.hooks, usualPath: c.usual, "/api/v1/namespaces/ops/configmaps/bundleguard": string(configMap),
		})
		var sources sourceflags.Flags
		cmd := &cobra.Command{}
		sources.AddTo(cmd)
		require.NoError(t, cmd.ParseFlags([]string{"--server", server}))
		installed, err := sources.Installed(t.Context())
		require.NoError(t, err, name)
		require.Equal(t, c.known, installed != nil, name)
		if c.known {
			assert.Len(t, installed.Kinds, c.entries, name)
		}
	}
}
