package promises

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundleguard/bundleguard/internal/cmd/audit"
	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/command"
	"github.com/bundleguard/bundleguard/test/fixture"
)

// audit asks the scene's guard.
func (s scene) audit(t *testing.T, flags string) *command.Run {
	t.Helper()
	return s.cluster.Command(t, "",
		append([]string{"audit", "--url", s.guard.AdminURL()}, strings.Fields(flags)...)...).Wait()
}

func (s scene) trail(t *testing.T, flags string) audit.Listing {
	t.Helper()
	return command.Decode[audit.Listing](s.audit(t, "-o json "+flags))
}

func (s scene) restart(t *testing.T) {
	t.Helper()
	require.NoError(t, errors.Join(s.guard.Signal(syscall.SIGTERM), s.guard.Wait(), s.guard.Restart(t.Context())))
}

// settledBundle is one that its GitRepo's job has made, and that Fleet has taken up.
func (s scene) settledBundle(t *testing.T, name string) *fixture.Bundle {
	t.Helper()
	b := fixture.NewBundle(s.namespace, name, bundleSize)
	require.NoError(t, s.job(t).create(b))
	settled := b.DeepCopy().Progress(1, 100)
	settled.Status.ObservedGeneration = b.Generation
	require.NoError(t, s.writer(t, update).writeStatus(b, settled))
	return b
}

func (s scene) job(t *testing.T) *writer {
	return s.writer(t, update).as(fixture.GitJobUser(s.namespace, fixture.Repo))
}

func atSecondCommit(b *fixture.Bundle, edit string) *fixture.Bundle {
	next := b.DeepCopy()
	next.Labels[fixture.CommitLabel] = "second"
	next.Spec.Resources[0].Content += edit
	return next
}

func TestAuditSaysWhatPeriodItCoversAfterARestart(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		stdout   io.Writer
		deferred int
		gap      string
	}{"in memory": {io.Discard, 0, "started at"}, "with a file": {nil, 1, "The audit file of"}} {
		t.Run(name, func(t *testing.T) {
			s := newSceneIn(t, shared, cluster.GuardOptions{Config: deferring, Stdout: c.stdout})
			installed := time.Now().Format(time.RFC3339Nano)
			w := s.writer(t, update)
			b := w.spentBundle("shop")
			require.Error(t, w.write(b, oversized(b)))
			restarted := time.Now()
			s.restart(t)

			week := s.trail(t, "--since 1w --action defer")
			assert.Len(t, week.Records, c.deferred)
			assert.False(t, week.Complete)
			assert.Equal(t, c.deferred == 0, week.Since.After(restarted), "it covers the time from %s", week.Since)
			s.audit(t, "--since 1w --action defer").Expect(0, week.Since.Format(time.RFC3339)+" to ", "PARTIAL: ",
				c.gap, "the question reaches further back")

			assert.True(t, s.trail(t, "--action defer --since "+time.Now().Format(time.RFC3339Nano)).Complete)
			cluster.Eventually(t, waitLimit, func() error {
				refusals := s.trail(t, "--rule size-limit --since "+installed)
				if !refusals.Complete || len(refusals.Records) != 1 {
					return fmt.Errorf("size refusals are kept, but the answer is %+v", refusals)
				}
				return nil
			})
			s.audit(t, "--since 1w --rule size-limit").Expect(0, "PARTIAL: The kept records begin at")
		})
	}
}

