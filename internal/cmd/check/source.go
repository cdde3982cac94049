package check

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundleguard/bundleguard/internal/cmd/cmdutil"
	"github.com/bundleguard/bundleguard/internal/input"
	"github.com/bundleguard/bundleguard/internal/manifest"
	"github.com/bundleguard/bundleguard/internal/printers"
)

// Run judges the objects in each file, and the Bundles that Fleet makes of each directory. An input that cannot be read
// hides no other: it becomes one of the result's Paths. Run fails only if there is nothing to judge.
func Run(ctx context.Context, names []string, stdin io.Reader, options Options) (*Result, error) {
	repos, fileNames, err := sortInputs(ctx, names, stdin, options)
	if err != nil {
		return nil, err
	}
	r := &Result{Objects: []Object{}}
	if options.Base != "" {
		r.Merge = &Merge{Base: options.Base, Changes: []Change{}}
	}
	for _, name := range fileNames {
		if err := r.addFile(name, stdin, options); err != nil {
			r.Paths = append(r.Paths, Path{name, Broken, err.Error()})
		}
	}
	pairs, err := revisionsOf(ctx, repos, options)
	if err != nil {
		return nil, err
	}
	for _, pair := range pairs {
		if err := r.addRepo(ctx, pair, options); err != nil {
			return nil, err
		}
	}
	if len(r.Objects) == 0 && (r.Merge == nil || len(r.Merge.Changes) == 0) {
		return nil, r.nothingToJudge()
	}
	return r, nil
}

func sortInputs(
	ctx context.Context,
	names []string,
	stdin io.Reader,
	options Options,
) (repos []*repo, fileNames []string, err error) {
	if options.GitRepoFile != "" {
		top := strings.Join(names, " ")
		if len(names) > 0 && !isDir(top) {
			return nil, nil, errors.New("a GitRepo's manifest lists the paths: " +
				"name only the directory at the top of the repo, or none")
		}
		repos, err = reposIn(ctx, options.GitRepoFile, stdin, top)
		return repos, nil, err
	}
	for _, name := range names {
		_, missing := os.Stat(name)
		switch {
		case name != input.Stdin && (isDir(name) || missing != nil && options.Base != ""):
			repos, err = addFolder(ctx, repos, name, options.GitRepo)
			if err != nil {
				return nil, nil, err
			}
		case options.Base != "":
			return nil, nil, fmt.Errorf("--base builds Bundles from Git, and %s is no directory: name directories, "+
				"or pass a GitRepo's manifest with --gitrepo", name)
		default:
			fileNames = append(fileNames, name)
		}
	}
	return repos, fileNames, nil
}

func (r *Result) nothingToJudge() error {
	var reasons []string
	for _, path := range r.Paths {
		reasons = append(reasons, path.Reason)
	}
	if len(reasons) > 0 {
		return errors.New(strings.Join(reasons, "; "))
	}
	return fmt.Errorf("found no Bundle in %s, and %s of other kinds: pass a directory, "+
		"the output of `fleet apply -o -` or `kubectl get bundles -o yaml`, "+
		"or a GitRepo's manifest with --gitrepo", printers.List(r.read), printers.Count(r.Skipped, "object"))
}

func (r *Result) addFile(name string, stdin io.Reader, options Options) error {
	file, err := input.OpenLimited(name, stdin, manifest.MaxBytes)
	if err != nil {
		return err
	}
	defer file.Close()
	r.read = append(r.read, file.Name)
	objects, err := readObjects(file)
	var all []built
	for _, object := range objects {
		all = append(all, built{object, file.Name})
	}
	bundles, bad := judgeAll(all, nil, options)
	r.add(bundles, len(all))
	return cmp.Or(err, bad)
}

var (
	// Helm reports its progress on Fleet's standard output, between the Bundles, and always ends with this line.
	helmSaving = regexp.MustCompile(`(?m)^Saving \d+ charts\r?$`)
	// helmLine starts as a sentence does, which no line of a Kubernetes object does.
	helmLine = regexp.MustCompile(`(?m)^(\.\.\.)?[A-Z].*$`)
)

// readObjects reads what Fleet's CLI or kubectl printed.
func readObjects(file *input.File) ([]*unstructured.Unstructured, error) {
	text, err := io.ReadAll(file)
	if err != nil {
		return nil, file.Broken(err)
	}
	if helmSaving.Match(text) {
		text = helmLine.ReplaceAll(text, nil)
	}
	objects, err := manifest.Read(&input.File{Reader: bytes.NewReader(text), Name: file.Name})
	if errors.Is(err, manifest.ErrEmpty) {
		// In CI, an empty pipe from a command that failed must not pass, whatever the other files hold.
		return nil, fmt.Errorf("found no Bundle in %s, which is empty: "+
			"`fleet apply -o -` prints nothing when it has no kubeconfig; "+
			"give it one, or let `bundleguard check DIR` run it", file.Name)
	}
	return objects, err
}

