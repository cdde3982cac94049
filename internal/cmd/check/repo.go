package check

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/input"
	"github.com/bundleguard/bundleguard/internal/manifest"
)

// repo is what one GitRepo's job builds. The job runs at the top of the repo, and names a Bundle after the GitRepo and
// the path from there.
type repo struct {
	tree
	workDir         string
	name, namespace string
	paths           []repoPath
	// flags and targets are what the job passes to `fleet apply`.
	flags   []string
	targets []byte
	// manifest is the absolute name of the GitRepo's file, or input.Stdin. It is empty if none was given.
	manifest string
	// stored means that the manifest was read from a cluster, so the GitRepo exists.
	stored bool
}

// repoPath is one path as Fleet gets it, and as the user wrote it.
type repoPath struct{ arg, shown string }

// addFolder adds a folder from the command line to the repo that it lies in.
func addFolder(ctx context.Context, repos []*repo, dir, gitRepo string) ([]*repo, error) {
	workDir, err := realPath(".")
	if err != nil {
		return nil, err
	}
	path := filepath.Clean(dir)
	// Fleet reads a path as a pattern below its working directory, even an absolute one.
	below := filepath.IsLocal(path) && !strings.ContainsAny(filepath.ToSlash(path), `*?[\`) && !strings.HasPrefix(path,
		"-")
	if resolved, err := realPath(dir); err != nil {
		return nil, err
	} else if !below || resolved != filepath.Join(workDir, path) {
		workDir, path = resolved, "."
	}

	r := &repo{tree: treeOf(ctx, filepath.Join(workDir, path)), workDir: workDir}
	i := slices.IndexFunc(repos, func(other *repo) bool { return other.tree == r.tree && other.workDir == workDir })
	if i >= 0 {
		r = repos[i]
	} else {
		repos = append(repos, r)
	}
	r.name = cmp.Or(strings.TrimLeft(cmp.Or(gitRepo, filepath.Base(workDir)), "-/"), "repo")
	if gitRepo != "" {
		r.flags = []string{"--label", fleet.GitRepoLabel + "=" + gitRepo}
	}
	r.paths = append(r.paths, repoPath{path, dir})
	return repos, nil
}

// realPath is the absolute name with no link in it, as Git gives it. The file need not exist.
func realPath(name string) (string, error) {
	absolute, err := filepath.Abs(name)
	if err != nil {
		return "", err
	}
	if resolved, err := filepath.EvalSymlinks(absolute); err == nil {
		return resolved, nil
	}
	parent, err := realPath(filepath.Dir(absolute))
	return filepath.Join(parent, filepath.Base(absolute)), err
}

// reposIn returns the repo of each GitRepo in a file. top is the top of their checkout; empty, it is that of the Git
// repo around the working directory.
func reposIn(ctx context.Context, name string, stdin io.Reader, top string) ([]*repo, error) {
	workDir, err := realPath(cmp.Or(top, "."))
	if err != nil {
		return nil, err
	}
	shared := repo{tree: treeOf(ctx, workDir), workDir: workDir}
	if top == "" {
		shared.workDir = shared.root
	}
	shared.manifest = name
	if name != input.Stdin {
		shared.manifest, err = realPath(name)
		if err != nil {
			return nil, err
		}
	}
	return shared.read(name, stdin)
}

// read returns a copy of the repo for each GitRepo in a file.
func (r repo) read(name string, stdin io.Reader) (repos []*repo, err error) {
	file, err := input.OpenLimited(name, stdin, manifest.MaxBytes)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	objects, err := manifest.Read(file)
	if err != nil {
		return nil, err
	}
	for _, object := range objects {
		if !isGitRepo(object) {
			continue
		}
		var g gitRepo
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &g); err != nil || g.Name == "" {
			return nil, fmt.Errorf("%s: the GitRepo %.80q has no name, or a field of the wrong type: "+
				"try it with `kubectl apply --dry-run=server`", file.Name, object.GetName())
		}
		repos = append(repos, g.job(r))
	}
	if len(repos) == 0 {
		return nil, fmt.Errorf("%s holds no GitRepo of %s: pass --gitrepo the output of `kubectl get gitrepo NAME -o "+
			"yaml`, or the file that you apply", file.Name, fleet.Group)
	}
	return repos, nil
}

func isGitRepo(object *unstructured.Unstructured) bool {
	return object.GroupVersionKind().Group == fleet.Group && object.GetKind() == fleet.GitRepo
}

// gitRepo is the part of a GitRepo that shapes its Bundles.
type gitRepo struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Paths   []string `json:"paths"`
		Bundles []struct {
			Base    string `json:"base"`
			Options string `json:"options"`
		} `json:"bundles"`
		Targets             []runtime.RawExtension `json:"targets"`
		ServiceAccount      string                 `json:"serviceAccount"`
		TargetNamespace     string                 `json:"targetNamespace"`
		ForceSyncGeneration int64                  `json:"forceSyncGeneration"`
	} `json:"spec"`
}

// drivenScan has Fleet make one Bundle of each BASE:OPTIONS, and look for no others.
const drivenScan = "--driven-scan"

// job sets the repo's paths, flags and targets, as Fleet's gitjob controller sets them for the GitRepo's job.
func (g *gitRepo) job(r repo) *repo {
	r.name, r.namespace, r.paths, r.targets = g.Name, g.Namespace, nil, nil
	r.stored = g.UID != ""
	r.flags = []string{
		"--label", labels.Merge(g.Labels, labels.Set{fleet.GitRepoLabel: g.Name}).String(), "--service-account",
		g.Spec.ServiceAccount,
		"--target-namespace", g.Spec.TargetNamespace, "--sync-generation",
		strconv.FormatInt(g.Spec.ForceSyncGeneration, 10),
	}
	if targets := g.Spec.Targets; len(targets) > 0 {
		// What was decoded from JSON always encodes.
		r.targets, _ = json.Marshal(
			map[string][]runtime.RawExtension{"targets": targets, "targetRestrictions": targets})
	}

	paths := g.Spec.Paths
	if len(g.Spec.Bundles) > 0 {
		r.flags, paths = append(r.flags, drivenScan), nil
	}
	for _, bundle := range g.Spec.Bundles {
		paths = append(paths, strings.TrimSuffix(bundle.Base+":"+bundle.Options, ":"))
	}
	if len(paths) == 0 {
		paths = []string{"."}
	}
	for _, path := range paths {
		r.paths = append(r.paths, repoPath{filepath.Clean(strings.TrimLeft(path, "/")), path})
	}
	return &r
}
