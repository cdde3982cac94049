package churn

import (
	"bytes"
	"slices"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/admission/policy"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/text/rawjson"
)

// Sign is something about a write that points to a cause. The values that show it are read once, and not kept.
type Sign string

// The signs.
const (
	StatusWrite     Sign = "statusWrite"
	OtherSample     Sign = "otherSample"
	CountsMoved     Sign = "countsMoved"
	TimestampOnly   Sign = "timestampOnly"
	SyncFlipped     Sign = "syncGenerationFlipped"
	ReleaseClimbed  Sign = "releaseClimbed"
	IDWithoutCommit Sign = "deploymentIDWithoutCommit"
	CommitOnly      Sign = "commitLabelOnly"
	MessageGrew     Sign = "messageGrew"
	MessageShrank   Sign = "messageShrank"
	ResourceKeyGrew Sign = "resourceKeyGrew"
	Recreated       Sign = "recreated"
)

var allSigns = [...]Sign{
	StatusWrite, OtherSample, CountsMoved, TimestampOnly, SyncFlipped, ReleaseClimbed, IDWithoutCommit, CommitOnly,
	MessageGrew, MessageShrank, ResourceKeyGrew, Recreated,
}

func (s Sign) index() int { return slices.Index(allSigns[:], s) }

type signSet [len(allSigns)]bool

const commitLabel = fleet.Group + "/commit"

// signsOf reads the signs that one update shows by itself. SyncFlipped and Recreated need the object's record too.
func signsOf(d *policy.Decision) (signs signSet) {
	note := func(sign Sign, shown bool) { signs[sign.index()] = shown }
	touches := func(suffix string) bool {
		return slices.ContainsFunc(d.Paths, func(path string) bool { return strings.HasSuffix(path, suffix) })
	}
	only := func(suffix string) bool {
		return len(d.Paths) > 0 && !slices.ContainsFunc(d.Paths, func(path string) bool { return !strings.HasSuffix(path, suffix) })
	}
	note(StatusWrite, d.Request.Subresource == "status")
	if d.Request.Group != fleet.Group {
		return signs
	}
	stored, incoming := d.Request.Stored, d.Request.Incoming
	before, after := stored.Field("status"), incoming.Field("status")

	note(OtherSample, d.Class == dedupe.Resample)
	note(CommitOnly, only("metadata.labels."+commitLabel))
	// A message that quotes a growing list of drifted objects grows for good reason.
	if touches(".message") && d.Class != dedupe.Progress && !touches(".modifiedStatus") && !touches(".nonReadyStatus") {
		growth := messageBytes(after) - messageBytes(before)
		note(MessageGrew, growth > 0)
		note(MessageShrank, growth < 0)
	}
	switch d.Object.Kind {
	case fleet.Bundle:
		note(CountsMoved, d.Class == dedupe.Progress)
		note(TimestampOnly, d.Class == dedupe.Noise && only("conditions[].lastUpdateTime"))
		note(ResourceKeyGrew, touches("status.resourceKey") && len(rawjson.Get(after, "resourceKey")) > len(rawjson.Get(before, "resourceKey")))
	case fleet.BundleDeployment:
		note(ReleaseClimbed, touches("status.release") && !touches("status.appliedDeploymentID") && revision(before) > 0 && revision(after) > revision(before))
		note(IDWithoutCommit, touches("spec.deploymentID") && !touches(commitLabel) && sameSource(stored, incoming))
	}
	return signs
}

func syncPair(d *policy.Decision) uint32 {
	if d.Object.Kind != fleet.BundleDeployment || !slices.Contains(d.Paths, "status.syncGeneration") {
		return 0
	}
	hash := func(doc *dedupe.Document) uint64 {
		return xxhash.Sum64(rawjson.Get(doc.Field("status"), "syncGeneration"))
	}
	return uint32(hash(d.Request.Stored)^hash(d.Request.Incoming)) | 1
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
	if !rawjson.IsEmpty(rawjson.Get(stored.Metadata("labels"), commitLabel)) {
		return true
	}
	files := func(doc *dedupe.Document) []byte {
		hash, _, _ := bytes.Cut(rawjson.Get(doc.Field("spec"), "deploymentID"), []byte(":"))
		return hash
	}
	return bytes.Equal(files(stored), files(incoming))
}
