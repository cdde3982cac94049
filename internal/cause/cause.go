// Package cause names the likely reason why an object is rewritten, and says "unknown" rather than guess.
package cause

import (
	"slices"

	"github.com/bundleguard/bundleguard/internal/fleet"
)

// Unknown is the ID given when no known cause fits.
const Unknown = "unknown"

// None is the cause with that ID.
var None = Cause{ID: Unknown, Name: "Unknown"}

// SampleLoop is the ID of the one cause that the guard can end by itself.
const SampleLoop = "sample-loop"

var (
	// Loops are the IDs of the causes in which one object gets real changes over and over. `top -o rules` prints an
	// updates rule only for these.
	Loops = []string{
		twoWriters.ID, setAndRemoved, backAndForth.ID, stateFlaps.ID,
		growingObject.ID, growingMessage.ID, rotatingMessage.ID,
	}
	// Floods are the IDs of the causes in which a writer keeps making new objects.
	Floods = []string{PileUp, comeAndGo.ID}
)

// BusyRepo is the cause that is a GitRepo's, though it shows in its Bundles.
var BusyRepo = busyRepo.Cause

// Cause is one reason for churn.
type Cause struct {
	ID       string `json:"id"`
	Name     string `json:"name"`
	Why      string `json:"why,omitempty"`
	Remedy   string `json:"remedy,omitempty"`
	Upstream string `json:"upstream,omitempty"`
	// Evidence is what was seen of this object.
	Evidence string `json:"evidence,omitempty"`
}

// Known reports whether it is any cause but None.
func (c Cause) Known() bool { return c.ID != Unknown }

// History is what is known of an object's writes.
type History struct {
	fleet.Object
	// Writer wrote the most bytes, and Creator made the most creates, if any was seen.
	Writer, Creator   string
	Size, BurstWrites int64
	// EtcdLimit is the largest request that etcd takes, or zero for etcd's default.
	EtcdLimit int64
	// Recent is a number of the latest writes. Paths, the busiest first, and Patterns count within it.
	Recent   int
	Paths    []Path
	Patterns map[Pattern]int
	// Files are those of a Bundle that each of its latest commits has changed.
	Files []string
	// Deployments are the busiest of a Bundle's BundleDeployments, and DeploymentWrites sums the bursts of all.
	Deployments      []*History
	DeploymentWrites int64
}

// SumsUpDeployments reports whether the kind's status is worked out from BundleDeployments that link to it.
func SumsUpDeployments(kind string) bool { return kind == fleet.Bundle }

// Diagnosis is what an object's history points to.
type Diagnosis struct {
	// MainPath is the field that best explains the writes, and Writer who changed it most often. With no such field,
	// that is who wrote the most bytes.
	MainPath string `json:"path,omitempty"`
	Writer   string `json:"writer"`
	Cause    Cause  `json:"cause"`
	// Also lists further causes that fit.
	Also []Cause `json:"otherCauses,omitempty"`
	Echo *Echo   `json:"echoes,omitempty"`
}

// Has reports whether one of the causes that fit has one of the IDs.
func (d Diagnosis) Has(ids ...string) bool {
	hasID := func(c Cause) bool { return slices.Contains(ids, c.ID) }
	return hasID(d.Cause) || slices.ContainsFunc(d.Also, hasID)
}

// Echo is the BundleDeployment whose writes a Bundle's status repeats.
type Echo struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Cluster   string `json:"cluster,omitempty"`
	Writer    string `json:"writer"`
	Path      string `json:"path"`
	// Only is false if other BundleDeployments do the same, and this is the busiest of them.
	Only bool `json:"only"`
}

// Diagnose looks at an object's recent writes, and for a Bundle at those of its BundleDeployments.
func (h *History) Diagnose() Diagnosis {
	fits := h.match()
	d := h.explain(fits)
	source, only := h.echoed(fits, d.MainPath)
	if source == nil {
		return d
	}

	inherited := source.match()
	origin := source.explain(inherited)
	// What one BundleDeployment does explains the Bundle better than the counts and states that it moves there.
	if len(inherited) > 0 && (len(fits) == 0 || fits[0].symptom || fits[0].pattern == backAndForth.pattern) {
		for i := range inherited {
			inherited[i].Evidence = "In that BundleDeployment, " + inherited[i].Evidence
		}
		d = h.explain(inherited)
	}
	d.Echo = &Echo{source.Namespace, source.Name, source.Cluster, origin.Writer, origin.MainPath, only}
	return d
}

func (h *History) explain(fits []knownCause) Diagnosis {
	d := Diagnosis{Cause: None, Writer: h.Writer}
	var about func(Path) bool
	for i, fit := range fits {
		if i == 0 {
			d.Cause, about = fit.Cause, fit.about
		} else {
			d.Also = append(d.Also, fit.Cause)
		}
	}
	// In a create and delete loop, the writer to blame is the one that creates the object.
	if len(fits) > 0 && fits[0].pattern == recreated && h.Creator != "" {
		d.Writer = h.Creator
		return d
	}
	path := h.mainPath(about)
	d.MainPath = path.Path
	if len(path.Writers) > 0 {
		d.Writer = path.ByWrites()[0]
	}
	return d
}

// mainPath returns the field of most weight among those that about selects, or if there is none, among all.
func (h *History) mainPath(about func(Path) bool) (main Path) {
	selected := about != nil && slices.ContainsFunc(h.Paths, about)
	for _, p := range h.Paths {
		if (!selected || about(p)) && (main.Path == "" || p.weight() > main.weight()) {
			main = p
		}
	}
	return main
}

// echoed returns the BundleDeployment that drives a Bundle's status writes, if there is one.
func (h *History) echoed(fits []knownCause, mainPath string) (source *History, only bool) {
	if len(h.Deployments) == 0 || 2*h.Patterns[statusWrite] <= h.Recent || !inStatus(mainPath) {
		return nil, false
	}
	source = h.Deployments[0]

	// A Bundle's samples can only be copies, so there the source is known and need not be told by its share. A loop
	// that the guard ended may have lasted too few turns to show in the Bundle itself.
	if causeOf(fits) == SampleLoop || causeOf(source.match()) == SampleLoop && (len(fits) == 0 || fits[0].symptom) {
		return source, len(h.Deployments) == 1 || h.Deployments[1].Patterns[OtherSample] == 0
	}
	// Otherwise it must make four in five of all their writes, more than a healthy deployment takes, and enough to
	// account for the Bundle's.
	const healthyWrites = 6
	writes := source.BurstWrites
	if writes > healthyWrites && 5*writes >= 4*h.DeploymentWrites && 2*writes >= h.BurstWrites {
		return source, true
	}
	// Or the busiest few all have the same fault, as when every cluster fights the same controller.
	shared := causeOf(source.match())
	differs := func(d *History) bool { return causeOf(d.match()) != shared }
	if shared != Unknown && shared != busyRepo.ID && len(h.Deployments) > 1 &&
		!slices.ContainsFunc(h.Deployments, differs) {
		return source, false
	}
	return nil, false
}

func causeOf(fits []knownCause) string {
	if len(fits) == 0 {
		return Unknown
	}
	return fits[0].ID
}
