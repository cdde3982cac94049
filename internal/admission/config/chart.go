package config

import (
	"encoding/json"
	"slices"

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
		{kind.Create, kind.Resource, "CREATE"}, {kind.Update, kind.Resource, "UPDATE"}, {kind.Status, kind.Resource + "/status", "UPDATE"},
	} {
		hook := "validate"
		if part.policy.Patches() {
			hook = "mutate"
		}
		if part.policy != nil {
			routes = append(routes, Route{hook, part.resource, part.operation})
		}
	}
	return routes
}

// ForChart returns the chart's files/kinds.json: Fleet's resources for each hook, and those whose status a wake touches.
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
	text, _ := json.MarshalIndent(lists, "", "  ") // Strings always encode.
	return append(text, '\n')
}
