package audit

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/admission/policy"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/text/rawjson"
)

// `fleet apply` writes several Bundles at once, so a commit of which one is refused is half applied. The others may come
// before the refusal or after it, and may reach another replica. Each replica therefore remembers the Bundles that it has
// let through lately, and records those of any commit whose refusal it finds among the kept records.

const (
	// maxTaken bounds the memory, at about 400 bytes a Bundle.
	maxTaken = 4096
	// namesPerRecord keeps a record well within a line's limit and the kept records' ConfigMap.
	namesPerRecord = 200
)

// Commit is one commit of one GitRepo.
type Commit struct{ GitRepo, Hash string }

// RefusedCommit returns the commit that a record shows to be half applied, if it is the refusal of one of its Bundles.
func (r *Record) RefusedCommit() (commit Commit, refused bool) {
	return Commit{r.GitRepo, r.Commit}, r.Action == refusal && r.Rule == policy.RuleSizeLimit && r.Kind == fleet.Bundle &&
		!r.DryRun && r.GitRepo != "" && r.Commit != ""
}

var refusal = policy.Outcome{Action: policy.Reject, Enforced: true}

type taken struct {
	Commit
	bundle string
}

// takers holds the Bundles that took a commit and are in no record yet, and whether more than the label changed.
type takers struct{ *lru.Cache[taken, bool] }

func newTakers() takers {
	cache, _ := lru.New[taken, bool](maxTaken) // It fails only for a size below one.
	return takers{cache}
}

func (t takers) note(d *policy.Decision) {
	repo := d.Object.AppliedFrom()
	if repo == "" || d.Object.Commit == "" || d.Request.Subresource != "" || !d.Counted() || d.Refused() || d.TooLarge {
		return
	}
	if d.Object.Commit != rawjson.Name(rawjson.Get(d.Request.Stored.Metadata("labels"), fleet.CommitLabel)) {
		t.Add(taken{Commit{repo, d.Object.Commit}, d.Object.Name}, d.Class != dedupe.Relabel)
	}
}

// RecordHalfApplied writes which Bundles this process has let through of the commits that the given records refused.
// It names each Bundle once, however often it is called.
func (l *Log) RecordHalfApplied(kept []Record, now time.Time) {
	l.recordingTakers.Lock()
	defer l.recordingTakers.Unlock()
	byCommit := map[Commit][]taken{}
	for i := range kept {
		if commit, refused := kept[i].RefusedCommit(); refused {
			byCommit[commit] = nil
		}
	}
	if len(byCommit) == 0 {
		return
	}
	for _, key := range l.takers.Keys() {
		if others, refused := byCommit[key.Commit]; refused {
			byCommit[key.Commit] = append(others, key)
		}
	}
	for commit, all := range byCommit {
		for some := range slices.Chunk(all, namesPerRecord) {
			l.Write(l.takers.record(commit, some, now))
		}
	}
}

func (t takers) record(commit Commit, bundles []taken, now time.Time) Record {
	namespace, name, _ := strings.Cut(commit.GitRepo, "/")
	r := Record{
		Format: Format, Time: now.UTC(), Action: policy.Outcome{Action: HalfApplied, Enforced: true}, Rule: RuleRefusedCommit,
		Kind: fleet.GitRepo, Namespace: namespace, Name: name, GitRepo: commit.GitRepo, Commit: commit.Hash,
		Fingerprint: fmt.Sprintf("%016x", xxhash.Sum64String(fmt.Sprint(bundles))), Count: 1,
	}
	for _, key := range bundles {
		if changed, _ := t.Peek(key); changed {
			r.Changed = append(r.Changed, key.bundle)
		} else {
			r.Relabelled = append(r.Relabelled, key.bundle)
		}
		t.Remove(key)
	}
	return r
}
