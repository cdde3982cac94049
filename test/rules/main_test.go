// Package rules takes other controllers' churn from `top -o rules` to an enforced rule, on a real API server and etcd.
// The objects are made up, after public reports.
package rules

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/command"
	"github.com/bundleguard/bundleguard/test/tools"
)

const (
	waitLimit = 2 * time.Minute
	group     = "example.com"
	operator  = "system:serviceaccount:operators:manager"
)

var shared *cluster.Cluster

func TestMain(m *testing.M) { cluster.Main(m, &shared, cluster.Options{}) }

// scene is a kind that only one test writes.
type scene struct {
	t *testing.T
	cluster.Custom
	namespace string
	writer    client.Client
	guard     *cluster.Guard
}

func newScene(t *testing.T, kind cluster.Custom) *scene {
	t.Parallel()
	kind.Group = group
	require.NoError(t, shared.Define(t.Context(), kind))
	s := &scene{t: t, Custom: kind, writer: client.WithFieldOwner(shared.As(t, operator), "manager")}
	if !kind.ClusterScoped {
		s.namespace = shared.Namespace(t)
	}
	return s
}

// object has about size bytes in its spec.
func (s *scene) object(name string, size int) *unstructured.Unstructured {
	o := &unstructured.Unstructured{}
	require.NoError(s.t, o.UnmarshalJSON(fmt.Appendf(nil, `{"apiVersion":"%s/v1alpha1","kind":%q,`+
		`"metadata":{"namespace":%q,"name":%q},"spec":{"text":%q}}`,
		group, s.Kind, s.namespace, name, strings.Repeat("x", size))))
	return o
}

func (s *scene) create(name string, size int) *unstructured.Unstructured {
	o := s.object(name, size)
	require.NoError(s.t, s.writer.Create(s.t.Context(), o))
	return o
}

// A verb sets some top-level fields, given as JSON, in the object or in its status subresource.
type verb func(s *scene, o *unstructured.Unstructured, fields string) error

var verbs = map[string]verb{
	"update": func(s *scene, o *unstructured.Unstructured, fields string) error {
		require.NoError(s.t, json.Unmarshal([]byte(fields), &o.Object))
		if s.toStatus(fields) {
			return s.writer.Status().Update(s.t.Context(), o)
		}
		return s.writer.Update(s.t.Context(), o)
	},
	"patch": func(s *scene, o *unstructured.Unstructured, fields string) error {
		return s.patch(o, types.MergePatchType, fields)
	},
	"apply": func(s *scene, o *unstructured.Unstructured, fields string) error {
		names := fmt.Sprintf(`{"apiVersion":%q,"kind":%q,"metadata":{"name":%q},`, o.GetAPIVersion(), o.GetKind(),
			o.GetName())
		return s.patch(o, types.ApplyPatchType, names+fields[1:])
	},
}

func (s *scene) toStatus(fields string) bool {
	return s.StatusSubresource && strings.Contains(fields, `"status"`)
}

func (s *scene) patch(o *unstructured.Unstructured, how types.PatchType, text string) error {
	if s.toStatus(text) {
		return s.writer.Status().Patch(s.t.Context(), o, client.RawPatch(how, []byte(text)))
	}
	return s.writer.Patch(s.t.Context(), o, client.RawPatch(how, []byte(text)))
}

// sample returns what `top -o rules` prints of some work that makes at least that many writes, and a trace of it.
func (s *scene) sample(writes int, work func()) (rules, trace string) {
	trace = filepath.Join(s.t.TempDir(), "trace.jsonl")
	run := shared.Command(s.t, shared.Kubeconfig, "top", "--sample", "1d", "--resource", s.Resource(), "-o", "rules",
		"--record", trace).Start()
	progress := regexp.MustCompile(`(\d+) writes?`)
	await := func(least int) {
		cluster.Eventually(s.t, waitLimit, func() error {
			for _, match := range progress.FindAllStringSubmatch(run.ErrOut.String(), -1) {
				seen, _ := strconv.Atoi(match[1])
				if seen >= least {
					return nil
				}
			}
			return errors.New(run.Printed())
		})
	}
	await(0)
	work()
	await(writes)
	return run.Interrupt().Expect(0).Out.String(), trace
}

