package fleet

import (
	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/rawjson"
)

// Trait is something that only some versions of Fleet do. A review names no version, so it is told from the object.
type Trait func(*dedupe.Document) bool

// All that the guard does differently by Fleet's version follows from this table.
var (
	// mayIgnoreWakes is a GitRepo up to v0.11. In all of v0.10 its controller ignores a write to its status. That of
	// v0.11 does not, but writes the same status as v0.10.8 and later. Only v0.12 can be told apart, by its counts for
	// each cluster.
	mayIgnoreWakes Trait = func(repo *dedupe.Document) bool {
		return rawjson.Get(repo.Status("resourceCounts"),
			"orphaned") != nil && repo.Status("perClusterResourceCounts") == nil
	}

	// pollsByTimer is a GitRepo from v0.14, whose polls run on a timer of their own and leave their result in
	// pollingCommit. Earlier versions read lastPollingTriggered to decide when to poll next.
	pollsByTimer Trait = func(repo *dedupe.Document) bool { return !rawjson.IsEmpty(repo.Status("pollingCommit")) }

	// SortsLists is a BundleDeployment from v0.12. Its agent sorts a list before it cuts it off at ten entries.
	SortsLists Trait = func(deployment *dedupe.Document) bool {
		return deployment.Status("incompleteState") != nil || deployment.Status("resourceCounts") != nil
	}

	// mayUninstall is a BundleDeployment from v0.15 with the option overwrites. Its agent uninstalls the release when
	// the stored list of drifted objects shows certain ones as missing.
	mayUninstall Trait = func(deployment *dedupe.Document) bool {
		return !rawjson.IsEmpty(rawjson.Get(deployment.Field("spec"), "options", "overwrites"))
	}
)
