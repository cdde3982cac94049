package fleet

import (
	"bytes"
	"strconv"

	"github.com/cespare/xxhash/v2"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/rawjson"
)

// ready is the one condition that sums up BundleDeployments.
const ready = "Ready"

func isReady(conditionType string) bool { return conditionType == ready }

// SummaryHash covers the parts of a status that are worked out from BundleDeployments. It differs between two states
// only if the controller that does so has written in between, whatever polling, jobs and wakes have done to the rest.
func SummaryHash(doc *dedupe.Document) uint64 {
	sum := hashConditions(doc, isReady, "status", "message")
	for _, key := range [...]string{
		"summary", "display", "partitions", "unavailable", "maxUnavailable", "newlyCreated", "resourceKey",
		"readyClusters", "desiredReadyClusters", "resources", "resourceCounts", "perClusterResourceCounts",
	} {
		sum = sum*31 + xxhash.Sum64(doc.Status(key))
	}
	return sum
}

// StateHash names the overall state that withStatus shows, for the generation and commit of object. A new generation or
// commit therefore brings states that were never seen before.
func StateHash(object, withStatus *dedupe.Document) uint64 {
	status := withStatus.Status
	return OutcomeHash(withStatus) + hash(
		object.Metadata("generation"), rawjson.Get(object.Metadata("labels"), CommitLabel),
		status("observedGeneration"), status("commit"), status("version"), rawjson.Get(status("display"), "state"),
	)
}

// OutcomeHash covers the part of the overall state that says whether all is ready, and whether anything has failed.
func OutcomeHash(doc *dedupe.Document) uint64 {
	hasFailed := strconv.AppendBool(nil, counted(doc, "errApplied") > 0)
	hasError := rawjson.Get(doc.Status("display"), "error")
	return hashConditions(doc, isReady, "status", "reason") + hash(hasError, hasFailed)
}

// IsSettled reports whether Fleet has taken up a Bundle's spec, and neither its controller nor a cluster has failed on
// it.
func IsSettled(bundle *dedupe.Document) bool {
	observed := bundle.Status("observedGeneration")
	isTakenUp := observed != nil && bytes.Equal(observed, bundle.Metadata("generation"))
	return isTakenUp && counted(bundle, "errApplied") == 0 && !controllerFailed(bundle)
}

// controllerFailed reports an error of Fleet's own controller, such as a bad template or a missing Secret.
func controllerFailed(bundle *dedupe.Document) bool {
	for _, condition := range rawjson.All(bundle.Status("conditions")) {
		if text(condition, "type") == ready {
			return text(condition, "status") == "False" && text(condition, "reason") == "Error"
		}
	}
	return false
}

// Deployments returns how many BundleDeployments a status sums up.
func Deployments(doc *dedupe.Document) int { return counted(doc, "desiredReady") }

func counted(doc *dedupe.Document, state string) int {
	n, _ := strconv.Atoi(string(rawjson.Get(doc.Status("summary"), state)))
	return n
}

// hashConditions covers some fields of the conditions whose type is wanted, in any order.
func hashConditions(doc *dedupe.Document, wanted func(conditionType string) bool, fields ...string) (sum uint64) {
	values := make([][]byte, len(fields))
	for _, condition := range rawjson.All(doc.Status("conditions")) {
		if wanted(text(condition, "type")) {
			for i, field := range fields {
				values[i] = rawjson.Get(condition, field)
			}
			sum += hash(values...)
		}
	}
	return sum
}

func hash(values ...[]byte) (sum uint64) {
	for _, value := range values {
		sum = sum*31 + xxhash.Sum64(value)
	}
	return sum
}
