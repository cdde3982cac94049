package policy

import (
	"cmp"
	"slices"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/admission/config"
	"github.com/bundleguard/bundleguard/internal/fleet"
)

// A Bundle is named after its folder. When that moves, a job of Fleet v0.15 or later deletes the old Bundle and then
// creates the new one, so refusing that leaves the workload uninstalled. The hooks see no delete and the guard reads no
// Bundle, so it goes by the writes that it has seen.

// These bound the memory to about 15 MB.
const (
	rememberedRepos   = 10_000
	rememberedBundles = 8
	rememberedCommits = 20_000
)

// repos is what the guard remembers of GitRepos between writes. Its zero value is ready for use.
type repos struct {
	mu     sync.Mutex
	byName *simplelru.LRU[string, *repoMemory]
	// changedBy has the last commit whose label a Bundle had to take, by the Bundle's namespace/name.
	changedBy *simplelru.LRU[string, string]
}

// repoMemory is what has been seen of one GitRepo.
type repoMemory struct {
	// largest holds its largest stored Bundles, largest first.
	largest []storedBundle
	// deploys means that its status last counted some BundleDeployment.
	deploys bool
	// commits are the first few that its job was seen to apply, and allSeen means that every Bundle has been written since.
	commits []string
	allSeen bool
}

type storedBundle struct {
	name string
	size int64
}

// learn notes what a write shows of a GitRepo, or of one of its Bundles.
func (m *repos) learn(w *write) {
	if w.Request.DryRun {
		return
	}
	if name := w.Object.AsGitRepo(); name != "" {
		deploys := fleet.Deployments(w.Request.Stored) > 0
		m.withRepo(name, func(repo *repoMemory) {
			// While nothing is deployed, nothing can be lost, and each Bundle that deploys later will be written.
			repo.deploys, repo.allSeen = deploys, repo.allSeen || !deploys
		})
	}
	if name := w.Object.AppliedFrom(); name != "" {
		m.withRepo(name, func(repo *repoMemory) { repo.see(w) })
		if w.scope != dedupe.Status && w.Class > dedupe.Noise && !w.isNeedlessRelabel() {
			m.locked(func() { m.changedBy.Add(w.Object.Namespace+"/"+w.Object.Name, w.Object.Commit) })
		}
	}
}

// needed reports whether a Bundle was seen to take a commit's label for a reason.
func (m *repos) needed(bundle, commit string) (needed bool) {
	m.locked(func() {
		last, known := m.changedBy.Peek(bundle)
		needed = known && last == commit
	})
	return needed
}

func (r *repoMemory) see(w *write) {
	// A job sends every Bundle whose label is not its commit, so all have been seen once one commit is over. Where labels
	// stay behind it takes two, since a rollback skips the Bundles that still have that commit's.
	enough := 1
	if w.settings.Commits == config.Absorb {
		enough = 2
	}
	if w.isFromJob() && !r.allSeen && !slices.Contains(r.commits, w.Object.Commit) {
		r.commits = append(r.commits, w.Object.Commit)
		r.allSeen = len(r.commits) > enough
	}
	// Only a stored size counts, since this write may yet be refused.
	if w.Request.Stored != nil {
		r.largest = slices.DeleteFunc(r.largest, func(b storedBundle) bool { return b.name == w.Object.Name })
		r.largest = append(r.largest, storedBundle{w.Object.Name, w.OldSize})
		slices.SortFunc(r.largest, func(a, b storedBundle) int { return cmp.Compare(b.size, a.size) })
		r.largest = r.largest[:min(len(r.largest), rememberedBundles)]
	}
}

// mayHaveMoved reports whether a job's new Bundle may stand in for one that was over the limit already.
func (m *repos) mayHaveMoved(w *write) (moved bool) {
	if w.Request.Stored != nil || !w.isFromJob() {
		return false
	}
	m.withRepo(w.Object.GitRepo, func(repo *repoMemory) {
		// The commit that moves a Bundle may change it too, so it may have grown by a quarter.
		moved = repo.deploys && !repo.allSeen ||
			slices.ContainsFunc(repo.largest, func(b storedBundle) bool { return b.size > w.SizeLimit && w.Size <= b.size+b.size/4 })
	})
	return moved
}

func (m *repos) withRepo(name string, use func(*repoMemory)) {
	m.locked(func() {
		repo, known := m.byName.Get(name)
		if !known {
			repo = &repoMemory{}
			m.byName.Add(name, repo)
		}
		use(repo)
	})
}

func (m *repos) locked(work func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.byName == nil {
		// These fail only for a size below one.
		m.byName, _ = simplelru.NewLRU[string, *repoMemory](rememberedRepos, nil)
		m.changedBy, _ = simplelru.NewLRU[string, string](rememberedCommits, nil)
	}
	work()
}
