package cause

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/printers"
)

// rule is a cause and what it takes to name it.
type rule struct {
	Cause
	detector
	// unless speaks against the cause, if it shows more than a quarter as often.
	unless detector
	// least is how many writes must show the pattern, so that a one-off is not blamed. They must also be one in oneIn
	// of the recent writes, so that an old or minor pattern is not.
	least, oneIn int
	// holds is a further condition, if there is one. It is given the number of writes that show the pattern.
	holds func(h *History, shown int) bool
	// seen completes "N of the last M writes ...".
	seen string
	// more, if set, adds to that sentence.
	more func(*History) string
	// about selects the fields that the cause is about, if it is about any.
	about func(Path) bool
	// general keeps the cause from being named beside one that stands before it, which says the same better.
	general bool
	// follows marks what a BundleDeployment's loop looks like in its Bundle.
	follows  bool
	variants []variant
}

// variant words a cause for some objects. The first that applies counts, and its empty fields are the cause's own.
type variant struct {
	applies func(*History) bool
	Cause
}

// known lists the causes, the more specific first. docs/causes.md has a copy, which a test keeps in step.
var known = []rule{
	tooLarge, recreateLoop, sampleLoop, reinstallLoop, driftFight, unstableValues, wakeUps, targetingError,
	resourceList,
	growingMessage, twoWriters, backAndForth, busyRepo, everyCommit, stateFlaps, fanOut,
	listOrder, timestampOnly, risingNumber, growingObject, rotatingMessage, largeDeployment, largeStatus,
}

// match returns the rules that fit, each worded for the object and with its evidence.
func (h *History) match() (fits []rule) {
	for _, r := range known {
		shown := h.Patterns[r.pattern]
		switch {
		case shown < r.least, shown*r.oneIn < h.Recent, 4*h.Patterns[r.unless.pattern] > shown:
		case r.general && len(fits) > 0, r.holds != nil && !r.holds(h, shown):
		default:
			r.Cause = r.worded(h)
			path := h.mainPath(r.about)
			seen := strings.NewReplacer("PATH", path.Path, "WRITERS", printers.List(path.ByWrites()), "FILES",
				printers.Some(h.Files)).Replace(r.seen)
			r.Evidence = fmt.Sprintf("%d of the last %d writes %s.", shown, h.Recent, seen)
			if r.more != nil {
				r.Evidence += r.more(h)
			}
			fits = append(fits, r)
		}
	}
	return fits
}

func (r *rule) worded(h *History) Cause {
	c := r.Cause
	if i := slices.IndexFunc(r.variants, func(v variant) bool { return v.applies(h) }); i >= 0 {
		v := r.variants[i]
		c = Cause{
			ID:       cmp.Or(v.ID, c.ID),
			Name:     cmp.Or(v.Name, c.Name),
			Why:      cmp.Or(v.Why, c.Why),
			Remedy:   v.Remedy,
			Upstream: cmp.Or(v.Upstream, c.Upstream),
		}
	}
	c.Remedy = strings.ReplaceAll(c.Remedy, fleetYAML, h.configuredIn())
	return c
}

const fleetYAML = "fleet.yaml"

// configuredIn says where the options of a Bundle, or of a BundleDeployment's, are set.
func (h *History) configuredIn() string {
	switch {
	case h.HelmOp != "":
		return "the HelmOp's spec"
	case isAgents(h):
		return "the Bundle's spec"
	case h.GitRepo == "" && strings.HasPrefix(h.Name, "mcc-"):
		return "the ManagedChart's spec"
	default:
		return fleetYAML
	}
}

// isAgents reports the Bundle by which Fleet deploys an agent, or its BundleDeployment.
func isAgents(h *History) bool {
	return isKind(fleet.Bundle, fleet.BundleDeployment)(h) && h.GitRepo+h.HelmOp == "" && strings.HasPrefix(h.Name,
		"fleet-agent-")
}

// isHelmRelease reports the object in which Helm keeps one revision of a release.
func isHelmRelease(h *History) bool { return strings.HasPrefix(h.Name, "sh.helm.release.v1.") }

func isKind(kinds ...string) func(*History) bool {
	return func(h *History) bool { return slices.Contains(kinds, h.Kind) }
}

func ending(suffixes ...string) func(Path) bool {
	return func(p Path) bool { return hasSuffix(p.Path, suffixes...) }
}
