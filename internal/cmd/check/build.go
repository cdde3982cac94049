package check

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundleguard/bundleguard/internal/input"
	"github.com/bundleguard/bundleguard/internal/manifest"
	"github.com/bundleguard/bundleguard/internal/printers"
)

// noCluster is the kubeconfig for `fleet apply -o -`, which dials nothing but exits in silence without one. With this
// one it cannot reach the user's cluster either.
const noCluster = `{"apiVersion": "v1", "kind": "Config", "current-context": "none",
"contexts": [{"name": "none", "context": {"cluster": "none"}}],
"clusters": [{"name": "none", "cluster": {"server": "https://none.invalid"}}]}`

var (
	errNoBundle = errors.New("no Bundle comes of it, since it holds no fleet.yaml, chart or manifest")
	errMissing  = errors.New("there is no such file or directory")
)

// build is what Fleet's CLI makes of one checkout.
type build struct {
	*repo
	scratch scratch
	objects []built
	failed  []failure
	// plain are the paths with no fleet.yaml or Chart.yaml at their top.
	plain []repoPath
	// unmatched has the lines of each .fleetignore that match nothing.
	unmatched []unmatchedLines
}

// built is one object, and the path that it came from.
type built struct {
	*unstructured.Unstructured
	source string
}

// failure is a path that gave no Bundle.
type failure struct {
	repoPath
	err error
}

func (f failure) broken() bool {
	return !errors.Is(f.err, errNoBundle) && !errors.Is(f.err, errMissing)
}

