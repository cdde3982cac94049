package audit

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/admission"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/rawjson"
)

// `fleet apply` writes several Bundles at once, so a commit of which one is refused is half applied. The others may
// come before the refusal or after it, and may reach another replica. Each replica therefore remembers the Bundles that
// it has let through lately, and records those of any commit whose refusal it finds among the kept records. The commit
// is resolved when every refused Bundle has taken it after all, or when a Bundle takes another commit.

const (
	// maxAccepted bounds the memory, at about 400 bytes a Bundle.
	maxAccepted = 4096
	// namesPerRecord keeps a record well within a line's limit and the kept records' ConfigMap.
	namesPerRecord = 200
)

// Commit is one commit of one GitRepo.
type Commit struct{ GitRepo, Hash string }

// RefusedCommit returns the commit that a record shows to be half applied, if it is the refusal of one of its Bundles.
func (r *Record) RefusedCommit() (commit Commit, refused bool) {
	refused = r.Action == refusal && r.Rule == admission.RuleSizeLimit && r.Kind == fleet.Bundle && !r.DryRun
	return Commit{r.GitRepo, r.Commit}, refused && r.GitRepo != "" && r.Commit != ""
}

var refusal = admission.Outcome{Action: admission.Reject, Enforced: true}

type bundleAtCommit struct {
	Commit
	bundle string
}

// acceptedWrite is the write by which a Bundle took a commit. changed means that more than the label did.
type acceptedWrite struct {
	time    time.Time
	changed bool
}

// acceptedBundles holds the Bundles that took a commit and are in no record yet.
type acceptedBundles struct {
	*lru.Cache[bundleAtCommit, acceptedWrite]
}

func newAcceptedBundles() acceptedBundles {
	cache, _ := lru.New[bundleAtCommit, acceptedWrite](maxAccepted) // It fails only for a size below one.
	return acceptedBundles{cache}
}

func (t acceptedBundles) note(d *admission.Decision) {
	repo := d.Object.AppliedFrom()
	if repo == "" || d.Object.Commit == "" || d.Request.Subresource != "" || !d.Counted() || d.Refused() || d.TooLarge {
		return
	}
	if d.Object.Commit != rawjson.Name(rawjson.Get(d.Request.Stored.Metadata("labels"), fleet.CommitLabel)) {
		t.Add(bundleAtCommit{Commit{repo, d.Object.Commit}, d.Object.Name},
			acceptedWrite{d.Time, d.Class != dedupe.Relabel})
	}
}

// refusedCommit is what the kept records say of one commit.
type refusedCommit struct {
	// refused has the time of each Bundle's latest refusal, and latest is the last of those.
	refused map[string]time.Time
	latest  time.Time
	// resolved is the time of its latest Resolved record.
	resolved time.Time
	// accepted has the time of the latest record that names each Bundle as having taken it.
	accepted map[string]time.Time
}

// refusedCommits takes records in any order.
func refusedCommits(kept []Record) map[Commit]*refusedCommit {
	all := map[Commit]*refusedCommit{}
	for i := range kept {
		r := &kept[i]
		commit, refused := r.RefusedCommit()
		if !refused {
			continue
		}
		if all[commit] == nil {
			all[commit] = &refusedCommit{refused: map[string]time.Time{}, accepted: map[string]time.Time{}}
		}
		c := all[commit]
		c.refused[r.Name], c.latest = later(c.refused[r.Name], r.Time), later(c.latest, r.Time)
	}
	for i := range kept {
		r := &kept[i]
		c := all[Commit{r.GitRepo, r.Commit}]
		switch {
		case c == nil:
		case r.Action.Action == Resolved:
			c.resolved = later(c.resolved, r.Time)
		case r.Action.Action == HalfApplied:
			for _, bundle := range slices.Concat(r.Changed, r.Relabelled) {
				c.accepted[bundle] = later(c.accepted[bundle], r.Time)
			}
		}
	}
	return all
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// acceptedAt returns when the last refused Bundle took the commit after all, or zero if one has not.
func (c *refusedCommit) acceptedAt() (last time.Time) {
	for bundle, refused := range c.refused {
		if !c.accepted[bundle].After(refused) {
			return time.Time{}
		}
		last = later(last, c.accepted[bundle])
	}
	return last
}

// RecordHalfApplied writes which Bundles this process has let through of the commits that the given records refused,
// and which of those commits are resolved. It says each thing once, however often it is called.
func (l *Log) RecordHalfApplied(kept []Record, now time.Time) {
	l.recordingCommits.Lock()
	defer l.recordingCommits.Unlock()
	commits := refusedCommits(kept)
	maps.DeleteFunc(l.resolved, func(commit Commit, _ time.Time) bool { return commits[commit] == nil })
	if len(commits) == 0 {
		return
	}
	// Resolved commits are looked for first, since a Bundle is forgotten once it is in a HalfApplied record.
	keys := l.accepted.Keys()
	for commit, c := range commits {
		if later(c.resolved, l.resolved[commit]).Before(c.latest) {
			l.recordResolved(commit, c, keys)
		}
	}

	byCommit := map[Commit][]bundleAtCommit{}
	for _, key := range keys {
		// A Bundle that was refused after it had taken the commit must not pass for one that was accepted after all.
		write, _ := l.accepted.Peek(key)
		if c := commits[key.Commit]; c != nil && write.time.After(c.refused[key.bundle]) {
			byCommit[key.Commit] = append(byCommit[key.Commit], key)
		}
	}
	for commit, all := range byCommit {
		for some := range slices.Chunk(all, namesPerRecord) {
			l.Write(l.accepted.record(commit, some, now))
		}
	}
}

// recordResolved writes nothing while the commit is still half applied. keys are those of acceptedBundles, oldest
// first.
func (l *Log) recordResolved(commit Commit, c *refusedCommit, keys []bundleAtCommit) {
	at, how := c.acceptedAt(), "its refused Bundles were accepted"
	for _, key := range keys {
		if !at.IsZero() {
			break
		}
		if key.GitRepo != commit.GitRepo || key.Hash == commit.Hash {
			continue
		}
		if write, _ := l.accepted.Peek(key); write.time.After(c.latest) {
			at, how = write.time, fmt.Sprintf("replaced by commit %.12s", key.Hash)
		}
	}
	if at.IsZero() {
		return
	}
	r := commit.record(Resolved, at, commit.Hash)
	r.Message, l.resolved[commit] = how, at
	l.Write(r)
}

// record returns a record about the commit. subject goes into its fingerprint, to tell it from others of the same time.
func (c Commit) record(action admission.Action, at time.Time, subject string) Record {
	namespace, name, _ := strings.Cut(c.GitRepo, "/")
	return Record{
		Format: Format, Time: at.UTC(), Action: admission.Outcome{Action: action, Enforced: true},
		Rule: RuleRefusedCommit,
		Kind: fleet.GitRepo, Namespace: namespace, Name: name, GitRepo: c.GitRepo, Commit: c.Hash,
		Fingerprint: fmt.Sprintf("%016x", xxhash.Sum64String(subject)), Count: 1,
	}
}

func (t acceptedBundles) record(commit Commit, bundles []bundleAtCommit, now time.Time) Record {
	r := commit.record(HalfApplied, now, fmt.Sprint(bundles))
	for _, key := range bundles {
		if write, _ := t.Peek(key); write.changed {
			r.Changed = append(r.Changed, key.bundle)
		} else {
			r.Relabelled = append(r.Relabelled, key.bundle)
		}
		t.Remove(key)
	}
	return r
}
