// Package check gives the guard's verdict on a Bundle before it is pushed.
package check

import (
	"encoding/json"
	"fmt"
	"regexp"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/admission/budget"
	"github.com/bundleguard/bundleguard/internal/admission/config"
	"github.com/bundleguard/bundleguard/internal/admission/policy"
	"github.com/bundleguard/bundleguard/internal/admission/review"
	"github.com/bundleguard/bundleguard/internal/fleet"
)

// Verdict is what the guard would say to the object's creation.
type Verdict string

// The verdicts.
const (
	OK Verdict = "ok"
	// Large passes with a warning.
	Large Verdict = "large"
	// TooLarge is refused in enforce mode.
	TooLarge Verdict = "too-large"
	// Exempt passes whatever its size.
	Exempt Verdict = "exempt"
)

const largestFiles = 5

var wellFormedType = regexp.MustCompile(`^([a-z0-9.-]*[a-z0-9]/)?[a-z0-9-]+ [A-Za-z][A-Za-z0-9]*$`)

// Options say what to check against.
type Options struct {
	Config *config.Config
	// Namespace is for objects that name none, and Writer is who would create them.
	Namespace, Writer string
	// Clusters, if above zero, asks for a rollout's estimate.
	Clusters int
}

// Result is the verdicts on all objects.
type Result struct {
	Objects []Object `json:"objects"`
	// Skipped counts the objects of other kinds.
	Skipped int `json:"skipped"`
}

// Object is the verdict on one object.
type Object struct {
	Source    string  `json:"source"`
	Kind      string  `json:"kind"`
	Namespace string  `json:"namespace"`
	Name      string  `json:"name"`
	Verdict   Verdict `json:"verdict"`
	// Size leaves out status and managedFields, as the limit does.
	Size  int64       `json:"size"`
	Warn  int64       `json:"warn"`
	Limit int64       `json:"limit"`
	Mode  config.Mode `json:"mode"`
	// Stored means that the object came from a cluster, where the guard only warns of one that is over the limit already.
	Stored       bool         `json:"stored"`
	LargestFiles []fleet.File `json:"largestFiles,omitempty"`
	WaysOut      []string     `json:"waysOut,omitempty"`
	Rollout      *Rollout     `json:"rollout,omitempty"`
}

// Add judges one object, if it is of a guarded kind.
func (r *Result) Add(source string, manifest *unstructured.Unstructured, options Options) error {
	kind := fleet.Known.Get(manifest.GroupVersionKind().Group, manifest.GetKind())
	if !kind.SizeLimit {
		// A Bundle with a slip in its type must not pass for something else.
		meant, found := fleet.Known.Find(kind.Name)
		slip := found && meant.SizeLimit && meant.Group == kind.Group
		if slip || !wellFormedType.MatchString(manifest.GetAPIVersion()+" "+kind.Name) {
			return fmt.Errorf("%s: the object %.80q has a misspelled apiVersion or kind: a Bundle's are %s/v1alpha1 and Bundle", source, manifest.GetName(), fleet.Group)
		}
		r.Skipped++
		return nil
	}
	if manifest.GetName() == "" && manifest.GetGenerateName() == "" {
		return fmt.Errorf("%s: a %s has no metadata.name that is text: give it one", source, kind.Name)
	}
	stored := manifest.GetUID() != ""
	doc, err := asCreated(manifest, options.Namespace)
	if err != nil {
		return fmt.Errorf("%s: %s %s: %w", source, kind.Name, manifest.GetName(), err)
	}
	engine := policy.Engine{Config: func() *config.Config { return options.Config }, Ledger: budget.NewLedger(1), Now: time.Now}
	d := engine.Admit(&review.Request{Group: kind.Group, Kind: kind.Name, Operation: admissionv1.Create, User: options.Writer, Incoming: doc})

	settings := options.Config.For(d.Object)
	object := Object{
		Source: source, Kind: kind.Name, Namespace: d.Object.Namespace, Name: d.Object.Name, Verdict: verdictOf(d),
		Size: d.Size, Warn: settings.SizeWarn, Limit: d.SizeLimit, Mode: d.Mode, Stored: stored,
		LargestFiles: fleet.LargestFiles(doc, largestFiles),
	}
	if object.Verdict == Large || object.Verdict == TooLarge {
		object.WaysOut = policy.WaysOut(kind)
	}
	if options.Clusters > 0 && kind.Budget {
		object.Rollout = estimateRollout(d, options.Clusters, settings.Budget)
	}
	r.Objects = append(r.Objects, object)
	return nil
}

func verdictOf(d *policy.Decision) Verdict {
	switch d.Rule {
	case policy.RuleSizeLimit:
		return TooLarge
	case policy.RuleExempt:
		return Exempt
	case policy.RuleSizeWarning, policy.RuleEtcdLimit:
		return Large
	default:
		return OK
	}
}

// asCreated encodes an object as the API server hands it to a validating hook: compact, with <, > and & escaped to six
// bytes each, and with the metadata that the server fills in.
func asCreated(manifest *unstructured.Unstructured, namespace string) (*dedupe.Document, error) {
	delete(manifest.Object, "status")
	dropNulls(manifest.Object)
	manifest.SetManagedFields(nil)
	manifest.SetResourceVersion("")
	manifest.SetUID("00000000-0000-0000-0000-000000000000")
	manifest.SetCreationTimestamp(metav1.Now())
	manifest.SetGeneration(1)
	if manifest.GetNamespace() == "" {
		manifest.SetNamespace(namespace)
	}
	text, err := json.Marshal(manifest.Object)
	if err != nil {
		return nil, err
	}
	return dedupe.Read(text, nil)
}

// dropNulls does as the API server does for the fields that a CRD describes. Helm values are not among them.
func dropNulls(value any) {
	switch value := value.(type) {
	case map[string]any:
		for key, field := range value {
			if field == nil {
				delete(value, key)
			} else if key != "values" {
				dropNulls(field)
			}
		}
	case []any:
		for _, item := range value {
			dropNulls(item)
		}
	}
}

// Count returns how many objects have the verdict.
func (r *Result) Count(verdict Verdict) (n int) {
	for _, object := range r.Objects {
		if object.Verdict == verdict {
			n++
		}
	}
	return n
}
