package webhook

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"

	"github.com/bundleguard/bundleguard/internal/admission"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/test/fixture"
	"github.com/bundleguard/bundleguard/test/reviews"
)

func call(t *testing.T, h http.Handler, body io.Reader) *admissionv1.AdmissionResponse {
	t.Helper()
	recorder := httptest.NewRecorder()
	h.ServeHTTP(recorder, httptest.NewRequest(http.MethodPost, "/", body))
	var answer admissionv1.AdmissionReview
	err := json.Unmarshal(recorder.Body.Bytes(), &answer)
	if err != nil || recorder.Code != http.StatusOK ||
		answer.APIVersion != "admission.k8s.io/v1" {
		t.Fatalf("%d %s: %v", recorder.Code, recorder.Body, err)
	}
	return answer.Response
}

func newHooks(t *testing.T, configYAML string) Hooks {
	t.Helper()
	hooks, err := New([]byte(configYAML))
	if err != nil {
		t.Fatal(err)
	}
	return hooks
}

func oversized() []byte {
	return reviews.Write{Incoming: fixture.JSON(reviews.Bundle("shop", 1_500_000))}.JSON()
}

func TestNoiseIsAnsweredWithAPatch(t *testing.T) {
	stored := reviews.Bundle("shop", 0).Progress(1, 2)
	incoming := stored.DeepCopy()
	fixture.Touch(incoming.Status.Conditions, time.Now())
	got := call(t, newHooks(t, "").Mutate, bytes.NewReader(reviews.Status(stored, incoming).JSON()))

	want := `[{"op":"add","path":"/status","value":` + string(fixture.JSON(stored.Status)) + `}]`
	if !got.Allowed || got.UID != reviews.UID || string(got.Patch) != want ||
		*got.PatchType != admissionv1.PatchTypeJSONPatch {
		t.Errorf("got %+v with the patch %s", got, got.Patch)
	}
	if a := got.AuditAnnotations; a["action"] != "absorb" || a["paths"] != "status.conditions[].lastUpdateTime" {
		t.Errorf("annotations %v", a)
	}
}

func TestARefusalAsksForNoDelay(t *testing.T) {
	b := reviews.Bundle("shop", 0)
	got := call(t, newHooks(t, "noop: {action: reject}").Mutate, bytes.NewReader(reviews.Status(b, b).JSON()))
	if got.Allowed || got.Result.Code != http.StatusTooManyRequests || got.Result.Details != nil {
		t.Errorf("got %+v", got.Result)
	}
}

func TestABodyOfUnknownLengthIsJudged(t *testing.T) {
	got := call(t, newHooks(t, "").Validate, iotest.HalfReader(bytes.NewReader(oversized())))
	if got.Allowed || got.Result.Code != http.StatusRequestEntityTooLarge {
		t.Errorf("got %+v", got)
	}
}

func TestAnEmbeddingProgramHearsOfEachWriteOnce(t *testing.T) {
	var heard []Decision
	var failures []error
	hooks, err := NewWithOptions(Options{
		Config:     []byte("mode: observe"),
		OnDecision: func(d Decision) { heard = append(heard, d) },
		OnFailure:  func(err error) { failures = append(failures, err) },
	})
	require.NoError(t, err)
	call(t, hooks.Mutate, bytes.NewReader(oversized()))
	call(t, hooks.Validate, bytes.NewReader(oversized()))
	call(t, hooks.Validate, strings.NewReader("{"))

	require.Len(t, heard, 1)
	d := heard[0]
	require.Equal(t, "Bundle shop change reject size-limit false",
		fmt.Sprint(d.Kind, " ", d.Name, " ", d.Class, " ", d.Action, " ", d.Rule, " ", d.Enforced))
	require.Len(t, failures, 1)
}

func TestNewRefusesABadConfig(t *testing.T) {
	if _, err := New([]byte("mode: off")); err == nil || !strings.Contains(err.Error(), "mode") {
		t.Errorf("got %v", err)
	}
}

