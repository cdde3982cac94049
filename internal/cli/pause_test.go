package cli

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestPauseNeedsAnEndOrForce(t *testing.T) {
	t.Setenv("KUBECONFIG", filepath.Join(t.TempDir(), "missing"))
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	for flags, want := range map[string]string{
		"":                 "leaves etcd unguarded until someone remembers to resume",
		"--for 0 --force":  "must be at least 1s",
		"--for -5m":        "must be at least 1s",
		"--for 30":         "use a duration such as",
		"--for 1w":         "no cluster is configured",
		"--force":          "no cluster is configured",
		"--for 30m -n ops": "no cluster is configured",
	} {
		var out, errOut strings.Builder
		code := Run(t.Context(), strings.Fields("bundleguard pause "+flags), nil, &out, &errOut)
		if code != exitFailed || out.Len() > 0 || !strings.Contains(errOut.String(), want) {
			t.Errorf("pause %s: exit %d, %q, %q; want %q", flags, code, &out, &errOut, want)
		}
	}
}
