package config

import (
	"encoding/json"
	"slices"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/fleet"
)

// Route sends some requests for one resource to a hook.
type Route struct {
	// Hook is mutate or validate.
	Hook                string
	Resource, Operation string
}

// Routes returns the requests of a kind that the guard may act on, each with the one hook that judges it.
func Routes(kind *fleet.Kind) (routes []Route) {
	for _, part := range []struct {
		policy              fleet.Policy
		resource, operation string
	}{
		{kind.Create, kind.Resource, "CREATE"}, {kind.Update, kind.Resource, "UPDATE"},
		{kind.Status, kind.Resource + "/status", "UPDATE"},
	} {
		hook := "validate"
		if part.policy.Patches() {
			hook = "mutate"
		}
		if part.policy != nil {
			routes = append(routes, Route{hook, part.resource, part.operation})
		}
	}
	// A name is charged to creates once, and again after a delete.
	if kind.Create.Allows(dedupe.Change, fleet.Throttle) {
		routes = append(routes, Route{"validate", kind.Resource, "DELETE"})
	}
	return routes
}

// RelabelCondition is the match condition for the updates of Bundles that noop.commits may absorb. It spares all others
// a second hook. The guard does not rely on it.
const RelabelCondition = `request.userInfo.username.startsWith(` +
	`'system:serviceaccount:' + request.namespace + ':git-')` +
	` && [object, oldObject].all(o, has(o.metadata.labels) && ` + commitKey + ` in o.metadata.labels && has(o.spec))` +
	` && object.metadata.labels[` + commitKey + `] != oldObject.metadata.labels[` + commitKey + `]` +
	` && object.spec == oldObject.spec`

const commitKey = `'` + fleet.CommitLabel + `'`

// ForChart returns the chart's files/kinds.json: Fleet's resources for each hook and for wakes, and the condition on
// which a Bundle's update goes to /mutate.
func ForChart() []byte {
	lists, kinds := map[string][]string{}, Defaults().Kinds
	for _, kind := range kinds.Where((*fleet.Kind).Guarded) {
		for _, route := range Routes(kind) {
			lists[route.Hook] = slices.Compact(append(lists[route.Hook], route.Resource))
		}
		if kind.Deferred() {
			lists["wake"] = append(lists["wake"], kinds.Get(kind.Group, kind.WakeThrough).Resource+"/status")
		}
	}
	text, _ := json.MarshalIndent(struct {
		Resources map[string][]string `json:"resources"`
		Relabel   string              `json:"relabel"`
	}{lists, RelabelCondition}, "", "  ") // Strings always encode.
	return append(text, '\n')
}
