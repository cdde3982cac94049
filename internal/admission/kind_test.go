package admission_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/review"
	"github.com/bundleguard/bundleguard/test/reviews"
)

func TestAddingAKindIsAddingOneValue(t *testing.T) {
	widget := &fleet.Kind{
		Group: "example.com", Name: "Widget", Resource: "widgets",
		Fields:  []fleet.Field{{Paths: []string{"seenAt"}, Rule: dedupe.Rule{Class: dedupe.Noise}}},
		Update:  fleet.Policy{dedupe.Noise: fleet.Absorb, dedupe.Change: fleet.Refuse},
		Create:  fleet.Policy{dedupe.Change: fleet.Refuse},
		WaysOut: []string{"use fewer sprockets"},
		Links:   fleet.Links{GitRepo: "example.com/repo"},
	}
	engine := newEngine(t, tight)
	var err error
	engine.Config().Kinds, err = fleet.NewKinds(append(fleet.BuiltIn(), widget), nil)
	require.NoError(t, err)
	asWidget := func(w reviews.Write) *review.Request {
		r := request(t, w)
		r.Group, r.Kind = widget.Group, widget.Name
		return r
	}
	seenAt := func(at string) []byte {
		return []byte(`{"metadata":{"namespace":"n","name":"w","labels":{"example.com/repo":"r"}},` +
			`"status":{"seenAt":"` + at + `"}}`)
	}

	d := engine.Admit(asWidget(reviews.Write{Stored: seenAt("1"), Incoming: seenAt("2")}))
	require.Equal(t, "mutate noise absorb noop", verdict(d), "it has no status subresource")
	require.JSONEq(t, `[{"op":"add","path":"/status","value":{"seenAt":"1"}}]`, string(d.Patch))
	require.Equal(t,
		fleet.Object{Kind: "Widget.example.com", Namespace: "n", Name: "w", Workspace: "n", GitRepo: "n/r"}, d.Object)
	require.Contains(t, engine.Admit(asWidget(oversized)).Message, "use fewer sprockets")
}

func TestAnotherGroupsBundleIsNotFleets(t *testing.T) {
	for _, w := range []reviews.Write{noise, progress, oversized} {
		r := request(t, w)
		r.Group = "trust.cert-manager.io"
		d := spent(t, "").Admit(r)
		require.Equal(t, "validate change pass", verdict(d))
		require.Equal(t, "Bundle.trust.cert-manager.io", d.Object.Kind)
	}
}

func TestStatusCountsInAKindWithNoStatusSubresource(t *testing.T) {
	r := request(t, reviews.Write{Stored: []byte(`{"status":{"n":1}}`), Incoming: []byte(`{"status":{"n":2}}`)})
	require.Equal(t, dedupe.Identical, spent(t, "").Admit(r).Class, "the API server drops a Bundle's status here")
	r.Group = "example.com"
	d := spent(t, "").Admit(r)
	require.Equal(t, dedupe.Change, d.Class)
	require.Equal(t, []string{"status.n"}, d.Paths)
}