// Each of these reviews would be refused if it were judged.
func TestEveryFailureLetsTheWriteThroughAndIsCounted(t *testing.T) {
	review := oversized()
	huge := append(bytes.Clone(review), bytes.Repeat([]byte(" "), maxBody)...)
	for _, c := range []struct {
		name   string
		body   io.Reader
		damage func(*handler)
		want   admission.Failure
	}{
		{name: "cut short", body: bytes.NewReader(review[:5000]), want: admission.Unreadable},
		{name: "a broken connection", body: iotest.TimeoutReader(io.LimitReader(bytes.NewReader(review), 5000)),
			want: admission.Unreadable},
		{name: "huge", body: bytes.NewReader(huge), want: admission.TooLarge},
		{name: "huge, of unknown length", body: io.MultiReader(bytes.NewReader(huge)), want: admission.TooLarge},
		{"no memory", bytes.NewReader(review), func(h *handler) { h.buffers.room.TryAcquire(maxInFlight) },
			admission.Overloaded},
		{"no memory for indexes", bytes.NewReader(review),
			func(h *handler) { h.buffers.indexRoom.TryAcquire(maxIndexed) }, admission.Overloaded},
		{"a panic in the policy", bytes.NewReader(review), func(h *handler) {
			h.engine.Config = func() *config.Config { panic("s3cret") }
		}, admission.Panicked},
	} {
		t.Run(c.name, func(t *testing.T) {
			h := newHooks(t, "").Validate.(*handler)
			var failures []admission.Failure
			h.observer.Failed = func(failure admission.Failure, err error) {
				failures = append(failures, failure)
				if strings.Contains(err.Error(), "s3cret") {
					t.Errorf("the error holds the panic's value: %v", err)
				}
			}
			if c.damage != nil {
				c.damage(h)
			}
			got := call(t, h, c.body)
			if !got.Allowed || got.UID != reviews.UID || len(failures) != 1 ||
				failures[0] != c.want {
				t.Errorf("got %+v, and the failures %q", got, failures)
			}
			if c.want != admission.Overloaded &&
				(!h.buffers.room.TryAcquire(maxInFlight) || !h.buffers.indexRoom.TryAcquire(maxIndexed)) {
				t.Error("the body's memory was not given back")
			}
		})
	}
}

func TestARefusalStandsThoughItsObserversPanic(t *testing.T) {
	var failure error
	hooks, err := NewWithOptions(Options{
		OnDecision: func(Decision) { panic("s3cret") },
		OnFailure:  func(err error) { failure = err; panic("again") },
	})
	require.NoError(t, err)
	got := call(t, hooks.Validate, bytes.NewReader(oversized()))
	require.False(t, got.Allowed)
	require.EqualValues(t, http.StatusRequestEntityTooLarge, got.Result.Code)
	require.ErrorContains(t, failure, "panic")
	require.NotContains(t, failure.Error(), "s3cret")
}

func TestADeferredWriteIsStoredIfNoWakeIsCertainToFollow(t *testing.T) {
	for _, fault := range []error{nil, io.ErrClosedPipe} {
		h := newHooks(t, "budget: {bytes: 100, bytesPerSecond: 1}").Mutate.(*handler)
		h.engine.Waker, h.observer.Deferred = alwaysWakes{}, func(*admission.Decision) error { return fault }
		at := func(ready int) *fixture.Bundle { return reviews.Bundle("shop", 0).Progress(ready, 9) }
		call(t, h, bytes.NewReader(reviews.Status(at(1), at(2)).JSON()))
		got := call(t, h, bytes.NewReader(reviews.Status(at(2), at(3)).JSON()))
		require.True(t, got.Allowed)
		require.Equal(t, fault == nil, got.Patch != nil)
	}
}

type alwaysWakes struct{}

func (alwaysWakes) WakeState(*admission.Decision) admission.WakeState { return admission.CanWake }
