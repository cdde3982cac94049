package audit_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bundleguard/bundleguard/test/golden"
)

func TestGoldenAudit(t *testing.T) {
	log, err := os.ReadFile("testdata/pod.log")
	require.NoError(t, err)
	s := golden.New(t)
	s.Save("pod.log", string(log))
	const audit, all = "audit pod.log", "audit pod.log --action all"
	s.Commands("table", audit, all, all+" -o wide", all+" --since 30m --tail 2",
		audit+" --since 1d --object bundle/none")
	s.Commands("csv", all+" -o csv", all+" -o csv --group-by writer")
	s.Commands("json", audit+" -o json --tail 2", all+" -o json --group-by gitrepo -n fleet-default")
	s.Commands("yaml", audit+" -o yaml --until 2026-03-01T12:06:00Z", audit+" -o yaml --group-by rule")

	var groups []string
	for _, by := range []string{"object", "writer", "rule", "action", "gitrepo"} {
		groups = append(groups, all+" --group-by "+by)
	}
	s.Commands("group-by", groups...)
	s.Commands("guard", "audit --since 1d"+s.Guard()+s.Guard())
}
