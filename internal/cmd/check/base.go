package check

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// revisions is one GitRepo before and after a pull request. base is nil if the pull request adds the GitRepo, and now
// is nil if it removes it. Kubernetes cannot rename an object, so a new name or namespace removes one and adds another.
type revisions struct {
	base, now *repo
	// commit is the base revision in full. It is empty, and base is nil, if nothing is to be compared.
	commit string
}

// revisionsOf pairs each repo with what it was at the base revision.
func revisionsOf(ctx context.Context, repos []*repo, options Options) ([]revisions, error) {
	all := make([]revisions, len(repos))
	for i, r := range repos {
		all[i].now = r
		if options.Base == "" {
			continue
		}
		commit, err := r.commit(ctx, options.Base)
		if err != nil {
			return nil, err
		}
		all[i].base, all[i].commit = r, commit
	}
	// A pull request cannot change a manifest that Git does not keep.
	if options.Base == "" || len(repos) == 0 || !repos[0].keepsManifest(ctx) {
		return all, nil
	}
	return pairByManifest(ctx, all, cmp.Or(options.Namespace, defaultNamespace))
}

func (r *repo) keepsManifest(ctx context.Context) bool {
	if !strings.HasPrefix(r.manifest, r.root+string(filepath.Separator)) {
		return false
	}
	return treeOf(ctx, r.manifest).notGit == ""
}

// pairByManifest looks the GitRepos of one manifest up at the base revision, and adds those that the manifest has lost.
// A GitRepo that has only moved from one file to another is neither new nor gone.
func pairByManifest(ctx context.Context, all []revisions, namespace string) ([]revisions, error) {
	shared, commit := all[0].now, all[0].commit
	dir, err := os.MkdirTemp("", "bundleguard-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	base := scratch(dir)
	if err := shared.checkOut(ctx, commit, base); err != nil {
		return nil, fmt.Errorf("cannot read the GitRepos of %s at the base revision: %w", shared.root, err)
	}
	changed, err := shared.changedFiles(ctx, commit)
	if err != nil {
		return nil, err
	}

	// A file that is missing or malformed gives a cluster no GitRepo.
	gitReposIn := func(name string) []*repo {
		found, _ := shared.read(name, nil)
		return found
	}
	find := func(list []*repo, wanted *repo) *repo {
		for _, r := range list {
			if r.name == wanted.name && cmp.Or(r.namespace, namespace) == cmp.Or(wanted.namespace, namespace) {
				return r
			}
		}
		return nil
	}
	except := func(list, others []*repo) []*repo {
		return slices.DeleteFunc(slices.Clone(list), func(r *repo) bool { return find(others, r) != nil })
	}
	var removed, added []*repo
	for _, name := range changed {
		if slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(name)) {
			then, now := gitReposIn(base.path(name)), gitReposIn(name)
			removed, added = append(removed, except(then, now)...), append(added, except(now, then)...)
		}
	}

	before := gitReposIn(base.path(shared.manifest))
	remaining := added
	for i, pair := range all {
		all[i].base = cmp.Or(find(before, pair.now), find(removed, pair.now))
		if all[i].base == nil && pair.now.stored {
			all[i].base = pair.now
		}
		remaining = append(remaining, pair.now)
	}
	for _, gone := range except(before, remaining) {
		all = append(all, revisions{base: gone, commit: commit})
	}
	return all, nil
}
