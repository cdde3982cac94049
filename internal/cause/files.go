package cause

import (
	"bytes"
	"path"
	"slices"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/rawjson"
)

// maxFiles is how many of a Bundle's changed files are followed.
const maxFiles = 16

// isCommit reports a write by which `fleet apply` takes a Bundle to another commit.
func (w *Write) isCommit() bool {
	return w.Object.Kind == fleet.Bundle && fleet.IsApply(w.Writer) && w.touches(fleet.CommitLabel)
}

// changedFiles names some of the files that a Bundle has both before and after a write, with other contents.
func changedFiles(stored, incoming *dedupe.Document) (names []string) {
	// What is no list has no entries.
	old, _, _ := rawjson.AppendEntries(nil, rawjson.Get(stored.Field("spec"), "resources"), nil)
	current, _, _ := rawjson.AppendEntries(nil, rawjson.Get(incoming.Field("spec"), "resources"), old)
	// Fleet lists files in a fixed order, so a commit that adds or removes one is not the sort that is looked for.
	for i := 0; len(old) == len(current) && i < len(old) && len(names) < maxFiles; i++ {
		if !bytes.Equal(old[i].Value, current[i].Value) {
			names = append(names, fleet.File{Name: rawjson.Name(rawjson.Get(current[i].Value, "name"))}.ShortName())
		}
	}
	return names
}

// FollowFiles returns the files that every one of a Bundle's latest commits has changed, given those before this write.
// If a commit changes none of them, the count of such commits starts again with that commit's files.
func (w *Write) FollowFiles(before []string, counts *Counts) []string {
	if !w.isCommit() {
		return before
	}
	still := slices.DeleteFunc(slices.Clone(w.files), func(name string) bool { return !slices.Contains(before, name) })
	if len(still) == 0 {
		counts[sameFiles.index()], still = 0, w.files
	}
	return still
}

const sameFiles Pattern = "sameFilesChanged"

var everyCommit = knownCause{
	// People edit one file day after day, but never just a lock file.
	detector: detector{sameFiles, func(w *Write) bool {
		return len(w.files) > 0 && w.Pause <= 4*loopGap || isOnlyLock(w.files)
	}},
	minWrites: 3,
	oneIn:     128,
	evidence:  "were commits, and each changed FILES",
	about:     ending("spec.resources[].content"),
	fallback:  true,
	Cause: Cause{
		ID: "changes-every-commit", Name: "Files that change at every commit",
		Why: "Each commit gives this Bundle another payload, so every cluster deploys it again. " +
			"If the commits did not edit those files, " +
			"they are generated anew on each run.",
		Remedy: "Commit what is generated. Most often a chart has dependencies and no Chart.lock: " +
			"run `helm dependency update`, and commit Chart.lock.",
	},
	variants: []variant{{
		func(h *History) bool { return isOnlyLock(h.Files) },
		Cause{
			Name: "Chart.lock is not committed",
			Why: "For a chart with dependencies and no Chart.lock, Fleet makes one on each run, " +
				"with a new time in it. So every commit " +
				"to the repo deploys the chart again on every cluster.",
			Remedy: "Run `helm dependency update` in the chart's folder, and commit Chart.lock.",
		},
	}},
}

// isOnlyLock reports a changed Chart.lock whose Chart.yaml is as it was.
func isOnlyLock(files []string) bool {
	return slices.ContainsFunc(files, func(file string) bool {
		return path.Base(file) == "Chart.lock" && !slices.Contains(files, path.Join(path.Dir(file), "Chart.yaml"))
	})
}