// The test is not parallel, since its guard is sent the writes of all namespaces: a Content has none.
func TestAuditNeverAddsWhatWasStoredToWhatWasNot(t *testing.T) {
	s := scene{shared, shared.Namespace(t), shared.Guard(t, cluster.GuardOptions{Config: "size: {warn: " +
		"10Ki}\nbudget: {bytes: 120Ki, bytesPerSecond: 1, maxDelay: 1h}"})}
	w := s.writer(t, update)
	b := w.spentBundle("shop")
	require.NoError(t, w.writeStatus(b, advanced(advanced(b))))
	content := &unstructured.Unstructured{Object: map[string]any{"content": strings.Repeat("aGkh", 5000)}}
	content.SetGroupVersionKind(fixture.GVK("Content"))
	content.SetName(strings.Split(b.DeploymentID(), ":")[0])
	require.NoError(t, shared.Client.Create(t.Context(), content))
	t.Cleanup(func() { require.NoError(t, shared.Client.Delete(context.Background(), content)) })
	for count := range 4 {
		patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"status":{"referenceCount":%d}}`, 1+count))
		require.NoError(t, shared.As(t, fixture.ControllerUser).Status().Patch(t.Context(), content, patch))
	}

	groups := func(by string) map[string]int64 {
		bytes := map[string]int64{}
		for _, g := range command.Decode[audit.Summary](s.audit(t, "-o json --since 1w --action all "+
			"--group-by "+by)).Groups {
			if g.Bytes > 0 {
				bytes[g.Key+" "+string(g.Outcome)] = g.Bytes
			}
		}
		return bytes
	}
	byRepo, byAction, repo := groups("gitrepo"), groups("action"), s.namespace+"/"+fixture.Repo
	assert.InEpsilon(t, bundleSize, byAction["warn stored"], 0.1, "the create")
	assert.InEpsilon(t, bundleSize, byAction["defer kept-out"], 0.1, "each deferred status but the first")
	assert.InEpsilon(t, 3*20_000, byAction["absorb kept-out"], 0.1, "each count but the first")
	assert.Equal(t, map[string]int64{
		repo + " kept-out": byAction["defer kept-out"] + byAction["absorb kept-out"],
		repo + " stored":   byAction["warn stored"],
	}, byRepo)
}

func TestAuditShowsWhichBundlesTookARefusedCommit(t *testing.T) {
	t.Parallel()
	first := newSceneIn(t, shared, cluster.GuardOptions{Config: absorbingCommits, Stdout: io.Discard})
	web, api, db, docs := first.settledBundle(t, "web"), first.settledBundle(t, "api"), first.settledBundle(t, "db"),
		first.settledBundle(t, "docs")
	first.settledBundle(t, "untouched")
	job := first.job(t)

	// One replica sees two Bundles before the refusal. Another sees the refusal, and one more Bundle after it.
	require.NoError(t,
		errors.Join(job.write(api, atSecondCommit(api, "# edited")), job.write(docs, atSecondCommit(docs, ""))))
	require.NoError(t, first.guard.Hooks.Unregister(t.Context()))
	second := first
	second.guard = shared.Guard(t, cluster.GuardOptions{
		Config: absorbingCommits, Stdout: io.Discard, Namespace: first.guard.Namespace,
		Hooks: cluster.HookOptions{Namespaces: []string{first.namespace}},
	})
	require.ErrorContains(t, job.write(web, oversized(atSecondCommit(web, ""))), "over the limit")
	require.NoError(t, job.write(db, atSecondCommit(db, "# edited")))

	second.restart(t)
	cluster.Eventually(t, waitLimit, func() error {
		found := second.trail(t, "--object bundle/web").Records
		if len(found) != 1 || !slices.Equal(found[0].Changed, []string{"api", "db"}) ||
			!slices.Equal(found[0].Relabelled, []string{"docs"}) {
			return fmt.Errorf("got %+v", found)
		}
		return nil
	})
	second.audit(t, "").Expect(
		0,
		"Commit second of the GitRepo "+first.namespace+"/apps is half applied. 2 Bundles took it and changed: "+
			"api and db.",
	)
}

func TestAuditTreatsRelabelsAndDeclaredKindsAsItDoesTheRest(t *testing.T) {
	t.Parallel()
	apiAudit := writeFile(t, "api-audit.log", "")
	policy := writeFile(t, "policy.yaml",
		`{"apiVersion":"audit.k8s.io/v1","kind":"Policy","rules":[{"level":"Metadata","verbs":["create","update"]}]}`)
	flags := []string{"--audit-log-path=" + apiAudit, "--audit-policy-file=" + policy}
	c := cluster.New(t, cluster.Options{APIServerFlags: flags})
	s := newSceneIn(t, c, cluster.GuardOptions{Config: absorbingCommits +
		"kinds: [{kind: ConfigMap, resource: configmaps, mode: enforce, creates: {bytes: 10Ki, bytesPerSecond: 1}}]"})
	b := s.settledBundle(t, "web")
	require.NoError(t, s.job(t).write(b, atSecondCommit(b, "")))
	report := func(name string) error {
		return c.As(t, "reporter").Create(t.Context(), &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: name},
			Data:       map[string]string{"text": strings.Repeat("x", 8000)},
		})
	}
	require.NoError(t, report("first"))
	require.ErrorContains(t, report("report"), "create-budget")

	const refusal, relabel = "reject create-budget change ConfigMap report", "absorb relabel relabel Bundle web"
	for flags, want := range map[string]string{
		"": refusal, "--rule create-budget": refusal, "configmap/report": refusal,
		"--object configmaps/report": refusal, "--object ConfigMap/" + s.namespace + "/report": refusal,
		"--object " + s.namespace + "/report": refusal, "--object secret/report": "", "--rule relabel": relabel,
		"--action absorb bundle/web": relabel,
	} {
		for _, source := range []string{"--url=" + s.guard.AdminURL(), apiAudit} {
			cluster.Eventually(t, waitLimit, func() error {
				var got []string
				run := c.Command(t, "", strings.Fields("audit -o json "+source+" "+flags)...)
				for _, r := range command.Decode[audit.Listing](run.Wait()).Records {
					got = append(got, fmt.Sprint(r.Action, " ", r.Rule, " ", r.Class, " ", r.Kind, " ", r.Name))
				}
				if strings.Join(got, "; ") != want {
					return fmt.Errorf("audit %s %s: got %q, want %q", source, flags, got, want)
				}
				return nil
			})
		}
	}
}
