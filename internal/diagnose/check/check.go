// Package check gives the guard's verdict on a Bundle before it is pushed, and on a config before it is installed.
package check

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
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
	// TooLarge is refused by the guard in enforce mode, or by etcd.
	TooLarge Verdict = "too-large"
	// Exempt passes at any size that etcd takes.
	Exempt Verdict = "exempt"
)

// listed is how many charts, folders and files an object lists.
const listed = 5

var wellFormedType = regexp.MustCompile(`^([a-z0-9.-]*[a-z0-9]/)?[a-z0-9-]+ [A-Za-z][A-Za-z0-9]*$`)

// Options say what to check against.
type Options struct {
	Config *config.Config
	// Namespace, if set, is where the objects would be created, whichever they name. Writer is who would create them.
	Namespace, Writer string
	// GitRepo, if set, names and labels the Bundles of a directory.
	GitRepo string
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
	Size  int64 `json:"size"`
	Warn  int64 `json:"warn"`
	Limit int64 `json:"limit"`
	// EtcdLimit holds for the object with its status, whatever Limit is.
	EtcdLimit int64       `json:"etcdLimit"`
	Mode      config.Mode `json:"mode"`
	// Stored means that the object came from a cluster, where the guard only warns of one that is over the limit already.
	Stored bool `json:"stored"`
	// StatusBytes are not part of Size. Base64Bytes and ValuesBytes are.
	StatusBytes int64 `json:"statusBytes,omitempty"`
	Base64Bytes int64 `json:"base64Bytes,omitempty"`
	ValuesBytes int64 `json:"valuesBytes,omitempty"`
	// Reasons explain any verdict but ok, a sentence or two each.
	Reasons        []string       `json:"reasons,omitempty"`
	Charts         []fleet.Folder `json:"charts,omitempty"`
	LargestFolders []fleet.Folder `json:"largestFolders,omitempty"`
	LargestFiles   []fleet.File   `json:"largestFiles,omitempty"`
	WaysOut        []string       `json:"waysOut,omitempty"`
	Rollout        *Rollout       `json:"rollout,omitempty"`
}

// add judges one object, if it is of a guarded kind.
func (r *Result) add(source string, manifest *unstructured.Unstructured, options Options) error {
	kind := options.Config.Kinds.Get(manifest.GroupVersionKind().Group, manifest.GetKind())
	if !kind.SizeLimited() {
		// A Bundle with a slip in its type must not pass for something else.
		meant, found := options.Config.Kinds.Find(kind.Name)
		slip := found && meant.SizeLimited() && meant.Group == kind.Group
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
	// `fleet apply` writes fleet-local into every Bundle unless it is told otherwise. A stored object stays where it is.
	if manifest.GetNamespace() == "" || options.Namespace != "" && !stored {
		manifest.SetNamespace(cmp.Or(options.Namespace, "fleet-local"))
	}
	var status []byte
	if stored && manifest.Object["status"] != nil {
		status, _ = json.Marshal(manifest.Object["status"]) // It was decoded from JSON.
	}
	doc, err := asCreated(manifest)
	if err != nil {
		return fmt.Errorf("%s: %s %s: %w", source, kind.Name, manifest.GetName(), err)
	}
	engine := policy.Engine{Config: func() *config.Config { return options.Config }, Ledger: budget.NewLedger(1), Now: time.Now}
	d := engine.Admit(&review.Request{Group: kind.Group, Kind: kind.Name, Operation: admissionv1.Create, User: options.Writer, Incoming: doc})

	settings, contents := options.Config.For(d.Object), fleet.ContentsOf(doc)
	object := Object{
		Source: source, Kind: kind.Name, Namespace: d.Object.Namespace, Name: d.Object.Name,
		Size: d.Size, Warn: settings.SizeWarn, Limit: d.SizeLimit, EtcdLimit: settings.EtcdLimit, Mode: d.Mode, Stored: stored,
		StatusBytes: int64(len(status)), Base64Bytes: contents.Encoded, ValuesBytes: contents.Values,
		Charts: first(contents.Charts), LargestFolders: first(contents.Folders), LargestFiles: first(contents.Files),
	}
	object.judge(d, &contents, settings)
	if options.Clusters > 0 && kind.Deferred() {
		object.Rollout = estimateRollout(d, options.Clusters, settings)
	}
	r.Objects = append(r.Objects, object)
	return nil
}

func first[T any](items []T) []T { return slices.Clone(items[:min(len(items), listed)]) }

// asCreated encodes an object as the API server hands it to a validating hook: compact, with <, > and & escaped to six
// bytes each, and with the metadata that the server fills in.
func asCreated(manifest *unstructured.Unstructured) (*dedupe.Document, error) {
	delete(manifest.Object, "status")
	dropNulls(manifest.Object)
	manifest.SetManagedFields(nil)
	manifest.SetResourceVersion("")
	manifest.SetUID("00000000-0000-0000-0000-000000000000")
	manifest.SetCreationTimestamp(metav1.Now())
	manifest.SetGeneration(1)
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