// build has Fleet's CLI make the repo's Bundles at a commit. It leaves out the folders that were broken in another
// build, so that the two can be compared. It fails only if no path can be tried.
func (r *repo) build(ctx context.Context, commit string, other []failure) (*build, error) {
	if _, err := exec.LookPath("fleet"); err != nil {
		return nil, fmt.Errorf("%s is a directory, and Fleet's CLI is not on PATH to make its Bundles: "+
			"install it as fleet, or in %s run `fleet apply -o - %s %s | bundleguard check -`",
			r.paths[0].shown, r.workDir, r.name, r.paths[0].arg)
	}
	dir, err := os.MkdirTemp("", "bundleguard-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	b := &build{repo: r, scratch: scratch(dir)}
	if err := r.checkOut(ctx, commit, b.scratch); err != nil {
		return nil, fmt.Errorf("cannot copy %s for Fleet's CLI: %w", r.root, err)
	}
	err = errors.Join(os.MkdirAll(b.scratch.path(r.workDir), 0o700),
		os.WriteFile(filepath.Join(dir, "kubeconfig"), []byte(noCluster), 0o600),
		os.WriteFile(filepath.Join(dir, "targets"), b.targets, 0o600))
	if err != nil {
		return nil, err
	}
	files, err := os.OpenRoot(b.scratch.path(r.workDir))
	if err != nil {
		return nil, err
	}
	defer files.Close()

	leftOut := map[string]bool{}
	for _, f := range other {
		leftOut[f.arg] = f.broken()
	}
	for _, path := range b.paths {
		holds := func(name string) bool {
			_, err := files.Stat(filepath.Join(path.arg, name))
			return err == nil
		}
		if !slices.ContainsFunc([]string{"fleet.yaml", "fleet.yml", "Chart.yaml"}, holds) {
			b.plain = append(b.plain, path)
		}
		b.addPath(ctx, files, path, leftOut)
	}
	slices.SortFunc(b.objects, func(x, y built) int { return strings.Compare(x.GetName(), y.GetName()) })
	return b, ctx.Err()
}

// addPath builds a path in one run if it can. One broken folder fails that whole run, so then each folder with a
// fleet.yaml is built alone, deepest first, and the broken ones are taken out of the copy.
func (b *build) addPath(ctx context.Context, files *os.Root, path repoPath, leftOut map[string]bool) {
	pattern, driven := filepath.ToSlash(path.arg), slices.Contains(b.flags, drivenScan)
	if driven {
		pattern, _, _ = strings.Cut(pattern, ":")
	}
	matches, _ := fs.Glob(files.FS(), pattern) // A bad pattern matches nothing.
	if len(matches) == 0 {
		b.failed = append(b.failed, failure{path, errMissing})
		return
	}
	// This runs after the build, which may fetch a chart's dependencies into the folder.
	defer func() {
		for _, top := range matches {
			isBundle := driven || hasLooseManifests(files.FS(), top)
			b.unmatched = append(b.unmatched, findUnmatchedLines(files.FS(), top, isBundle)...)
		}
	}()
	var folders []string
	if !driven {
		folders = slices.DeleteFunc(bundleFolders(files.FS(), matches),
			func(folder string) bool { return folder == path.arg })
	}
	if !leftOut[path.arg] && !slices.ContainsFunc(folders, func(folder string) bool { return leftOut[folder] }) {
		switch err := b.apply(ctx, path); {
		case err == nil:
			return
		case len(folders) == 0:
			b.failed = append(b.failed, failure{path, err})
			return
		}
	}

	for _, folder := range slices.Backward(folders) {
		part := repoPath{folder, folder}
		if path.arg == "." {
			part.shown = filepath.Join(path.shown, folder)
		}
		broken := leftOut[folder]
		if !broken {
			broken = b.try(ctx, part)
		}
		if broken {
			_ = files.RemoveAll(folder) // If it stays, the next run reports it again.
		}
	}
	if left, _ := fs.Glob(files.FS(), pattern); !leftOut[path.arg] && len(left) > 0 {
		b.try(ctx, path)
	}
}

// try builds a part of a path, which need not make a Bundle, and reports whether it is broken.
func (b *build) try(ctx context.Context, part repoPath) (broken bool) {
	f := failure{part, b.apply(ctx, part)}
	broken = f.err != nil && f.broken()
	if broken {
		b.failed = append(b.failed, f)
	}
	return broken
}

// bundleFolders lists the folders that have a fleet.yaml, each before those in it.
func bundleFolders(files fs.FS, tops []string) (folders []string) {
	for _, top := range tops {
		// Fleet reports what cannot be read.
		_ = fs.WalkDir(files, top, func(name string, _ fs.DirEntry, _ error) error {
			if base := filepath.Base(name); base == "fleet.yaml" || base == "fleet.yml" {
				folders = append(folders, filepath.Dir(name))
			}
			return nil
		})
	}
	slices.Sort(folders)
	return slices.Compact(folders)
}

// apply runs Fleet's CLI on one path, and adds the objects that no other path has given.
func (b *build) apply(ctx context.Context, path repoPath) error {
	args := append([]string{"apply", "-o", "-"}, b.flags...)
	if b.targets != nil {
		args = append(args, "--targets-file", filepath.Join(string(b.scratch), "targets"))
	}
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "fleet", append(args, "--", b.name, path.arg)...)
	cmd.Dir, cmd.Stderr = b.scratch.path(b.workDir), &stderr
	// The commit label is the same in every build, and as long as a real one.
	cmd.Env = append(cmd.Environ(), "KUBECONFIG="+filepath.Join(string(b.scratch), "kubeconfig"),
		"COMMIT="+strings.Repeat("0", 40))
	stdout, err := cmd.StdoutPipe()
	err = cmp.Or(err, cmd.Start())
	if err != nil {
		return fmt.Errorf("cannot run `fleet apply`: %w", err)
	}
	text, _ := io.ReadAll(io.LimitReader(stdout, manifest.MaxBytes+1)) // Wait says why it broke off.
	stdout.Close()
	switch err := cmd.Wait(); {
	case len(text) > manifest.MaxBytes:
		return fmt.Errorf("its Bundles take more than the limit of %s: check its folders one by one",
			printers.Bytes(manifest.MaxBytes))
	case err != nil && strings.Contains(stderr.String(), "no resource found at the following paths"):
		return errNoBundle
	case err != nil:
		return fmt.Errorf("`fleet apply` failed (%w): %.500s", err,
			strings.ReplaceAll(lastError(stderr.String()), filepath.Join(string(b.scratch), "files"), ""))
	}

	objects, err := readObjects(&input.File{Reader: bytes.NewReader(text), Name: path.shown})
	for _, object := range objects {
		if b.namespace != "" {
			object.SetNamespace(b.namespace)
		}
		isSame := func(o built) bool { return o.GetKind() == object.GetKind() && o.GetName() == object.GetName() }
		if !slices.ContainsFunc(b.objects, isSame) {
			b.objects = append(b.objects, built{object, path.shown})
		}
	}
	return err
}

var loggedMessage = regexp.MustCompile(`level=fatal msg=(".*")`)

// lastError is the last line of Fleet's log, without its time and level.
func lastError(log string) string {
	log = strings.TrimSpace(log)
	line := log[strings.LastIndexByte(log, '\n')+1:]
	if quoted := loggedMessage.FindStringSubmatch(line); quoted != nil {
		if message, err := strconv.Unquote(quoted[1]); err == nil {
			return printers.Line(message)
		}
	}
	return cmp.Or(line, "it gave no reason")
}
