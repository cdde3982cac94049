package cause

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/text/rawjson"
)

// Write is what a detector looks at.
type Write struct {
	Object              fleet.Object
	Writer, Subresource string
	dedupe.Result
	// Stored is nil for a create.
	Stored, Incoming *dedupe.Document
	Bytes            int64
	Refused          bool
	// Pause is the time since the object's previous write.
	Pause time.Duration

	messageGrowth, resourceKeyGrowth int
	// syncPair is the same for a move of syncGeneration from A to B as from B to A, and zero if it did not move.
	syncPair               uint32
	syncFlipped, recreated bool
	releases               [2]int
	sameSource             bool
}

// Inspect reads the documents, so that the detectors need not.
func (w *Write) Inspect() {
	before, after := w.Stored.Field("status"), w.Incoming.Field("status")
	// A message that quotes a growing list of drifted objects grows for good reason.
	if w.touches(".message") && w.Class != dedupe.Progress && !w.touches(".modifiedStatus") && !w.touches(".nonReadyStatus") {
		w.messageGrowth = messageBytes(after) - messageBytes(before)
	}
	if w.touches("status.resourceKey") {
		w.resourceKeyGrowth = len(rawjson.Get(after, "resourceKey")) - len(rawjson.Get(before, "resourceKey"))
	}
	if w.touches("status.syncGeneration") {
		w.syncPair = uint32(xxhash.Sum64(rawjson.Get(before, "syncGeneration"))^xxhash.Sum64(rawjson.Get(after, "syncGeneration"))) | 1
	}
	if w.touches("status.release") {
		w.releases = [2]int{revision(before), revision(after)}
	}
	w.sameSource = w.touches("spec.deploymentID") && sameSource(w.Stored, w.Incoming)
}

func (w *Write) touches(suffix string) bool {
	return slices.ContainsFunc(w.Paths, func(path string) bool { return strings.HasSuffix(path, suffix) })
}

func (w *Write) only(suffix string) bool {
	return len(w.Paths) > 0 && !slices.ContainsFunc(w.Paths, func(path string) bool { return !strings.HasSuffix(path, suffix) })
}

func messageBytes(status []byte) (sum int) {
	for _, list := range [][]byte{rawjson.Get(status, "conditions"), rawjson.Get(status, "summary", "nonReadyResources")} {
		for _, entry := range rawjson.All(list) {
			sum += len(rawjson.Get(entry, "message"))
		}
	}
	return sum
}

// revision takes Helm's revision from a release, which reads NAMESPACE/NAME:REVISION. It is zero if there is none.
func revision(status []byte) int {
	release := rawjson.String(rawjson.Get(status, "release"))
	n, _ := strconv.Atoi(release[strings.LastIndexByte(release, ':')+1:])
	return n
}

// sameSource reports that no one edited the Bundle's files. A commit label that stayed says so. With no such label, the
// first half of a deployment ID does, since it is the hash of the files.
func sameSource(stored, incoming *dedupe.Document) bool {
	if !rawjson.IsEmpty(rawjson.Get(stored.Metadata("labels"), fleet.CommitLabel)) {
		return true
	}
	files := func(doc *dedupe.Document) []byte {
		hash, _, _ := bytes.Cut(rawjson.Get(doc.Field("spec"), "deploymentID"), []byte(":"))
		return hash
	}
	return bytes.Equal(files(stored), files(incoming))
}
