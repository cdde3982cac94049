package install_test

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundleguard/bundleguard/internal/audit"
	auditcmd "github.com/bundleguard/bundleguard/internal/cmd/audit"
	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/fixture"
)

// oversized is over the default limit, and under etcd's.
const oversized = 1460 << 10

// urls is the flag by which a command asks the running pods, for want of a kubelet to forward their ports.
func (s *site) urls() string {
	var addresses []string
	for _, p := range s.running() {
		addresses = append(addresses, p.addrs["admin"])
	}
	return "--url=" + strings.Join(addresses, ",")
}

// audit runs a release's audit command, whose answer must be complete.
func (s *site) audit(t *testing.T, binary string, args ...string) []audit.Record {
	t.Helper()
	printed, err := s.run(t, s.Kubeconfig, binary, append([]string{"audit", "-o", "json"}, args...)...)
	require.NoError(t, err)
	var found auditcmd.Listing
	require.NoError(t, json.Unmarshal([]byte(printed), &found))
	for _, gap := range found.Gaps {
		require.Contains(t, gap, "ended abruptly", "only a pod that a test has killed may leave a gap")
	}
	return found.Records
}

func describeAll(records []audit.Record, describe func(audit.Record) string) (described []string) {
	for _, r := range records {
		described = append(described, describe(r))
	}
	return described
}

func (s *site) waitForAudit(t *testing.T, filter string, describe func(audit.Record) string, want ...string) {
	t.Helper()
	cluster.Eventually(t, waitLimit, func() error {
		if got := describeAll(s.audit(t, s.image.entrypoint(), filter, s.urls()), describe); !slices.Equal(got, want) {
			return fmt.Errorf("the audit has %q, want %q", got, want)
		}
		return nil
	})
}

func (s *site) newGitRepo(t *testing.T) *unstructured.Unstructured {
	t.Helper()
	repo := &unstructured.Unstructured{}
	repo.SetGroupVersionKind(fixture.GVK("GitRepo"))
	repo.SetNamespace(workspace)
	repo.SetName(fixture.Repo)
	require.NoError(t, unstructured.SetNestedField(repo.Object, "https://git.example.com/apps.git", "spec", "repo"))
	require.NoError(t, s.Client.Create(t.Context(), repo))
	return repo
}

// refuse has an oversized Bundle refused, and returns its commit.
func (s *site) refuse(t *testing.T, bundle string) string {
	t.Helper()
	huge := fixture.NewBundle(workspace, bundle, oversized)
	require.ErrorContains(t, s.Client.Create(t.Context(), huge), "over the limit")
	return huge.Labels[fixture.CommitLabel]
}

func sizeRefusalIsToldAndKept(t *testing.T, s *site) {
	repo := s.newGitRepo(t)
	commit := s.refuse(t, "huge")
	allowed := fixture.NewBundle(workspace, "allowed", oversized)
	require.NoError(t, s.Client.Create(t.Context(), allowed))

	// As when the job has ended.
	require.NoError(t, unstructured.SetNestedField(repo.Object, "Failed", "status", "gitJobStatus"))
	require.NoError(t, s.Client.Status().Update(t.Context(), repo))
	cluster.Eventually(t, waitLimit, func() error {
		described := s.tool(t, "kubectl", "describe", "gitrepo", fixture.Repo, "-n", workspace)
		if !strings.Contains(described, "SizeException") {
			return errors.New(described)
		}
		return nil
	})
	wantText(t, s.tool(t, "kubectl", "describe", "gitrepo", fixture.Repo, "-n", workspace), "OverSizeLimit",
		"Commit "+commit[:12], "huge is 1.43 MiB")
	wantText(t, s.tool(t, "kubectl", "events", "--for", "gitrepo/"+fixture.Repo, "-n", workspace), "OverSizeLimit")
	wantText(t, s.status(t), "1 size exception about to end: the one for name allowed",
		"size.warn is 1.46 MiB, above the size.limit", "kept in the ConfigMap")

	// With no guard to ask, and then from one that knows nothing of its own.
	describe := func(r audit.Record) string { return fmt.Sprint(r.Rule, " ", r.GitRepo, " ", r.Commit) }
	want := []string{
		"size-limit fleet-default/apps " + commit,
		"size-exception fleet-default/apps " + allowed.Labels[fixture.CommitLabel],
	}
	cluster.Eventually(t, waitLimit, func() error {
		packed, err := base64.StdEncoding.DecodeString(s.tool(t, "kubectl", "-n", namespace, "get", "configmap",
			"bundleguard-audit", "--ignore-not-found",
			"-o", `jsonpath={.binaryData.audit\.jsonl\.gz}`))
		file := filepath.Join(s.Dir, "kept")
		require.NoError(t, errors.Join(err, os.WriteFile(file, packed, 0o600)))
		got := describeAll(s.audit(t, s.image.entrypoint(), "--action=all", file), describe)
		if !slices.Equal(got, want) {
			return fmt.Errorf("the ConfigMap holds %q", got)
		}
		return nil
	})
	var kept corev1.ConfigMap
	s.get(t, namespace, "bundleguard-audit", &kept)
	require.GreaterOrEqual(t, s.running()[0].metrics(t).Sum("bundleguard_own_written_bytes_total", "purpose=audit"),
		float64(len(kept.BinaryData["audit.jsonl.gz"])))
	s.killPods(t, s.running()...)
	s.startPods(t, 1)
	s.waitForAudit(t, "--rule=size-limit,size-exception", describe, want...)
	s.waitForMode(t, "enforce")
	wantText(t, s.bundleguard(t, "audit", s.urls()), "1.43 MiB against a limit of 1.41 MiB, commit "+commit[:12])
}

// status requires that there is no problem, and returns the answer on one line.
func (s *site) status(t *testing.T) string {
	t.Helper()
	return strings.Join(strings.Fields(s.bundleguard(t, "status", "--interval=0", s.urls())), " ")
}

func apiServersAuditLogSaysTheSame(t *testing.T, s *site, log string) {
	fromGuard, fromLog := s.audit(t, s.image.entrypoint(), s.urls()), s.audit(t, s.image.entrypoint(), log)
	require.Len(t, fromGuard, 2)
	require.Len(t, fromLog, 2)
	for i, want := range fromGuard {
		// The API server notes when the request came. It has no UID for an object that it did not store, and does not
		// know when a refused commit was resolved.
		want.Time, want.UID, want.Until = fromLog[i].Time, "", time.Time{}
		require.Equal(t, want, fromLog[i])
	}
}
