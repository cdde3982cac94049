// Package cause names the likely reason why an object is rewritten, and says "unknown" rather than guess.
package cause

import (
	"fmt"
	"slices"
	"strings"

	"github.com/bundleguard/bundleguard/internal/fleet"
)

// Unknown is the ID given when no known cause fits.
const Unknown = "unknown"

// SampleLoop is the ID of the one cause that the guard can end by itself.
const SampleLoop = "sample-loop"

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

// History is what is known of an object's writes.
type History struct {
	fleet.Object
	// Writer wrote the most bytes.
	Writer      string
	BurstWrites int64
	// Recent is a number of the latest writes. Paths, the busiest first, and Patterns count within it.
	Recent   int
	Paths    []Path
	Patterns map[Pattern]int
	// Deployments are the busiest of a Bundle's BundleDeployments, and DeploymentWrites sums the bursts of all.
	Deployments      []*History
	DeploymentWrites int64
}

// Path is a field, and how many of the recent writes changed it.
type Path struct {
	Path   string `json:"path"`
	Writes int    `json:"writes"`
}

// SumsUpDeployments reports whether the kind is the one that an object's Bundle link names.
func SumsUpDeployments(kind string) bool { return kind == fleet.Bundle }

// Diagnosis is what an object's history points to.
type Diagnosis struct {
	// MainPath is the field that best explains the writes.
	MainPath string `json:"path,omitempty"`
	Cause    Cause  `json:"cause"`
	// Also lists further causes that fit.
	Also []Cause `json:"otherCauses,omitempty"`
	Echo *Echo   `json:"echoes,omitempty"`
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
func (o *History) Diagnose() Diagnosis {
	d := Diagnosis{Cause: Cause{ID: Unknown, Name: "Unknown"}}
	fits := match(o)
	if source, only := echoed(o, fits); source != nil {
		inherited := match(source)
		d.Echo = &Echo{source.Namespace, source.Name, source.Cluster, source.Writer, mainPath(source, inherited), only}
		// What one BundleDeployment does explains the Bundle better than the counts that it moves there.
		if len(inherited) > 0 && (len(fits) == 0 || fits[0].ID == fanOut) {
			fits = inherited
			for i := range fits {
				fits[i].Evidence = "In that BundleDeployment, " + fits[i].Evidence
			}
		}
	}
	d.MainPath = mainPath(o, fits)
	for i, fit := range fits {
		if i == 0 {
			d.Cause = fit.Cause
		} else {
			d.Also = append(d.Also, fit.Cause)
		}
	}
	return d
}

// match returns the rules that fit, each with its evidence.
func match(o *History) []rule {
	var fits []rule
	for _, r := range known {
		shown := o.Patterns[r.pattern]
		if shown >= r.least && shown*r.oneIn >= o.Recent && 4*o.Patterns[r.unless.pattern] <= shown {
			r.Evidence = fmt.Sprintf("%d of the last %d writes %s.", shown, o.Recent, r.seen)
			fits = append(fits, r)
		}
	}
	return fits
}

// mainPath returns the field that the first cause is about, or else the busiest. One that only follows from others,
// such as a message or a timestamp, has to change twice as often to count as that.
func mainPath(o *History, fits []rule) string {
	main, best := "", 0
	for _, p := range o.Paths {
		if len(fits) > 0 && slices.ContainsFunc(fits[0].fields, func(end string) bool { return strings.HasSuffix(p.Path, end) }) {
			return p.Path
		}
		score := 2*p.Writes + 1
		if slices.ContainsFunc([]string{"Time", ".message", ".display.", ".partitions[]"}, func(part string) bool { return strings.Contains(p.Path, part) }) {
			score = p.Writes
		}
		if score > best {
			main, best = p.Path, score
		}
	}
	return main
}

func samples(fits []rule) bool {
	return slices.ContainsFunc(fits, func(r rule) bool { return r.ID == SampleLoop })
}

// echoed returns the BundleDeployment that drives a Bundle's status writes, if there is one.
func echoed(bundle *History, fits []rule) (source *History, only bool) {
	if len(bundle.Deployments) == 0 || 2*bundle.Patterns[statusWrite] <= bundle.Recent {
		return nil, false
	}
	busiest := bundle.Deployments
	source = busiest[0]

	// A Bundle's samples can only be copies, so there the source is known and need not be told by its share. A loop that
	// the guard ended may have lasted too few turns to show in the Bundle itself.
	if samples(fits) && source.Patterns[OtherSample] > 0 || len(fits) == 0 && samples(match(source)) {
		return source, len(busiest) == 1 || busiest[1].Patterns[OtherSample] == 0
	}
	// Otherwise it must make four in five of all their writes, more than a healthy deployment takes, and enough to
	// account for the Bundle's.
	const healthyWrites = 6
	writes := source.BurstWrites
	if writes > healthyWrites && 5*writes >= 4*bundle.DeploymentWrites && 2*writes >= bundle.BurstWrites {
		return source, true
	}
	return nil, false
}
