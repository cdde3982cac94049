// Package rules turns churn into the config that would stop it, where that is safe.
package rules

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bundleguard/bundleguard/internal/cause"
	"github.com/bundleguard/bundleguard/internal/churn"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/kube"
	"github.com/bundleguard/bundleguard/internal/printers"
)

const (
	// leastIdle is how many of one object's writes must have changed nothing but what can be held, for a field to be
	// offered.
	leastIdle = 3
	// leastWrites is the same for all of a kind's objects together.
	leastWrites = 5
	// sizeStep is what a size limit is rounded up to.
	sizeStep = 16 << 10
	// createsShare is the part of a flood's rate that its budget allows.
	createsShare = 20
)

// Rule is a new entry of kinds, with what to know before enforcing it.
type Rule struct {
	config.Declaration
	// Savings and Risks are sentences.
	Savings, Risks []string
}

// For returns a rule for each kind that one would help, in the order of the snapshot's kinds. span is the time that the
// snapshot covers, or zero if that is not known.
func For(snapshot *churn.Stats, span time.Duration) (rules []Rule) {
	for _, group := range snapshot.Kinds {
		rule := declare(group)
		if fleet.IsOwn(group.Name) || rule.CheckName() != nil {
			continue
		}
		objects := slices.DeleteFunc(
			slices.Clone(snapshot.Objects),
			func(o churn.Object) bool { return o.Kind != group.Name || isNeverSent(o.Namespace) },
		)
		if len(objects) == 0 {
			continue
		}
		rule.holdIdleFields(group, objects, span)
		rule.capGrowth(objects)
		rule.capCreates(group, span)
		if len(rule.Savings) == 0 {
			continue
		}
		if group.Resource == "" {
			rule.Risks = append(rule.Risks, "The resource's name is a guess: compare it with `kubectl api-resources`.")
		}
		rules = append(rules, rule)
	}
	return rules
}

func declare(group churn.Group) Rule {
	kind := schema.ParseGroupKind(group.Name)
	guess, _ := meta.UnsafeGuessKindToResource(kind.WithVersion(""))
	return Rule{
		Declaration: config.Declaration{
			Group:    kind.Group,
			Kind:     kind.Kind,
			Resource: cmp.Or(group.Resource, guess.Resource),
			Mode:     config.Observe,
		},
	}
}

func isNeverSent(namespace string) bool {
	return namespace == metav1.NamespaceSystem || namespace == kube.DefaultGuardNamespace
}

// holdIdleFields declares the timestamps, numbers and lists that are all that many writes change.
func (r *Rule) holdIdleFields(group churn.Group, objects []churn.Object, span time.Duration) {
	// A field that is anything else in one object, or fought over in one, is left alone in all.
	safe, shapes := map[string]bool{}, cause.ChangeType(0)
	for _, o := range objects {
		for _, p := range o.Paths {
			if ok, seen := safe[p.RulePath()]; p.Absorbable >= leastIdle && (ok || !seen) {
				safe[p.RulePath()] = config.CheckPath(p.RulePath()) == nil
			}
			if p.IsContested() || p.List == "" && p.Types&cause.OtherChange != 0 && p.Absorbable > 0 {
				safe[p.RulePath()] = false
			}
		}
	}
	var writes int
	var saved float64
	var noise, unordered []string
	for _, o := range objects {
		held := o.Patterns[cause.Absorbable]
		for _, p := range o.Paths {
			switch {
			case p.Absorbable == 0:
			case !safe[p.RulePath()]:
				held -= p.Absorbable
			case p.List != "":
				unordered, shapes = append(unordered, p.List), shapes|cause.Order
			default:
				noise, shapes = append(noise, p.Path), shapes|p.Types
			}
		}
		// One write is stored for each refresh.
		share := float64(max(0, held)) / float64(max(1, o.Recent))
		writes, saved = writes+max(0, held),
			saved+max(0, share*float64(o.WrittenBytes)-float64(o.Size)*float64(span)/float64(config.DefaultRefresh))
	}
	if writes < leastWrites || saved == 0 {
		return
	}
	r.Noise, r.Unordered = slices.Compact(slices.Sorted(slices.Values(noise))),
		slices.Compact(slices.Sorted(slices.Values(unordered)))
	r.Savings = append(r.Savings, fmt.Sprintf("About %s (%d%%) of the %s written to this kind changed nothing but "+
		"these fields, and would not be stored.",
		printers.Bytes(int64(saved)), int64(100*saved)/max(1, group.WrittenBytes), printers.Bytes(group.WrittenBytes)))
	old := printers.Duration(config.DefaultRefresh)
	for _, risk := range []struct {
		shape cause.ChangeType
		text  string
	}{
		{cause.Timestamp,
			"The stored times may be " + old + " old. If something takes one for a heartbeat, " +
				"set refresh well below its timeout."},
		{cause.Number,
			"The stored numbers may be " + old + " old, and the last one is not stored if the writer then falls " +
				"silent. Check that nothing acts on them."},
		{cause.Order,
			"A new order alone is not stored for up to " + old + ". Check that the order means nothing, " +
				"as it does in a list where the first match wins."},
	} {
		if shapes&risk.shape != 0 {
			r.Risks = append(r.Risks, risk.text)
		}
	}
}

