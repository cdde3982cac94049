package audit

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/bundleguard/bundleguard/internal/admission"
	"github.com/bundleguard/bundleguard/internal/budget"
	"github.com/bundleguard/bundleguard/internal/cmstore/cmstoretest"
)

func replicaOn(api *cmstoretest.Server) *Store {
	return NewStore(api, budget.NewAllowance(1, 1), time.Now, zap.NewNop())
}

func sizeRefusal(second int, name, message string) Record {
	return Record{
		Format:  Format,
		Time:    time.Unix(int64(second), 0).UTC(),
		Rule:    admission.RuleSizeLimit,
		Name:    name,
		Message: message,
	}
}

func storedNames(t *testing.T, api *cmstoretest.Server) (names []string) {
	t.Helper()
	for _, r := range decode(map[string]string{recordsKey: string(api.Stored.BinaryData[recordsKey])}).records {
		names = append(names, r.Name)
	}
	return names
}

func TestReplicasThatRaceLoseNothing(t *testing.T) {
	api, now := &cmstoretest.Server{}, time.Now()
	a, b := replicaOn(api), replicaOn(api)
	a.Add(sizeRefusal(1, "a", ""))
	b.Add(sizeRefusal(2, "b", ""))
	api.BeforePatch = func() { a.save(t.Context(), now) }
	b.save(t.Context(), now)
	require.Equal(t, []string{"a", "b"}, storedNames(t, api))

	b.Add(sizeRefusal(1, "a", ""))
	b.save(t.Context(), now)
	require.Equal(t, 2, api.Patches, "a record that is stored already costs no write")
}

func TestAFailedWriteIsReportedAndMadeUpFor(t *testing.T) {
	api := &cmstoretest.Server{WriteError: errors.New("etcd is full")}
	s := replicaOn(api)
	s.Add(sizeRefusal(1, "a", ""))
	s.save(t.Context(), time.Now())
	records, state := s.Records()
	require.Len(t, records, 1)
	require.Equal(t, "etcd is full", state.Problem)

	api.WriteError = nil
	s.save(t.Context(), time.Now())
	require.NoError(t, s.saveError)
	require.Equal(t, []string{"a"}, storedNames(t, api))
}

func TestTheConfigMapStaysSmallUnderAFlood(t *testing.T) {
	api, rng := &cmstoretest.Server{}, rand.New(rand.NewPCG(1, 2))
	s := replicaOn(api)
	s.Add(sizeRefusal(0, "first", ""))
	for i := range 1000 {
		s.Add(sizeRefusal(1+i, "flood", fmt.Sprint(rng.Perm(200))))
		require.Less(t, len(s.unsaved), 2*maxStored)
	}
	s.save(t.Context(), time.Now())
	require.Equal(t, "true", api.Stored.Data[fullKey])
	require.Equal(t, "first", storedNames(t, api)[0])
	require.InDelta(t, maxStoredBytes*0.9, len(api.Stored.BinaryData[recordsKey]), maxStoredBytes*0.1)
}
