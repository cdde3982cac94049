package rules

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/bundleguard/bundleguard/internal/cause"
	"github.com/bundleguard/bundleguard/internal/printers"
)

// minUpdateRate keeps a printed budget large enough for the kind's ordinary updates once the loop has been fixed.
const minUpdateRate = 4 << 10

// offerUpdates gives the kind a budget if loops of real changes, such as a fight or an object that keeps growing, make
// most of its updates. absorbed is what the rule's noise saves already, in bytes a second.
func (k *kindAdvice) offerUpdates(refresh time.Duration, absorbed float64) {
	rate := k.updateRate - absorbed
	budget, budgetRate := budgetFor(rate, minUpdateRate)
	// Beyond the budget, each writer of an object still stores one update in each refresh.
	saved, largest := -float64(budgetRate), ""
	for _, o := range k.objects {
		allowed := float64(len(o.Writers)) * float64(o.Size) / refresh.Seconds()
		if o.diagnosis.Has(cause.Loops...) && o.WrittenRate > allowed {
			saved, largest = saved+o.WrittenRate-allowed, cmp.Or(largest, o.ID())
		}
	}
	heartbeat := slices.IndexFunc(k.objects, func(o object) bool { return k.isHeartbeat(o, refresh) })

	switch {
	case rate < cause.HarmlessRate:
		k.noUpdates = fmt.Sprintf("apart from noise the kind's updates store %s, which is no threat to etcd",
			printers.PerMinute(rate))
	case saved < rate/2:
		k.noUpdates = fmt.Sprintf("a budget lets each writer update each object once in %s, and so would save less "+
			"than half of the kind's %s", printers.Duration(refresh), printers.PerMinute(rate))
	case heartbeat >= 0:
		k.noUpdates = fmt.Sprintf("a budget for the kind's updates would also hold back the time that %s keeps "+
			"renewing, which may be a lock or a heartbeat", k.objects[heartbeat].ID())
	default:
		k.Updates = budget
		k.Savings = append(k.Savings, fmt.Sprintf("Real changes store %s, most of all those of %s. Once the first %s "+
			"are spent, they could store about %s.",
			printers.PerMinute(rate), largest, budget.Bytes, printers.PerMinute(rate-saved)))
		k.Risks = append(k.Risks, fmt.Sprintf("While the budget is spent, each writer may update each object of the "+
			"kind once in %s, and otherwise gets a 429. Nothing is dropped, but a healthy object that needs several "+
			"updates in a row takes longer.", printers.Duration(refresh)))
	}
}

// isHeartbeat reports whether an object renews a time more often than a spent budget would let it, in a field that the
// rule does not absorb. A leader election does that, and its holder loses the lock if it is held back.
func (k *kindAdvice) isHeartbeat(o object, refresh time.Duration) bool {
	renewals := o.Patterns[cause.TimesChanged]
	perSecond := writesPerSecond(o.Object) * float64(renewals) / float64(max(1, o.Recent))
	isFrequent := renewals > 1 && perSecond*refresh.Seconds() > 1
	return isFrequent && !o.diagnosis.Has(cause.Loops...) && !k.absorbs(mainPath(o.Object, o.diagnosis))
}
