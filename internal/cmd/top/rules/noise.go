package rules

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/bundleguard/bundleguard/internal/cause"
	"github.com/bundleguard/bundleguard/internal/churn"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/printers"
)

const (
	// maxRefresh is the most by which a printed rule lets a stored value lag.
	maxRefresh = config.DefaultRefresh
	// wantedSaving is the share of a hot loop's bytes that its rule is to save.
	wantedSaving = 0.9
	// A field is in a hot loop once it has changed minHotWrites times, at intervals of up to hotInterval. For a slower
	// one maxRefresh cannot reach wantedSaving, and such a field may well be a clock that something acts on.
	minHotWrites = 5
	hotInterval  = maxRefresh / 10
)

// hotLoop is one object's writes that change nothing but noise.
type hotLoop struct{ writesPerSecond, bytesPerSecond float64 }

// offerNoise declares the timestamps, numbers and lists that are all that a hot loop changes. It returns the rule's
// refresh, and the bytes a second that it saves.
func (k *kindAdvice) offerNoise() (refresh time.Duration, saved float64) {
	paths := k.noisePaths()
	var loops []hotLoop
	var loopRate float64
	for _, o := range k.objects {
		// A write is absorbed only if the rule names all that it changes.
		absorbed := o.Patterns[cause.Absorbable]
		for _, p := range o.Paths {
			if paths[p.RulePath()] == 0 {
				absorbed -= p.Absorbable
			}
		}
		share := float64(max(0, absorbed)) / float64(max(1, o.Recent))
		loop := hotLoop{share * writesPerSecond(o.Object), share * o.WrittenRate}
		if loop.writesPerSecond*hotInterval.Seconds() >= 1 {
			loops, loopRate = append(loops, loop), loopRate+loop.bytesPerSecond
		}
	}
	if k.updateRate < cause.HarmlessRate || loopRate < k.updateRate/4 {
		return maxRefresh, 0
	}

	refresh = time.Second
	for refresh < maxRefresh && savedBy(refresh, loops) < wantedSaving*loopRate {
		refresh += time.Second
	}
	saved = savedBy(refresh, loops)
	k.declareNoise(paths, refresh)
	k.Savings = append(k.Savings, fmt.Sprintf("The kind's updates store %s. About %s of that (%.0f%%) changes "+
		"nothing but these fields, and would not be stored.",
		printers.PerMinute(k.updateRate), printers.PerMinute(saved), 100*min(1, saved/k.updateRate)))
	return refresh, saved
}

// savedBy returns the bytes a second that are absorbed. The guard stores the last write before a refresh runs out.
func savedBy(refresh time.Duration, loops []hotLoop) (saved float64) {
	for _, loop := range loops {
		storedOneIn := max(1, refresh.Seconds()*loop.writesPerSecond-1)
		saved += loop.bytesPerSecond * (1 - 1/storedOneIn)
	}
	return saved
}

// noisePaths returns the paths that are in a hot loop in some object, each with the way in which it changes. A path
// that is more than noise in one object, or has two writers there, is left alone in all.
func (k *kindAdvice) noisePaths() map[string]cause.ChangeType {
	paths := map[string]cause.ChangeType{}
	var unsafe []string
	for _, o := range k.objects {
		for _, p := range o.Paths {
			switch {
			case p.IsContested(), p.Absorbable > 0 && !isAbsorbable(p):
				unsafe = append(unsafe, p.RulePath())
			case !isHot(o.Object, p):
			case p.List != "":
				paths[p.List] |= cause.Order
			default:
				paths[p.Path] |= p.Types &^ cause.Order
			}
		}
	}
	for _, path := range unsafe {
		delete(paths, path)
	}
	return paths
}

// isAbsorbable reports whether a field changed only in ways that a noise rule may absorb, and a rule can name it.
func isAbsorbable(p cause.Path) bool {
	isNoise := p.List != "" || p.Types != 0 && p.Types&cause.OtherChange == 0
	return isNoise && config.CheckPath(p.RulePath()) == nil
}

func isHot(o *churn.Object, p cause.Path) bool {
	perSecond := writesPerSecond(o) * float64(p.Absorbable) / float64(max(1, o.Recent))
	return p.Absorbable >= minHotWrites && perSecond*hotInterval.Seconds() >= 1
}

func (k *kindAdvice) declareNoise(paths map[string]cause.ChangeType, refresh time.Duration) {
	var types cause.ChangeType
	for _, path := range slices.Sorted(maps.Keys(paths)) {
		types |= paths[path]
		if paths[path] == cause.Order {
			k.Unordered = append(k.Unordered, path)
		} else {
			k.Noise = append(k.Noise, path)
		}
	}
	k.Refresh = printers.Duration(refresh)
	if types&cause.Timestamp != 0 {
		k.Risks = append(k.Risks, "The stored times may be "+k.Refresh+" behind. "+
			"If something takes one for a heartbeat, its timeout must be well above that.")
	}
	if types&cause.Number != 0 {
		k.Risks = append(k.Risks, "The stored numbers may be "+k.Refresh+" behind, and the last one is not stored if "+
			"the writer then falls silent. Check that nothing acts on them.")
	}
	if types&cause.Order != 0 {
		k.Risks = append(k.Risks, "A new order alone is not stored for up to "+k.Refresh+". "+
			"Check that the order means nothing: it matters in a list where the first match wins.")
	}
}

// absorbs reports whether the rule names the field.
func (r *Rule) absorbs(p cause.Path) bool {
	return slices.Contains(r.Noise, p.RulePath()) || slices.Contains(r.Unordered, p.RulePath())
}
