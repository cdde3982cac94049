// Package check is `bundleguard check`, which gives the guard's verdict on a Bundle before it is pushed.
package check

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/admission"
	"github.com/bundleguard/bundleguard/internal/budget"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/review"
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
	// Unstable differs between two builds of the same files, so every commit redeploys it.
	Unstable Verdict = "unstable"
	// NoBundle is a path that Fleet passes over, and Broken one that cannot be read or built.
	NoBundle Verdict = "no-bundle"
	Broken   Verdict = "broken"
)

// verdicts are in the order in which one outweighs another.
var verdicts = []Verdict{OK, Exempt, NoBundle, Unstable, Large, TooLarge, Broken}

// defaultNamespace is where `fleet apply` puts a Bundle unless it is told otherwise.
const defaultNamespace = "fleet-local"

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
	// GitRepoFile, if set, holds the GitRepos whose Bundles to build.
	GitRepoFile string
	// Base, if set, is the Git revision to compare with.
	Base string
	// Clusters, if above zero, asks for an estimate: of each Bundle's rollout, or with Base of the whole commit.
	Clusters int
	// MaxStored, if set, is the most that the commit may store.
	MaxStored *int64
}

// Result is the verdicts on all objects.
type Result struct {
	Objects []Object `json:"objects"`
	// Skipped counts the objects of other kinds.
	Skipped int      `json:"skipped"`
	Paths   []Path   `json:"paths,omitempty"`
	Merge   *Merge   `json:"merge,omitempty"`
	Notes   []string `json:"notes,omitempty"`

	// read names the files and directories.
	read []string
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
	// Stored means that the object came from a cluster, where the guard only warns of one that is over the limit
	// already.
	Stored bool `json:"stored"`
	// StatusBytes are not part of Size. Base64Bytes and ValuesBytes are.
	StatusBytes int64 `json:"statusBytes,omitempty"`
	Base64Bytes int64 `json:"base64Bytes,omitempty"`
	ValuesBytes int64 `json:"valuesBytes,omitempty"`
	// ReleaseBytes estimates the Secret in which Helm keeps the release on each cluster.
	ReleaseBytes int64 `json:"releaseBytes,omitempty"`
	// CompressedSize or UncompressedSize is what Size would be on the other side of Fleet's threshold, where that
	// matters.
	CompressedSize   int64 `json:"compressedSize,omitempty"`
	UncompressedSize int64 `json:"uncompressedSize,omitempty"`
	// Unstable names the files that differ between two builds.
	Unstable []string `json:"unstable,omitempty"`
	// Reasons explain any verdict but ok, a sentence or two each. Notes explain a size.
	Notes          []string       `json:"notes,omitempty"`
	Reasons        []string       `json:"reasons,omitempty"`
	Charts         []fleet.Folder `json:"charts,omitempty"`
	LargestFolders []fleet.Folder `json:"largestFolders,omitempty"`
	LargestFiles   []fleet.File   `json:"largestFiles,omitempty"`
	WaysOut        []string       `json:"waysOut,omitempty"`
	Rollout        *Rollout       `json:"rollout,omitempty"`
}

// Path is an input that gave nothing to judge.
type Path struct {
	Path    string  `json:"path"`
	Verdict Verdict `json:"verdict"`
	Reason  string  `json:"reason"`
}

// bundle is a verdict, with what it takes to compare the object with another build of it and to price it.
type bundle struct {
	Object
	files     files
	digest    [sha256.Size]byte
	footprint footprint
	settings  config.Settings
	exempt    bool
}

func (b *bundle) key() string { return b.Kind + "/" + b.Namespace + "/" + b.Name }

// digestOf hashes all that `fleet apply` writes of an object.
func digestOf(object *unstructured.Unstructured) [sha256.Size]byte {
	// What was decoded from JSON always encodes.
	text, _ := json.Marshal([]any{object.Object["spec"], object.GetLabels(), object.GetAnnotations()})
	return sha256.Sum256(text)
}

// add takes the verdicts. Of all the objects that were read, those with no verdict count as skipped.
func (r *Result) add(bundles []*bundle, objects int) {
	for _, b := range bundles {
		r.Objects = append(r.Objects, b.Object)
	}
	r.Skipped += objects - len(bundles)
}

