package check

import (
	"cmp"
	"slices"
	"time"

	"github.com/bundleguard/bundleguard/internal/budget"
	"github.com/bundleguard/bundleguard/internal/config"
)

// How often Fleet v0.16.1 writes a GitRepo's status for one commit.
const (
	// jobWrites mark that a poll has found the commit, and that its job has applied it.
	jobWrites = 2
	// summaryEvery is the delay with which Fleet sums a rollout up in the GitRepo. Each such write wakes its own
	// writer, which finds that more clusters have reported, and writes once more.
	summaryEvery, writesPerSummary = 3 * time.Second, 2
)

// Cost is what etcd stores, without the guard and with the given config.
type Cost struct {
	Bytes        int64 `json:"bytes"`
	GuardedBytes int64 `json:"guardedBytes"`
}

func (c *Cost) add(more Cost) {
	c.Bytes, c.GuardedBytes = c.Bytes+more.Bytes, c.GuardedBytes+more.GuardedBytes
}

// Estimate is the cost of a whole commit, if each Bundle goes to all of so many healthy clusters. It leaves out the
// polls, which store the GitRepo whether or not there is a commit.
type Estimate struct {
	Clusters int `json:"clusters"`
	Cost
	// GitRepo is the part of Cost that is the GitRepo's own status.
	GitRepo Cost `json:"gitRepo"`
	// StalledBytes is what GuardedBytes would be if the rollout stalled a few times.
	StalledBytes int64 `json:"stalledBytes"`
	// AbsorbedBytes is what GuardedBytes would be in enforce mode with noop.commits: absorb.
	AbsorbedBytes int64 `json:"absorbedBytes"`
	// Limit is the most that GuardedBytes may be, if one was set.
	Limit *int64 `json:"limit,omitempty"`
}

// OverLimit is false if there is no estimate.
func (e *Estimate) OverLimit() bool { return e != nil && e.Limit != nil && e.GuardedBytes > *e.Limit }

// add takes the changes of one GitRepo, and prices them.
func (m *Merge) add(changes []Change, options Options) {
	if options.Clusters > 0 && len(changes) > 0 {
		m.Stores = cmp.Or(m.Stores, &Estimate{Clusters: options.Clusters, Limit: options.MaxStored})
		m.Stores.add(changes)
	}
	m.Changes = append(m.Changes, changes...)
}

func (e *Estimate) add(changes []Change) {
	first := cmp.Or(changes[0].after, changes[0].before)
	given := rollout{clusters: e.Clusters, guarded: first.Mode == config.Enforce, settings: first.settings}
	given.bundles = len(slices.DeleteFunc(slices.Clone(changes), func(c Change) bool { return c.Type == Relabelled }))
	stalling := given
	stalling.stalls = budget.PromptStalls
	absorbing := given
	absorbing.guarded, absorbing.settings.Commits = true, config.Absorb

	objects := 0
	for i := range changes {
		c := &changes[i]
		c.Stores = new(c.cost(given))
		e.Cost.add(*c.Stores)
		e.StalledBytes += c.cost(stalling).GuardedBytes
		e.AbsorbedBytes += c.cost(absorbing).GuardedBytes
		if c.after != nil {
			objects += c.after.footprint.objects
		}
	}
	size := gitRepoSize(first.Namespace, objects, e.Clusters)
	status := given.ofGitRepo(size)
	e.GitRepo.add(status)
	e.Cost.add(status)
	e.StalledBytes += stalling.ofGitRepo(size).GuardedBytes
	e.AbsorbedBytes += absorbing.ofGitRepo(size).GuardedBytes
}

func (c *Change) cost(r rollout) (cost Cost) {
	r.exempt = cmp.Or(c.after, c.before).exempt
	clusters := int64(r.clusters)
	deploy := func(oldContent, newContent int64) {
		e := r.of(c.after.footprint, oldContent, newContent)
		cost.add(Cost{e.Bytes, e.GuardedBytes})
	}
	// An object with a finalizer is stored once more, to mark it as deleted. The Content's count falls with each
	// cluster.
	remove := func() {
		f := c.before.footprint
		marked := f.bundle + clusters*f.deployment
		cost.add(Cost{marked + clusters*f.content, marked})
		if !r.guarded {
			cost.GuardedBytes += clusters * f.content
		}
	}

	switch c.Type {
	case Relabelled:
		// Fleet copies the label to each BundleDeployment.
		cost.Bytes = c.after.footprint.bundle + clusters*c.after.footprint.deployment
		if !r.guarded || r.exempt || r.settings.Commits != config.Absorb {
			cost.GuardedBytes = cost.Bytes
		}
	case Changed:
		if len(c.Files) == 0 && len(c.after.Unstable) == 0 {
			deploy(0, 0)
		} else {
			deploy(c.before.footprint.content, c.after.footprint.content)
		}
	case Added:
		deploy(0, c.after.footprint.content)
	case Moved:
		remove()
		deploy(0, c.after.footprint.content)
	case Gone:
		remove()
	}
	return cost
}

func (r rollout) ofGitRepo(size int64) Cost {
	writes, guardedWrites := jobWrites, jobWrites
	if r.bundles > 0 {
		progress := min(writesPerSummary*int(rolloutTime/summaryEvery), reportsPerCluster*r.clusters*r.bundles)
		writes += states + progress
		// A wake stores the GitRepo too.
		guardedWrites += states + r.storedProgress(progress, size) + r.stalls
	}
	if !r.guarded {
		guardedWrites = writes
	}
	return Cost{int64(writes) * size, int64(guardedWrites) * size}
}
