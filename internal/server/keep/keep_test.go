package keep

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/bundleguard/bundleguard/internal/admission"
	"github.com/bundleguard/bundleguard/internal/audit"
	"github.com/bundleguard/bundleguard/internal/budget"
)

// server holds the ConfigMap, and refuses a patch of another version.
type server struct {
	typedcorev1.ConfigMapInterface
	stored corev1.ConfigMap
	down   error
}

func (s *server) Patch(
	_ context.Context,
	_ string,
	_ types.PatchType,
	patch []byte,
	_ metav1.PatchOptions,
	_ ...string,
) (*corev1.ConfigMap, error) {
	var next corev1.ConfigMap
	if err := errors.Join(s.down, json.Unmarshal(patch, &next)); err != nil {
		return nil, err
	}
	if next.ResourceVersion != s.stored.ResourceVersion {
		return nil, apierrors.NewConflict(schema.GroupResource{}, ConfigMapName, nil)
	}
	next.ResourceVersion += "1"
	s.stored = next
	return &next, nil
}

// replica has read the ConfigMap, and hears of a change only when the test tells it.
func (s *server) replica() *Store {
	store := &Store{configMaps: s, allowance: budget.NewAllowance(1, 1), log: zap.NewNop()}
	store.changed(&s.stored, true)
	return store
}

func newServer() *server {
	return &server{stored: corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{ResourceVersion: "1"}}}
}

func refusal(second int, name, message string) audit.Record {
	return audit.Record{
		Format:  audit.Format,
		Time:    time.Unix(int64(second), 0).UTC(),
		Rule:    admission.RuleSizeLimit,
		Name:    name,
		Message: message,
	}
}

func names(s *Store) (names []string) {
	records, _ := s.Records()
	for _, r := range records {
		names = append(names, r.Name)
	}
	return names
}

func save(t *testing.T, s *Store, wantDone bool) {
	t.Helper()
	done, err := s.save(t.Context())
	require.NoError(t, err)
	require.Equal(t, wantDone, done)
}

func TestReplicasThatRaceLoseNothing(t *testing.T) {
	api := newServer()
	a, b := api.replica(), api.replica()
	a.Add(refusal(1, "a", ""))
	b.Add(refusal(2, "b", ""))
	save(t, a, true)
	save(t, b, false)
	b.changed(&api.stored, true)
	save(t, b, true)
	require.Equal(t, []string{"a", "b"}, names(api.replica()))

	version := api.stored.ResourceVersion
	b.Add(refusal(1, "a", ""))
	save(t, b, true)
	require.Equal(t, version, api.stored.ResourceVersion, "a record that is stored already costs no write")
}

func TestAFailedWriteIsReportedAndMadeUpFor(t *testing.T) {
	api := newServer()
	s := api.replica()
	s.Add(refusal(1, "a", ""))
	api.down = errors.New("etcd is full")
	_, err := s.save(t.Context())
	records, state := s.Records()
	require.Error(t, err)
	require.Len(t, records, 1)
	require.Equal(t, "etcd is full", state.Problem)

	api.down = nil
	save(t, s, true)
	_, state = s.Records()
	require.Empty(t, state.Problem)
	require.Equal(t, []string{"a"}, names(api.replica()))
}

func TestTheConfigMapStaysSmallUnderAFlood(t *testing.T) {
	api, rng := newServer(), rand.New(rand.NewPCG(1, 2))
	s := api.replica()
	s.Add(refusal(0, "first", ""))
	for i := range 1000 {
		s.Add(refusal(1+i, "flood", fmt.Sprint(rng.Perm(200))))
		require.Less(t, len(s.unsaved), 2*maxRecords)
	}
	save(t, s, true)
	records, state := api.replica().Records()
	require.True(t, state.Full)
	require.Equal(t, "first", records[0].Name)
	require.InDelta(t, maxBytes*0.9, len(api.stored.BinaryData[recordsKey]), maxBytes*0.1)
}