// addRepo builds the working tree, then the base if there is one, and then the working tree again.
func (r *Result) addRepo(ctx context.Context, pair revisions, options Options) (err error) {
	now, base := &build{}, &build{}
	if pair.now != nil {
		now, err = pair.now.build(ctx, workingTree, nil)
		if err != nil {
			return err
		}
	}
	firstBuilt := time.Now()
	if pair.base != nil {
		base, err = pair.base.build(ctx, pair.commit, now.failed)
		if err != nil {
			return err
		}
	}
	before, badBefore := judgeAll(base.objects, nil, options)
	after, bad := judgeAll(now.objects, before, options)
	if err := cmp.Or(bad, badBefore); err != nil {
		return err
	}
	if err := findUnstable(ctx, now, after, firstBuilt); err != nil {
		return err
	}
	if r.Merge != nil {
		r.Merge.add(compare(before, after), options)
	}
	if r.Merge != nil && pair.base == nil {
		r.Notes = append(r.Notes, fmt.Sprintf("The GitRepo %s is not in the repo at %s, so all its Bundles are new.",
			path.Join(pair.now.namespace, pair.now.name), r.Merge.Base))
	}
	r.read = append(r.read, cmp.Or(pair.now, pair.base).workDir)
	r.add(after, len(now.objects))
	r.addFailures(now, base)
	r.hintAtManifest(now)
	for _, u := range now.unmatched {
		// Two paths, or two GitRepos, may hold the same folder.
		if note := u.note(); !slices.Contains(r.Notes, note) {
			r.Notes = append(r.Notes, note)
		}
	}
	return nil
}

// findUnstable builds the same files again, and marks each Bundle that comes out differently.
func findUnstable(ctx context.Context, first *build, bundles []*bundle, firstBuilt time.Time) error {
	if len(bundles) == 0 {
		return nil
	}
	// A chart that Helm packs has the time in it, in whole seconds.
	hasPackedChart := func(b *bundle) bool { return slices.ContainsFunc(b.files.names(), isPackedChart) }
	if slices.ContainsFunc(bundles, hasPackedChart) {
		cmdutil.Sleep(ctx, time.Until(firstBuilt.Add(time.Second)))
	}
	second, err := first.build(ctx, workingTree, first.failed)
	if err != nil {
		return err
	}
	for _, b := range bundles {
		i := slices.IndexFunc(second.objects,
			func(o built) bool { return o.GetKind() == b.Kind && o.GetName() == b.Name })
		if i >= 0 && digestOf(second.objects[i].Unstructured) != b.digest {
			b.judgeUnstable(b.files.differing(unpack(resourcesOf(second.objects[i].Unstructured))))
		}
	}
	return nil
}

func (r *Result) addFailures(now, base *build) {
	for _, f := range now.failed {
		path := Path{f.shown, NoBundle, fmt.Sprintf("%s: %v", f.shown, f.err)}
		// A job passes over a path that is missing. One on the command line may be a typing error, unless the commit
		// deletes it.
		neverThere := errors.Is(f.err, errMissing) &&
			slices.ContainsFunc(base.failed, func(then failure) bool { return then == f })
		if f.broken() || neverThere && now.manifest == "" {
			path.Verdict = Broken
		}
		r.Paths = append(r.Paths, path)
	}
	for _, f := range base.failed {
		if f.broken() {
			r.Notes = append(r.Notes,
				fmt.Sprintf("%s does not build at %s, so its Bundles count as new: %v.", f.shown, r.Merge.Base, f.err))
		}
	}
}

// hintAtManifest suggests --gitrepo if Fleet has had to guess which Bundles a folder stands for.
func (r *Result) hintAtManifest(b *build) {
	for _, path := range b.plain {
		madeOne := slices.ContainsFunc(b.objects, func(o built) bool { return o.source == path.shown })
		if b.manifest == "" && madeOne {
			r.Notes = append(r.Notes, fmt.Sprintf("Fleet read the directory %q as one path of a GitRepo. "+
				"If your GitRepo lists other paths, it makes other Bundles, "+
				"of other sizes: pass its manifest with --gitrepo FILE.", path.shown))
			return
		}
	}
}
