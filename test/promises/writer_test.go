package promises

import (
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/fixture"
)

type verb string

const (
	update     verb = "update"
	mergePatch verb = "patch"
	apply      verb = "apply"
)

// writer sends each write once, by one verb. After a write that succeeds, the stored object that it was given holds
// what the API server answered.
type writer struct {
	scene
	t        *testing.T
	verb     verb
	rng      *rand.Rand
	client   client.Client
	warnings *cluster.Warnings
}

func (w *writer) as(user string, groups ...string) *writer {
	config, err := w.cluster.ConfigFor(user, groups...)
	require.NoError(w.t, err)
	other := *w
	other.warnings = &cluster.Warnings{}
	config.WarningHandler = other.warnings
	c, err := cluster.NewClient(config)
	require.NoError(w.t, err)
	other.client = client.WithFieldOwner(c, "writer")
	return &other
}

func (w *writer) dryRun() *writer {
	other := *w
	other.client = client.NewDryRunClient(w.client)
	return &other
}

func (w *writer) create(object client.Object) error {
	if w.verb == apply {
		return w.write(object, object)
	}
	sent := fixture.Unstructured(object)
	return w.adopt(object, sent, w.client.Create(w.t.Context(), sent))
}

func (w *writer) write(stored, wanted client.Object) error {
	ctx, sent := w.t.Context(), fixture.Unstructured(wanted)
	switch w.verb {
	case update:
		return w.adopt(stored, sent, w.client.Update(ctx, sent))
	case mergePatch:
		return w.adopt(stored, sent, w.client.Patch(ctx, sent, client.MergeFrom(fixture.Unstructured(stored))))
	default:
		sent = intent(sent, "spec")
		sent.SetLabels(wanted.GetLabels())
		sent.SetAnnotations(wanted.GetAnnotations())
		sent.SetFinalizers(wanted.GetFinalizers())
		return w.adopt(stored, sent,
			w.client.Apply(ctx, client.ApplyConfigurationFromUnstructured(sent), client.ForceOwnership))
	}
}

func (w *writer) writeStatus(stored, wanted client.Object) error {
	ctx, sent, status := w.t.Context(), fixture.Unstructured(wanted), w.client.Status()
	switch w.verb {
	case update:
		return w.adopt(stored, sent, status.Update(ctx, sent))
	case mergePatch:
		return w.adopt(stored, sent, status.Patch(ctx, sent, client.MergeFrom(fixture.Unstructured(stored))))
	default:
		sent = intent(sent, "status")
		return w.adopt(stored, sent,
			status.Apply(ctx, client.ApplyConfigurationFromUnstructured(sent), client.ForceOwnership))
	}
}

// intent is what an apply sends: the object's name and one part.
func intent(object *unstructured.Unstructured, part string) *unstructured.Unstructured {
	sent := &unstructured.Unstructured{}
	sent.SetGroupVersionKind(object.GroupVersionKind())
	sent.SetNamespace(object.GetNamespace())
	sent.SetName(object.GetName())
	sent.Object[part] = object.Object[part]
	return sent
}

func (w *writer) adopt(stored client.Object, answer *unstructured.Unstructured, err error) error {
	if err != nil {
		return err
	}
	// This waits for the API server's cache. While that lags, a write reaches the hooks twice and is counted twice.
	caughtUp := &client.GetOptions{Raw: &metav1.GetOptions{ResourceVersion: answer.GetResourceVersion()}}
	err = w.client.Get(w.t.Context(), client.ObjectKeyFromObject(answer), answer.DeepCopy(), caughtUp)
	if client.IgnoreNotFound(
		err,
	) != nil {
		return err
	}
	reflect.ValueOf(stored).Elem().SetZero()
	return runtime.DefaultUnstructuredConverter.FromUnstructured(answer.Object, stored)
}

// expectStored fails unless the API server holds wanted's labels, finalizers, spec and status.
func (w *writer) expectStored(what string, wanted client.Object) {
	w.t.Helper()
	stored := wanted.DeepCopyObject().(client.Object)
	reflect.ValueOf(stored).Elem().SetZero()
	require.NoError(w.t, w.cluster.Client.Get(w.t.Context(), client.ObjectKeyFromObject(wanted), stored))
	got, want := fixture.Unstructured(stored), fixture.Unstructured(wanted)
	for _, part := range []string{"spec", "status"} {
		if !reflect.DeepEqual(got.Object[part], want.Object[part]) {
			w.t.Errorf("%s: the stored %s is\n%.900s\nnot\n%.900s", what, part, fixture.JSON(got.Object[part]),
				fixture.JSON(want.Object[part]))
		}
	}
	if !maps.Equal(got.GetLabels(), want.GetLabels()) || !slices.Equal(got.GetFinalizers(), want.GetFinalizers()) {
		w.t.Errorf("%s: the stored labels and finalizers are %v and %v", what, got.GetLabels(), got.GetFinalizers())
	}
}

// lands makes one write with send, and fails unless it is stored at the first try, as sent.
func lands[T client.Object](
	w *writer,
	what string,
	send func(stored, wanted client.Object) error,
	stored T,
	edit func(T),
) {
	w.t.Helper()
	wanted := stored.DeepCopyObject().(T)
	edit(wanted)
	if err := send(stored, wanted); err != nil {
		w.t.Fatalf("%s: %v", what, err)
	}
	w.expectStored(what, wanted)
}
