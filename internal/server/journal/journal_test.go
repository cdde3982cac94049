package journal

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/bundleguard/bundleguard/internal/admission"
	"github.com/bundleguard/bundleguard/internal/budget"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/history"
	"github.com/bundleguard/bundleguard/internal/kube"
	"github.com/bundleguard/bundleguard/internal/review"
)

var noon = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

// world is one ConfigMap and a clock.
type world struct {
	typedcorev1.ConfigMapInterface
	stored corev1.ConfigMap
	now    time.Time
	saves  int
	// beforePatch runs once, and lostAnswer makes the next patch look failed although it was stored.
	beforePatch func()
	lostAnswer  bool
}

func (w *world) Get(context.Context, string, metav1.GetOptions) (*corev1.ConfigMap, error) {
	return w.stored.DeepCopy(), nil
}

func (w *world) Patch(
	_ context.Context,
	name string,
	_ types.PatchType,
	patch []byte,
	_ metav1.PatchOptions,
	_ ...string,
) (*corev1.ConfigMap, error) {
	if before := w.beforePatch; before != nil {
		w.beforePatch = nil
		before()
	}
	var next corev1.ConfigMap
	if err := json.Unmarshal(patch, &next); err != nil || next.ResourceVersion != w.stored.ResourceVersion {
		return nil, apierrors.NewConflict(corev1.Resource("configmaps"), name, err)
	}
	w.saves++
	w.stored, w.stored.ResourceVersion = next, strconv.Itoa(w.saves)
	if w.lostAnswer {
		w.lostAnswer = false
		return nil, errors.New("timed out")
	}
	return &w.stored, nil
}

func (w *world) replica() *Journal {
	return New(Options{
		ConfigMaps: w, Allowance: budget.NewAllowance(budget.ForHistory, 1), Log: zap.NewNop(),
		State: func() history.State { return history.State(config.Enforce) }, Now: func() time.Time { return w.now },
	})
}

func (w *world) write(j *Journal, bytes int64) {
	j.OnDecision(&admission.Decision{
		Time: w.now, Judged: true, Request: &review.Request{}, Mode: config.Enforce, StoredBytes: bytes,
		Object: fleet.Object{Kind: fleet.Bundle, GitRepo: "fleet-default/shop"},
	})
}

func (w *world) sum(accounts ...Account) (stored int64, lost int) {
	all, savers := Merge(w.now, accounts...)
	return all.Summarize(noon, w.now, func(history.Subject) bool { return true }).StoredBytes, len(savers)
}

func TestEachWriteCountsOnceThroughConflictsAndLostAnswers(t *testing.T) {
	ctx, w := t.Context(), &world{now: noon}
	a, b := w.replica(), w.replica()
	expect := func(want int64, accounts ...Account) {
		t.Helper()
		got, _ := w.sum(accounts...)
		require.Equal(t, want, got)
	}
	w.write(a, 1)
	w.write(b, 10)
	beforeSaving := a.Account(ctx)
	w.beforePatch = func() { b.save(ctx, false) }
	a.save(ctx, false)
	expect(11, beforeSaving, b.Account(ctx))

	w.write(a, 100)
	w.lostAnswer = true
	a.save(ctx, false)
	require.Equal(t, "timed out", a.Account(ctx).Unwritten)
	w.write(a, 1000)
	expect(1111, a.Account(ctx), b.Account(ctx), a.Account(ctx))
	a.save(ctx, true)
	expect(1111, b.Account(ctx))

	_, lost := w.sum(w.replica().Account(ctx))
	require.Equal(t, 1, lost, "one ended in good order, and the other was not asked")
}

func TestSavesKeepToTheAllowanceAndAQuietGuardSavesSeldom(t *testing.T) {
	w := &world{now: noon}
	j := w.replica()
	hour := func(busy bool) {
		for range time.Hour / saveEvery {
			if w.now = w.now.Add(saveEvery); busy {
				for i := range 200 {
					j.OnDecision(
						&admission.Decision{
							Time:        w.now,
							Judged:      true,
							Request:     &review.Request{},
							StoredBytes: w.now.Unix() * int64(i),
							Object:      fleet.Object{GitRepo: strconv.Itoa(i)},
						},
					)
				}
			}
			if j.due() {
				j.save(t.Context(), false)
			}
		}
	}
	hour(false)
	require.EqualValues(t, time.Hour/idleEvery, w.saves)
	before := j.Allowance.Spent()
	hour(true)
	require.InDelta(t, 60*budget.ForHistory, j.Allowance.Spent()-before, history.MaxBytes)
}

func TestADamagedHistoryStartsAfresh(t *testing.T) {
	w := &world{now: noon, stored: corev1.ConfigMap{BinaryData: map[string][]byte{dataKey: []byte("text")}}}
	j := w.replica()
	w.write(j, 5)
	require.Contains(t, j.Account(t.Context()).Unread, "cannot read the ConfigMap")
	j.save(t.Context(), true)
	stored, _ := w.sum(w.replica().Account(t.Context()))
	require.EqualValues(t, 5, stored)
}

func TestALaterFormatIsLeftAlone(t *testing.T) {
	later := history.Stored{Format: "bundleguard-history/v2"}.Encode()
	w := &world{now: noon, stored: corev1.ConfigMap{BinaryData: map[string][]byte{dataKey: later}}}
	j := w.replica()
	j.save(t.Context(), false)
	require.Zero(t, w.saves)
	require.Contains(t, j.Account(t.Context()).Unwritten, "bundleguard-history/v2")
}

func TestGrowthRunsFromTheLastQuietReadingToTheLastThatGrew(t *testing.T) {
	const mi = 1 << 20
	var (
		finder growthFinder
		found  history.History
		told   int
	)
	// It creeps, floods, rests, is defragmented, and at the end another API server answers for a larger member.
	sizes := []int64{100, 101, 102, 130, 160, 300, 301, 301, 301, 301, 301, 301, 50, 51, 400, 400}
	for i, size := range sizes {
		r := Reading{
			Counters: kube.Counters{StorageBytes: size * mi, Started: float64(i / 14)},
			At:       noon.Add(time.Duration(i) * time.Minute),
		}
		growth, began := finder.add(r, config.AssumedQuota)
		if growth != nil {
			found.Growth = append(found.Growth, *growth)
		}
		if began {
			told++
		}
	}
	require.Equal(t, 1, told)
	require.Equal(
		t,
		[]history.Growth{
			{
				Span:      history.Span{Since: noon.Add(2 * time.Minute), Until: noon.Add(5 * time.Minute)},
				FromBytes: 102 * mi,
				ToBytes:   300 * mi,
			},
		},
		history.Sum(noon, found).Growth,
	)
}
