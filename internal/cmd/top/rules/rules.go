// Package rules turns churn into the config that would stop it, where that cannot break a healthy controller.
package rules

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bundleguard/bundleguard/internal/cause"
	"github.com/bundleguard/bundleguard/internal/churn"
	"github.com/bundleguard/bundleguard/internal/cmd/coverage"
	"github.com/bundleguard/bundleguard/internal/cmd/source"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/kube"
	"github.com/bundleguard/bundleguard/internal/printers"
)

// Rule is a new entry of kinds, with what to know before enforcing it.
type Rule struct {
	config.Declaration
	// Savings and Risks are sentences.
	Savings, Risks []string
}

// Advice is what can be done about the writes in one answer.
type Advice struct {
	// Rules has a rule for each kind that one would help, the busiest kind first.
	Rules []Rule

	answer *source.Answer
	kinds  map[string]*kindAdvice
}

// kindAdvice is the rule for one kind, and what it rests on.
type kindAdvice struct {
	Rule
	group churn.Group
	// objects are those whose writes the guard would be sent.
	objects []object
	// updateRate and createRate are those objects' bytes a second.
	updateRate, createRate float64
	// noUpdates and noCreates say why a loop or a flood got no budget.
	noUpdates, noCreates string
}

// object is one object's writes, with their cause.
type object struct {
	*churn.Object
	diagnosis cause.Diagnosis
}

// For works out a rule for each kind that can be declared.
func For(answer *source.Answer) *Advice {
	a := &Advice{answer: answer, kinds: map[string]*kindAdvice{}}
	for _, group := range answer.Churn.Kinds {
		k := &kindAdvice{Rule: Rule{Declaration: declare(group)}, group: group}
		if fleet.IsOwn(group.Name) || k.CheckName() != nil {
			continue
		}
		a.kinds[group.Name] = k
		a.measure(k)
		refresh, saved := k.offerNoise()
		k.offerUpdates(refresh, saved)
		k.offerCreates(answer)
		if len(k.Savings) == 0 {
			continue
		}
		if group.Resource == "" {
			k.Risks = append(k.Risks, "The resource's name is a guess: compare it with `kubectl api-resources`.")
		}
		a.Rules = append(a.Rules, k.Rule)
	}
	return a
}

func declare(group churn.Group) config.Declaration {
	kind := schema.ParseGroupKind(group.Name)
	guess, _ := meta.UnsafeGuessKindToResource(kind.WithVersion(""))
	return config.Declaration{
		Group: kind.Group, Kind: kind.Kind, Resource: cmp.Or(group.Resource, guess.Resource), Mode: config.Observe,
	}
}

// measure finds the kind's objects and rates. It starts from the kind's sums, since an answer lists only the busiest
// objects.
func (a *Advice) measure(k *kindAdvice) {
	written, created := k.group.WrittenBytes, k.group.CreatedBytes
	for i := range a.answer.Churn.Objects {
		o := &a.answer.Churn.Objects[i]
		switch {
		case o.Kind != k.group.Name:
		case !a.isNeverSent(o.Namespace):
			k.objects = append(k.objects, object{o, o.Diagnose()})
		case o.Creator() != "":
			written, created = written-o.WrittenBytes, created-o.Size
		default:
			written -= o.WrittenBytes
		}
	}
	ratePerByte := k.group.WrittenRate / float64(max(1, k.group.WrittenBytes))
	k.updateRate, k.createRate = ratePerByte*float64(max(0, written-created)), ratePerByte*float64(max(0, created))
}

// isNeverSent reports whether the chart's hooks leave a namespace out, as they do kube-system and the guard's own.
func (a *Advice) isNeverSent(namespace string) bool {
	if a.answer.Coverage.Source == coverage.Guard {
		return false // A guard knows only of writes that it was sent.
	}
	return namespace == metav1.NamespaceSystem ||
		namespace == cmp.Or(a.answer.GuardNamespace, kube.DefaultGuardNamespace)
}

// Helps reports whether one of the rules acts on what an object was diagnosed with.
func (a *Advice) Helps(o *churn.Object, d cause.Diagnosis) bool {
	k := a.kinds[o.Kind]
	if k == nil || a.isNeverSent(o.Namespace) {
		return false
	}
	return k.absorbs(mainPath(o, d)) || k.Updates.Bytes != "" && d.Has(cause.Loops...) ||
		k.Creates.Bytes != "" && d.Has(cause.Floods...)
}

// WhyNone says why no rule is offered for a cause, on an object of a kind that is not Fleet's.
func (a *Advice) WhyNone(o *churn.Object, d cause.Diagnosis) string {
	k, path := a.kinds[o.Kind], mainPath(o, d)
	switch {
	case k == nil:
		return "only custom resources and ConfigMaps can be guarded"
	case a.isNeverSent(o.Namespace):
		return "writes in " + o.Namespace + " are never sent to the guard"
	case a.answer.Coverage.Since.IsZero():
		return "a rule depends on how often the writes come, which this source does not say; use top --sample 60s"
	case d.Has(cause.Floods...):
		return cmp.Or(k.noCreates, "too few of the kind's objects are new")
	case k.updateRate < cause.HarmlessRate:
		return fmt.Sprintf("the kind's updates store %s, which is no threat to etcd", printers.PerMinute(k.updateRate))
	case d.Has(cause.Loops...):
		return k.noUpdates
	case path.IsContested():
		return "two writers change the field, and absorbing one's writes would pick the winner"
	case !isAbsorbable(path):
		return "these writes change more than timestamps, numbers in status or order, " +
			"or change a value that something may act on"
	case !isHot(o, path):
		return fmt.Sprintf("the kind's updates store %s, but this field changes too seldom to be a hot loop. "+
			"It may be a clock that something acts on, and would have to be minutes stale to save much",
			printers.PerMinute(k.updateRate))
	}
	return "this loop is a small part of the kind's updates, or the field is more than noise in another object"
}

func mainPath(o *churn.Object, d cause.Diagnosis) cause.Path {
	i := slices.IndexFunc(o.Paths, func(p cause.Path) bool { return p.Path == d.MainPath })
	if i < 0 {
		return cause.Path{}
	}
	return o.Paths[i]
}

// writesPerSecond leaves out the writes that cost nothing.
func writesPerSecond(o *churn.Object) float64 {
	return o.WrittenRate * float64(o.Writes-o.Costless) / float64(max(1, o.WrittenBytes))
}

// budgetFor returns a budget that allows a twentieth of a rate, and at least minRate bytes a second.
func budgetFor(rate float64, minRate int64) (written config.ByteBudget, bytesPerSecond int64) {
	const share, step = 20, 1 << 10
	defaults := config.DefaultKindBudget
	bytesPerSecond = min(max(int64(rate)/share/step*step, minRate), defaults.BytesPerSecond)
	return config.ByteBudget{Bytes: quantity(defaults.Bytes), BytesPerSecond: quantity(bytesPerSecond)}, bytesPerSecond
}

func quantity(bytes int64) string { return resource.NewQuantity(bytes, resource.BinarySI).String() }
