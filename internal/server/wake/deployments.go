package wake

import (
	"slices"
	"strings"
	"unique"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/bundleguard/bundleguard/internal/admission/policy"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/text/rawjson"
)

const (
	// maxBundles and deploymentsEach bound the table to about 7 MB.
	maxBundles      = 20_000
	deploymentsEach = 8
)

// deployments remembers a few BundleDeployments of each Bundle, through any of which the Bundle can be woken. They are
// learned from the writes that the hooks see, so the guard needs no right to list them.
type deployments struct {
	byBundle *simplelru.LRU[bundleName, []deployment]
}

type bundleName struct{ namespace, name string }

type deployment struct{ namespace, name unique.Handle[string] }

func newDeployments() deployments {
	table, _ := simplelru.NewLRU[bundleName, []deployment](maxBundles, nil) // It fails only for a size below one.
	return deployments{table}
}

func (t deployments) learn(d *policy.Decision) {
	namespace, name, linked := strings.Cut(d.Object.Bundle, "/")
	if !linked || d.Refused() {
		return
	}
	bundle, written := Ref{Namespace: namespace, Name: name}, Ref{Namespace: d.Object.Namespace, Name: d.Object.Name}
	if rawjson.IsAbsent(d.Request.Stored.Metadata("deletionTimestamp")) {
		t.add(bundle, written)
	} else {
		t.forget(bundle, written)
	}
}

// add puts a deployment first, since the one written last is the most likely to be there still.
func (t deployments) add(bundle, object Ref) {
	t.forget(bundle, object)
	known := t.of(bundle)
	t.byBundle.Add(nameOf(bundle), slices.Insert(known[:min(len(known), deploymentsEach-1)], 0, deploymentOf(object)))
}

func (t deployments) forget(bundle, object Ref) {
	if i := slices.Index(t.of(bundle), deploymentOf(object)); i >= 0 {
		t.byBundle.Add(nameOf(bundle), slices.Delete(t.of(bundle), i, i+1))
	}
}

func (t deployments) forgetAll(bundle Ref) { t.byBundle.Remove(nameOf(bundle)) }

func (t deployments) count(bundle Ref) int { return len(t.of(bundle)) }

func (t deployments) of(bundle Ref) []deployment {
	known, _ := t.byBundle.Get(nameOf(bundle))
	return known
}

// targets returns the objects of a kind that wake ref when they are touched.
func (t deployments) targets(ref Ref, through *fleet.Kind) []Ref {
	if through == ref.Kind {
		return []Ref{ref}
	}
	var refs []Ref
	for _, known := range t.of(ref) {
		refs = append(refs, Ref{through, known.namespace.Value(), known.name.Value()})
	}
	return refs
}

func nameOf(bundle Ref) bundleName { return bundleName{bundle.Namespace, bundle.Name} }

func deploymentOf(object Ref) deployment {
	return deployment{unique.Make(object.Namespace), unique.Make(object.Name)}
}
