// Package cause names the likely reason why an object is rewritten, and says "unknown" rather than guess.
package cause

import (
	"fmt"

	"github.com/bundleguard/bundleguard/internal/churn"
)

// Unknown is the ID given when no known cause fits.
const Unknown = "unknown"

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

// Diagnosis is what an object's history points to.
type Diagnosis struct {
	Cause Cause `json:"cause"`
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
func Diagnose(o *churn.Object) Diagnosis {
	causes := match(o)
	source, only := echoed(o, causes)
	var d Diagnosis
	if source != nil {
		d.Echo = &Echo{source.Namespace, source.Name, source.Cluster, source.Writer(), source.MainPath(), only}
		// What one BundleDeployment does explains the Bundle better than the counts that it moves there.
		if inherited := match(source); len(inherited) > 0 && (len(causes) == 0 || causes[0].ID == fanOut) {
			causes = inherited
			for i := range causes {
				causes[i].Evidence = "In that BundleDeployment, " + causes[i].Evidence
			}
		}
	}
	if len(causes) == 0 {
		d.Cause = Cause{ID: Unknown, Name: "Unknown"}
	} else {
		d.Cause, d.Also = causes[0], causes[1:]
	}
	return d
}

func match(o *churn.Object) []Cause {
	var causes []Cause
	for _, r := range known {
		shown := o.Signs[r.sign]
		wavers := r.sign == churn.MessageGrew && 4*o.Signs[churn.MessageShrank] > shown
		if shown >= r.least && shown*r.oneIn >= o.Recent && !wavers {
			r.Evidence = fmt.Sprintf("%d of the last %d writes %s.", shown, o.Recent, r.seen)
			causes = append(causes, r.Cause)
		}
	}
	return causes
}

// echoed returns the BundleDeployment that drives a Bundle's status writes, if there is one.
func echoed(bundle *churn.Object, causes []Cause) (source *churn.Object, only bool) {
	if bundle.Deployments == nil || len(bundle.Deployments.Busiest) == 0 || 2*bundle.Signs[churn.StatusWrite] <= bundle.Recent {
		return nil, false
	}
	busiest := bundle.Deployments.Busiest
	source = &busiest[0]

	// A Bundle's samples can only be copies, so there the source is known and need not be told by its share.
	for _, c := range causes {
		if c.ID == sampleLoop && source.Signs[churn.OtherSample] > 0 {
			return source, len(busiest) == 1 || busiest[1].Signs[churn.OtherSample] == 0
		}
	}
	// Otherwise it must make four in five of all their writes, more than a healthy deployment takes, and enough to
	// account for the Bundle's.
	const healthyWrites = 6
	writes := source.Burst.Writes
	if writes > healthyWrites && 5*writes >= 4*bundle.Deployments.Writes && 2*writes >= bundle.Burst.Writes {
		return source, true
	}
	return nil, false
}
