package source

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bundleguard/bundleguard/internal/apimetrics"
	"github.com/bundleguard/bundleguard/internal/churn"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/printers"
)

const (
	// growthSpan is how long etcd is watched before the guard is asked.
	growthSpan = 2 * time.Second
	// leastGrowth is what etcd must take in that time to be worth a word. An idle cluster's heartbeats take a tenth.
	leastGrowth = 64 << 10
)

// sawLately reports whether the guard is being sent writes of the resource, as for a declared kind.
func (a *Answer) sawLately(resource schema.GroupResource) bool {
	return slices.ContainsFunc(a.Churn.Kinds, func(kind churn.Group) bool {
		plural, _ := meta.UnsafeGuessKindToResource(schema.ParseGroupKind(kind.Name).WithVersion(""))
		return kind.WrittenRate >= 1 && plural.GroupResource() == resource
	})
}

// noteOtherWriters says so if the writes that the guard saw from start on are a small part of what etcd took.
func (a *Answer) noteOtherWriters(activity *apimetrics.Activity, start time.Time) {
	// The timeline's steps may reach back further, which errs on the side of saying nothing.
	var fleets, others int64
	for _, point := range a.Churn.Timeline.Points {
		if point.Unix+a.Churn.Timeline.StepSeconds > a.Churn.Until.Add(-time.Since(start)).Unix() {
			fleets += point.StoredBytes
		}
	}
	var names []string
	for _, resource := range activity.Busiest() {
		_, known := config.Defaults().Kinds.Find(resource.String())
		if known && resource.Group == fleet.Group || a.sawLately(resource) || activity.Bytes[resource] == 0 {
			continue
		}
		others += activity.Bytes[resource]
		if len(names) < 3 {
			names = append(names, resource.String())
		}
	}
	// A file that has free pages takes writes without growing.
	took := max(activity.Growth, fleets+others)
	if took < leastGrowth || 4*fleets > took || len(names) == 0 {
		return
	}
	a.Coverage.Notef("Fleet explains little of etcd's growth. In the last %s etcd took about %s, "+
		"of which the guard saw %s. The busiest other resources are %s: run `bundleguard top --sample 60s`.",
		printers.Duration(time.Since(start)), printers.Bytes(took), printers.Bytes(fleets), printers.List(names))
}