// sampleLoop is sample for a hot loop. How hot a loop is depends on the machine, so it prints the rules from the trace,
// with the writes set at a fixed pace.
func (s *scene) sampleLoop(writes int, work func()) (rules, trace string) {
	const pace = 800 * time.Millisecond
	_, trace = s.sample(writes, work)
	recorded, err := os.ReadFile(trace)
	require.NoError(s.t, err)
	now := time.Now()
	paced := regexp.MustCompile(`(?m)^\{"time":"[^"]+"`).ReplaceAllFunc(recorded, func([]byte) []byte {
		now = now.Add(pace)
		return fmt.Appendf(nil, `{"time":%q`, now.Format(time.RFC3339Nano))
	})
	require.NoError(s.t, os.WriteFile(trace, paced, 0o600))
	printed := shared.Command(s.t, "", "replay", trace, "-o", "rules").Wait()
	return printed.Expect(0, "# Saving: ", "# Risk: ", "mode: observe").Out.String(), trace
}

// enforce takes printed rules through Helm and `validate` as they stand, and then starts a guard that enforces them.
func (s *scene) enforce(rules string) {
	file := filepath.Join(s.t.TempDir(), "rules.yaml")
	require.NoError(s.t, os.WriteFile(file, []byte(rules), 0o600))
	shared.Command(s.t, "", "validate", "--strict", file).Wait().Expect(0, s.Kind+"."+group+" is in observe mode")
	rendered := command.New(s.t, nil, tools.Must(s.t, "helm"), "template", "bundleguard", "../../charts/bundleguard",
		"--kube-version", "1.34.0", "-f", file).Wait()
	require.NoError(s.t, rendered.Err())
	require.Contains(s.t, rendered.Out.String(), `resources: ["`+s.Resource()+`"]`)
	s.guard = shared.Guard(s.t, cluster.GuardOptions{Config: enforced(rules)})
}

func enforced(rules string) string {
	return strings.ReplaceAll(rules, "mode: observe", "mode: enforce")
}

func withRefresh(rules, refresh string) string {
	return regexp.MustCompile(`refresh: \w+`).ReplaceAllString(rules, "refresh: "+refresh)
}

// stored returns the bytes of the kind that etcd stored during some work.
func (s *scene) stored(work func()) int64 {
	before, err := shared.Etcd(s.t.Context())
	require.NoError(s.t, err)
	work()
	after, err := shared.Etcd(s.t.Context())
	require.NoError(s.t, err)
	history, err := shared.EtcdHistory(s.t.Context(), before, after)
	require.NoError(s.t, err)
	return history[s.Resource()].Bytes
}

// stops runs the same work with no guard, under the eyes of `top`, and then under the noise rule that it printed.
// The work is that of ticker.
func (s *scene) stops(writes int, work func(), want ...string) (rules, trace string) {
	var without int64
	rules, trace = s.sampleLoop(writes, func() { without = s.stored(work) })
	for _, text := range want {
		require.Contains(s.t, strings.Join(strings.Fields(rules), " "), text)
	}
	s.enforce(rules)
	start := time.Now()
	with := s.stored(work)
	s.t.Logf("etcd stored %d bytes with no guard, and %d under the rules", without, with)

	// Of each object, the first write and the real change are stored. So is the noise once in each refresh, a little
	// early.
	printed, err := config.Parse([]byte(rules), nil)
	require.NoError(s.t, err)
	refresh := printed.For(fleet.Object{Kind: s.Kind + "." + group}).Refresh
	storedWrites := len(verbs) * (3 + int(2*time.Since(start)/refresh))
	assert.LessOrEqual(s.t, with, without*int64(storedWrites)/int64(writes))
	return rules, trace
}

// expectStored checks that etcd holds these top-level fields, as sent.
func (s *scene) expectStored(o *unstructured.Unstructured, fields string) {
	stored, want := s.object(o.GetName(), 0), map[string]json.RawMessage{}
	stored.SetNamespace(o.GetNamespace())
	require.NoError(s.t, shared.Client.Get(s.t.Context(), client.ObjectKeyFromObject(stored), stored))
	require.NoError(s.t, json.Unmarshal([]byte(fields), &want))
	for name, value := range want {
		got, err := json.Marshal(stored.Object[name])
		require.NoError(s.t, err)
		assert.JSONEq(s.t, string(value), string(got))
	}
}

func stamp(n int) string { return time.Date(2026, 3, 1, 0, 0, n, 0, time.UTC).Format(time.RFC3339) }