// capGrowth sets a limit just above the largest object, if some object keeps growing.
func (r *Rule) capGrowth(objects []churn.Object) {
	i := slices.IndexFunc(objects, func(o churn.Object) bool { return o.Diagnose().Has(cause.Growing...) })
	if i < 0 {
		return
	}
	largest := slices.MaxFunc(objects, func(a, b churn.Object) int { return cmp.Compare(a.Size, b.Size) }).Size
	limit := (largest/sizeStep + 1) * sizeStep
	r.Size.Limit = quantity(limit)
	r.Savings = append(
		r.Savings,
		fmt.Sprintf(
			"%s keeps growing. From %s on, no write that grows it would be stored.",
			objects[i].ID(),
			printers.Bytes(limit),
		),
	)
	r.Risks = append(r.Risks, "Such a write fails whole, with whatever else it changes. "+
		"The limit holds for every object of the kind, also for "+
		"larger ones that were quiet: `bundleguard usage` lists the largest.")
}

func (r *Rule) capCreates(group churn.Group, span time.Duration) {
	if !group.Flood().Known() {
		return
	}
	limits, rate := config.DefaultKindBudget, group.CreatedBytes/max(1, int64(span.Seconds()))
	saving := "Once the first " + printers.Bytes(limits.Bytes) + " are spent, new objects could add "
	if span > 0 {
		const least = 256
		limits.BytesPerSecond = min(limits.BytesPerSecond, max(least, rate/createsShare/least*least))
		saving = fmt.Sprintf("New objects added %s. ", printers.PerMinute(float64(rate))) + saving
	}
	r.Creates.Bytes, r.Creates.BytesPerSecond = quantity(limits.Bytes), quantity(limits.BytesPerSecond)
	r.Savings = append(r.Savings, saving+printers.PerMinute(float64(limits.BytesPerSecond))+".")
	r.Risks = append(r.Risks, "Beyond that, every create of this kind gets a 429, wanted or not, whoever sends it.")
}

func quantity(bytes int64) string { return resource.NewQuantity(bytes, resource.BinarySI).String() }

// WhyNone says why no rule is offered for a cause, on an object of a kind that is not Fleet's.
func WhyNone(o *churn.Object, d cause.Diagnosis) string {
	if rule := declare(churn.Group{Name: o.Kind}); rule.CheckName() != nil {
		return "only custom resources and ConfigMaps can be guarded"
	}
	switch {
	case isNeverSent(o.Namespace):
		return "writes in " + o.Namespace + " are never sent to the guard"
	case d.Has(cause.Fights...) || slices.ContainsFunc(o.Paths, func(p cause.Path) bool { return p.Path == d.MainPath && p.IsContested() }):
		return "two writers may be fighting over the field, and holding one back would pick the winner"
	case d.Has(cause.States...):
		return "the field is a state or a setting, and what reads it must see each value"
	}
	return "these writes change more than timestamps, numbers in status or order, " +
		"or change a value that something may act on"
}

// Helps reports whether the rule acts on what an object was diagnosed with.
func (r *Rule) Helps(o *churn.Object, d cause.Diagnosis) bool {
	isHeld := func(p cause.Path) bool {
		return p.Path == d.MainPath && (slices.Contains(r.Noise, p.RulePath()) || slices.Contains(r.Unordered,
			p.RulePath()))
	}
	return o.Kind == r.Name() && !isNeverSent(o.Namespace) &&
		(slices.ContainsFunc(o.Paths,
			isHeld) || r.Size.Limit != "" && d.Has(cause.Growing...) || r.Creates.Bytes != "" && d.Has(cause.Floods...))
}
