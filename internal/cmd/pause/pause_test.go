package pause_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/bundleguard/bundleguard/internal/cmd/cmdtest"
	"github.com/bundleguard/bundleguard/internal/cmd/cmdutil"
)

func TestPauseNeedsAnEndOrForce(t *testing.T) {
	t.Setenv("KUBECONFIG", filepath.Join(t.TempDir(), "missing"))
	for flags, want := range map[string]string{
		"":                 "leaves etcd unguarded until someone remembers to resume",
		"--for 0 --force":  "must be at least 1s",
		"--for -5m":        "must be at least 1s",
		"--for 30":         "use a duration such as",
		"--for 1w":         "no cluster is configured",
		"--force":          "no cluster is configured",
		"--for 30m -n ops": "no cluster is configured",
	} {
		got := cmdtest.Run(t, "", "bundleguard pause "+flags).Expect(t, cmdutil.ExitFailed)
		assert.Empty(t, got.Out, flags)
		assert.Contains(t, got.ErrOut, want, flags)
	}
}
