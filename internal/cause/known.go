package cause

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/printers"
)

// knownCause is a cause, and what an object's writes must show for it to be named.
type knownCause struct {
	Cause
	detector
	// unless rules the cause out, if its pattern shows more than a quarter as often as the detector's.
	unless detector
	// minWrites is how many writes must show the pattern, so that a one-off is not blamed. They must also be one in
	// oneIn of the recent writes, so that an old or minor pattern is not.
	minWrites, oneIn int
	// requires is a further condition, if there is one. It is given the number of writes that show the pattern.
	requires func(h *History, shown int) bool
	// evidence completes "N of the last M writes ...". In it, PATH stands for the main field, WRITERS for who changed
	// that, and FILES for a Bundle's changed files.
	evidence string
	// moreEvidence, if set, returns a further sentence.
	moreEvidence func(*History) string
	// about selects the fields that the cause is about, if it is about any.
	about func(Path) bool
	// fallback means that the cause is named only if none before it in knownCauses fits.
	fallback bool
	// symptom means that a Bundle also shows this pattern when it only echoes a loop in one of its BundleDeployments.
	// The cause of that loop is then named in its place.
	symptom  bool
	variants []variant
}

// variant words a cause for some objects. The first that applies counts, and its empty fields are the cause's own.
type variant struct {
	applies func(*History) bool
	Cause
}

// knownCauses lists the causes, the more specific first. docs/architecture.md has the steps for adding one.
var knownCauses = [...]knownCause{
	tooLarge, recreateLoop,
	sampleLoop, reinstallLoop, driftFight, unstableValues, wakeUps, targetingError, resourceList,
	repeatedEvent, growingMessage, twoWriters, backAndForth, busyRepo, everyCommit, stateFlaps, fanOut,
	listOrder, timestampOnly, risingNumber, growingObject, rotatingMessage, largeDeployment, largeStatus,
}

// match returns the causes that fit, each worded for the object and with its evidence.
func (h *History) match() (fits []knownCause) {
	for _, known := range knownCauses {
		if known.fallback && len(fits) > 0 || !known.fits(h) {
			continue
		}
		known.Cause = known.wordedFor(h)
		known.Evidence = known.evidenceIn(h)
		fits = append(fits, known)
	}
	return fits
}

func (k *knownCause) fits(h *History) bool {
	shown := h.Patterns[k.pattern]
	isFrequent := shown >= k.minWrites && shown*k.oneIn >= h.Recent
	isRuledOut := 4*h.Patterns[k.unless.pattern] > shown
	return isFrequent && !isRuledOut && (k.requires == nil || k.requires(h, shown))
}

func (k *knownCause) evidenceIn(h *History) string {
	path := h.mainPath(k.about)
	names := strings.NewReplacer("PATH", path.Path, "WRITERS", printers.List(path.ByWrites()),
		"FILES", printers.Some(h.Files))
	evidence := fmt.Sprintf("%d of the last %d writes %s.", h.Patterns[k.pattern], h.Recent, names.Replace(k.evidence))
	if k.moreEvidence != nil {
		evidence += k.moreEvidence(h)
	}
	return evidence
}

// wordedFor returns the cause as the first variant that applies to the object words it.
func (k *knownCause) wordedFor(h *History) Cause {
	c := k.Cause
	if i := slices.IndexFunc(k.variants, func(v variant) bool { return v.applies(h) }); i >= 0 {
		v := k.variants[i]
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
	case isAgentBundle(h):
		return "the Bundle's spec"
	case h.GitRepo == "" && strings.HasPrefix(h.Name, "mcc-"):
		return "the ManagedChart's spec"
	default:
		return fleetYAML
	}
}

// isAgentBundle reports the Bundle by which Fleet deploys an agent, or its BundleDeployment.
func isAgentBundle(h *History) bool {
	hasNoOwner := h.GitRepo == "" && h.HelmOp == ""
	return isKind(fleet.Bundle, fleet.BundleDeployment)(h) && hasNoOwner && strings.HasPrefix(h.Name, "fleet-agent-")
}

// isHelmRelease reports the object in which Helm keeps one revision of a release.
func isHelmRelease(h *History) bool { return strings.HasPrefix(h.Name, "sh.helm.release.v1.") }

func isKind(kinds ...string) func(*History) bool {
	return func(h *History) bool { return slices.Contains(kinds, h.Kind) }
}

func ending(suffixes ...string) func(Path) bool {
	return func(p Path) bool { return hasSuffix(p.Path, suffixes...) }
}