// judgeAll judges the objects whose kind has a size limit, as if the cluster held those of before. It goes on after one
// that is malformed.
func judgeAll(objects []built, before []*bundle, options Options) (bundles []*bundle, malformed error) {
	for _, object := range objects {
		kind := options.Config.Kinds.Get(object.GroupVersionKind().Group, object.GetKind())
		if !isJudged(kind) {
			// A Bundle whose kind or apiVersion is misspelled must not be skipped as another kind.
			meant, found := options.Config.Kinds.Find(kind.Name)
			slip := found && isJudged(meant) && meant.Group == kind.Group
			if slip || !wellFormedType.MatchString(object.GetAPIVersion()+" "+kind.Name) {
				malformed = fmt.Errorf("%s: the object %.80q has a misspelled apiVersion or kind: "+
					"a Bundle's are %s/v1alpha1 and Bundle", object.source, object.GetName(), fleet.Group)
			}
		} else if b, err := judge(object, kind, before, options); err != nil {
			malformed = err
		} else {
			bundles = append(bundles, b)
		}
	}
	return bundles, malformed
}

// isJudged leaves out the kinds that the config declares: a chart's ConfigMap is not stored on the management cluster.
func isJudged(kind *fleet.Kind) bool { return kind.SizeLimited() && !kind.Declared }

func judge(object built, kind *fleet.Kind, before []*bundle, options Options) (*bundle, error) {
	if object.GetName() == "" && object.GetGenerateName() == "" {
		return nil, fmt.Errorf("%s: a %s has no metadata.name that is text: give it one", object.source, kind.Name)
	}
	stored, digest := object.GetUID() != "", digestOf(object.Unstructured)
	// `fleet apply` writes fleet-local into every Bundle unless it is told otherwise. A stored object stays where it
	// is.
	if object.GetNamespace() == "" || options.Namespace != "" && !stored {
		object.SetNamespace(cmp.Or(options.Namespace, defaultNamespace))
	}
	var status []byte
	if stored && object.Object["status"] != nil {
		status, _ = json.Marshal(object.Object["status"]) // What was decoded from JSON always encodes.
	}
	doc, err := asCreated(object.Unstructured)
	if err != nil {
		return nil, fmt.Errorf("%s: %s %s: %w", object.source, kind.Name, object.GetName(), err)
	}
	engine := admission.Engine{
		Config: func() *config.Config { return options.Config },
		Ledger: budget.NewLedger(1),
		Now:    time.Now,
	}
	d := engine.Admit(&review.Request{
		Group: kind.Group, Kind: kind.Name, Operation: admissionv1.Create, User: options.Writer, Incoming: doc,
	})

	settings := options.Config.For(d.Object)
	contents, resources := fleet.ContentsOf(doc), resourcesOf(object.Unstructured)
	b := &bundle{
		files:    unpack(resources),
		digest:   digest,
		settings: settings,
		exempt:   d.Rule == admission.RuleExempt,
		Object: Object{
			Source:         object.source,
			Kind:           kind.Name,
			Namespace:      d.Object.Namespace,
			Name:           d.Object.Name,
			Size:           d.Size,
			Warn:           settings.SizeWarn,
			Limit:          d.SizeLimit,
			EtcdLimit:      settings.EtcdLimit,
			Mode:           d.Mode,
			Stored:         stored,
			StatusBytes:    int64(len(status)),
			Base64Bytes:    contents.Encoded,
			ValuesBytes:    contents.Values,
			Charts:         first(contents.Charts),
			LargestFolders: first(contents.Folders),
			LargestFiles:   first(contents.Files),
		},
	}
	wasOver := slices.ContainsFunc(before,
		func(old *bundle) bool { return old.key() == b.key() && old.Size > settings.SizeLimit })
	b.judge(d, &contents, settings, wasOver)
	b.judgeRelease(b.files)
	b.explainCompression(resources, b.files)
	if options.Clusters > 0 && kind.Deferred() {
		b.footprint = footprintOf(d, b.files)
		if options.Base == "" {
			b.Rollout = rollout{
				clusters: options.Clusters,
				guarded:  true,
				exempt:   b.exempt,
				settings: settings,
			}.of(b.footprint, b.footprint.content, b.footprint.content)
		}
	}
	return b, nil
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

// Count returns how many objects and paths have the verdict.
func (r *Result) Count(verdict Verdict) (n int) {
	for _, object := range r.Objects {
		if object.Verdict == verdict {
			n++
		}
	}
	for _, path := range r.Paths {
		if path.Verdict == verdict {
			n++
		}
	}
	return n
}
