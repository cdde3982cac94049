package cause

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/rawjson"
)

// Write is what a detector looks at.
type Write struct {
	Object              fleet.Object
	Writer, Subresource string
	dedupe.Result
	// Differences are those that dedupe.Diff found at each of Paths.
	Differences [][]dedupe.Difference
	// Stored is nil for a create.
	Stored, Incoming *dedupe.Document
	Bytes            int64
	// Refused is a write that the guard refused, and TooLarge one that etcd does not take as it was sent.
	Refused, TooLarge bool
	// Time is the write's, and Pause the time since the object's previous one.
	Time  time.Time
	Pause time.Duration

	// changes has an entry for each of Paths.
	changes   []change
	recreated bool
	// files are those of a Bundle that a commit changes.
	files []string
	// resampled means that a cut-off list shows other entries, and did not only shift as a sorted one does.
	resampled bool
	// onlyValues and the two Helm revisions are read from a BundleDeployment alone.
	onlyValues                bool
	storedRelease, newRelease int
}

// Inspect reads the documents once, before the tracker takes its lock and runs the detectors.
func (w *Write) Inspect() {
	w.readChanges()
	if w.isCommit() && w.touches("spec.resources[].content") {
		w.files = changedFiles(w.Stored, w.Incoming)
	}
	if w.Object.Kind != fleet.BundleDeployment {
		w.resampled = w.Class == dedupe.Resample
		return
	}
	w.resampled = w.Class == dedupe.Resample && !w.Shifted
	w.onlyValues = (w.touches(".deploymentID") || w.touches(".stagedDeploymentID")) && w.changesOnlyValues()
	if w.touches("status.release") || w.touches(".createdAt") {
		w.storedRelease, w.newRelease = revision(w.Stored), revision(w.Incoming)
	}
}

// UnknownWriter stands for a write that managedFields do not account for.
const UnknownWriter = "(unknown)"

// OnlyRemoves reports whether the write does nothing but remove fields. No manager owns those, so it leaves no trace of
// its writer in managedFields.
func (w *Write) OnlyRemoves() bool {
	return w.allChanges(func(c change) bool { return c.hasValues && len(c.after) == 0 })
}

func (w *Write) onlyAdds() bool {
	return w.allChanges(func(c change) bool { return c.hasValues && len(c.before) == 0 })
}

func (w *Write) anyChange(holds func(change) bool) bool { return slices.ContainsFunc(w.changes, holds) }

// allChanges is false for a write that changes nothing.
func (w *Write) allChanges(holds func(change) bool) bool {
	return len(w.changes) > 0 && !w.anyChange(func(c change) bool { return !holds(c) })
}

func (w *Write) touches(suffix string) bool { return w.anyChange(at(suffix)) }

func at(suffix string) func(change) bool {
	return func(c change) bool { return strings.HasSuffix(c.path, suffix) }
}

// growth returns by how many bytes the fields grew for which holds is true.
func (w *Write) growth(holds func(change) bool) (bytes int) {
	for _, c := range w.changes {
		if holds(c) {
			bytes += c.growth
		}
	}
	return bytes
}

// isRepeat reports that the write follows another so soon that they may belong to one loop. What happens daily does
// not.
func (w *Write) isRepeat() bool { return w.Pause <= loopGap }

// messageGrowth leaves out a message that quotes a growing list of drifted objects or clusters: it grows for good
// reason.
func (w *Write) messageGrowth() int {
	if w.Class == dedupe.Progress || w.touches(".modifiedStatus") || w.touches(".nonReadyStatus") ||
		w.anyChange(isStateChange) {
		return 0
	}
	return w.growth(func(c change) bool { return isMessage(c.path) && !c.timestamp })
}

// sizeGrowth leaves out a rollout, which lists more and more clusters and then stops.
func (w *Write) sizeGrowth() int {
	if w.Class == dedupe.Progress || len(w.changes) == 0 {
		return 0
	}
	size := func(doc *dedupe.Document) int { return doc.Size() + len(doc.Field("status")) }
	return size(w.Incoming) - size(w.Stored)
}

// changesOnlyValues reports a new deployment ID for which nothing but the Helm values can account. A staged rollout
// promotes an ID that is already there, and a commit, a chart upgrade or Force Update changes more.
func (w *Write) changesOnlyValues() bool {
	read := func(doc *dedupe.Document, key string) string {
		return rawjson.String(rawjson.Get(doc.Field("spec"), key))
	}
	key := "stagedDeploymentID"
	if !w.touches(key) {
		key = "deploymentID"
	}
	// The first half of an ID is the hash of the files, and the second that of the options.
	id := read(w.Incoming, key)
	files, _, _ := strings.Cut(id, ":")
	return id != read(w.Stored, "stagedDeploymentID") && strings.HasPrefix(read(w.Stored, key), files+":") &&
		w.allChanges(func(c change) bool {
			return hasSuffix(c.path, "spec.deploymentID", "spec.stagedDeploymentID", ".helm.values", "spec.valuesHash")
		})
}

// revision takes Helm's revision from status.release, which reads NAMESPACE/NAME:REVISION. It is zero if there is none.
func revision(deployment *dedupe.Document) int {
	release := rawjson.String(deployment.Status("release"))
	n, _ := strconv.Atoi(release[strings.LastIndexByte(release, ':')+1:])
	return n
}
