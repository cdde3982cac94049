package source

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/bundleguard/bundleguard/internal/adminapi"
	"github.com/bundleguard/bundleguard/internal/churn"
	"github.com/bundleguard/bundleguard/internal/fleet"
)

// Behind says whether the guard is holding back the status of an object, or of what shows that status in Rancher.
type Behind struct {
	// Now is the time on the guard's clock.
	Now time.Time `json:"now"`
	// Objects are those that are behind, the earliest first: the object itself, its Bundle, its GitRepo or HelmOp, or
	// the Bundles of a GitRepo or HelmOp.
	Objects []BehindObject `json:"objects"`
	// UpToDate names the object's Bundle, GitRepo or HelmOp where those are known, and not behind.
	UpToDate []string `json:"upToDate,omitempty"`
}

// BehindObject is an object whose latest status has been deferred.
type BehindObject struct {
	// Object reads "Bundle fleet-default/shop-web".
	Object string    `json:"object"`
	Since  time.Time `json:"since"`
	// WakeBy is when the guard wakes Fleet at the latest, to have the status written again.
	WakeBy time.Time `json:"wakeBy"`
	// Failure is why the last wake failed.
	Failure string `json:"failure,omitempty"`

	// owner is the GitRepo or HelmOp of a Bundle.
	owner string
}

// rolloutKinds are those that Rancher shows a rollout's progress in.
var rolloutKinds = []string{fleet.Bundle, fleet.BundleDeployment, fleet.GitRepo, fleet.HelmOp}

// addBehind asks the replicas about the object that a query names.
func (a *Answer) addBehind(ctx context.Context, replicas []*adminapi.Replica, query churn.Query) {
	if !slices.Contains(rolloutKinds, query.Kind) {
		return
	}
	// Each replica's failure becomes a gap below.
	answers, _ := adminapi.AskAll(replicas, func(r *adminapi.Replica) (adminapi.Behind, error) { return r.Behind(ctx) })
	var known []adminapi.ObjectStatus
	var now time.Time
	for _, answer := range answers {
		if answer.Err != nil {
			a.Coverage.Gapf("%s did not say which objects are behind: %v", answer.Replica, answer.Err)
			continue
		}
		known, now = append(known, answer.Value.Objects...), answer.Value.Now
	}
	if !now.IsZero() {
		a.Behind = selectBehind(mergeBehind(known), query, a.Churn.Objects)
		a.Behind.Now = now
	}
}

// mergeBehind returns the objects that are behind, by their names. A replica believes an object to be behind until its
// own wake, so it is overruled by another that has let a later write through.
func mergeBehind(known []adminapi.ObjectStatus) map[string]BehindObject {
	nameOf := func(o adminapi.ObjectStatus) string { return o.Kind + " " + o.Namespace + "/" + o.Name }
	caughtUp := map[string]time.Time{}
	for _, o := range known {
		if o.CaughtUpAt.After(caughtUp[nameOf(o)]) {
			caughtUp[nameOf(o)] = o.CaughtUpAt
		}
	}
	behind := map[string]BehindObject{}
	for _, o := range known {
		name := nameOf(o)
		if o.BehindSince.IsZero() || caughtUp[name].After(o.DeferredAt) {
			continue
		}
		since := slices.MaxFunc([]time.Time{o.BehindSince, caughtUp[name]}, time.Time.Compare)
		merged := BehindObject{Object: name, Since: since, WakeBy: o.WakeBy, Failure: o.Failure, owner: o.Owner}
		if other, found := behind[name]; found {
			merged.Since = slices.MinFunc([]time.Time{merged.Since, other.Since}, time.Time.Compare)
			merged.WakeBy = slices.MinFunc([]time.Time{merged.WakeBy, other.WakeBy}, time.Time.Compare)
			merged.Failure = cmp.Or(merged.Failure, other.Failure)
			merged.owner = cmp.Or(o.Owner, other.owner)
		}
		behind[name] = merged
	}
	return behind
}

// selectBehind picks what concerns the queried object. written has that object, if a write to it was seen.
func selectBehind(behind map[string]BehindObject, query churn.Query, written []churn.Object) *Behind {
	isQueried := func(object string) bool {
		kind, rest, _ := strings.Cut(object, " ")
		namespace, name, _ := strings.Cut(rest, "/")
		return kind == query.Kind && name == query.Name && namespace == cmp.Or(query.Namespace, namespace)
	}
	related := map[string]bool{}
	for _, o := range written {
		for kind, name := range map[string]string{
			fleet.Bundle: o.Bundle, fleet.GitRepo: o.GitRepo, fleet.HelmOp: o.HelmOp,
		} {
			if name != "" && kind != query.Kind {
				related[kind+" "+name] = true
			}
		}
	}
	for name, o := range behind {
		if isQueried(name) && o.owner != "" {
			related[o.owner] = true
		}
	}

	result := &Behind{Objects: []BehindObject{}}
	for name, o := range behind {
		if isQueried(name) || related[name] || isQueried(o.owner) {
			result.Objects = append(result.Objects, o)
			delete(related, name)
		}
	}
	slices.SortFunc(result.Objects, func(a, b BehindObject) int {
		return cmp.Or(a.Since.Compare(b.Since), strings.Compare(a.Object, b.Object))
	})
	result.UpToDate = slices.Sorted(maps.Keys(related))
	return result
}
