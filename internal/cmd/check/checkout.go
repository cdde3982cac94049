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
	"slices"
	"strings"
)

// workingTree stands for the files as they are, where a revision is expected.
const workingTree = ""

// tree is a part of the user's disk from which Bundles are built. Fleet's CLI writes a chart's dependencies into the
// folder that it reads, so it only ever gets a copy.
type tree struct {
	// root is the top of the Git repo. Outside Git it is the folder that the user named, and notGit says why.
	root, notGit string
}

// treeOf returns the tree that holds a folder, which may have been deleted.
func treeOf(ctx context.Context, dir string) tree {
	existing := dir
	for !isDir(existing) && existing != filepath.Dir(existing) {
		existing = filepath.Dir(existing)
	}
	top, err := git(ctx, existing, nil, "rev-parse", "--show-toplevel")
	if err != nil {
		return tree{dir, err.Error()}
	}
	if _, err := git(ctx, existing, nil, "check-ignore", "--quiet", dir); err == nil {
		return tree{dir, "Git ignores it"}
	}
	return tree{root: filepath.FromSlash(top)}
}

func isDir(name string) bool {
	info, err := os.Stat(name)
	return err == nil && info.IsDir()
}

// commit returns the full name of a revision.
func (t tree) commit(ctx context.Context, revision string) (string, error) {
	if t.notGit != "" {
		return "", fmt.Errorf("--base needs a Git repo, and %s is not part of one: %s", t.root, t.notGit)
	}
	commit, err := git(ctx, t.root, nil, "rev-parse", "--verify", "--quiet", "--end-of-options", revision+"^{commit}")
	if err != nil {
		return "", fmt.Errorf("--base %s is no commit of the repo in %s: fetch it first, "+
			"since a shallow clone has only the newest", revision, t.root)
	}
	return commit, nil
}

// scratch is a temporary folder in which each copied file has its absolute path. Relative paths therefore lead where
// they do on disk, and Bundles get the same names.
type scratch string

func (s scratch) path(original string) string {
	return filepath.Join(string(s), "files", original[len(filepath.VolumeName(original)):])
}

// checkOut copies the tree as a GitRepo's job would clone it at a commit, or after the working tree has been committed.
func (t tree) checkOut(ctx context.Context, commit string, to scratch) error {
	switch {
	case t.notGit != "":
		return errors.Join(copyFiles(ctx, t.root, to), linkOutsideFiles(t.root, to))
	case commit == workingTree:
		return copyUnignored(ctx, t.root, to)
	default:
		return copyCommit(ctx, t.root, commit, to)
	}
}

// copyUnignored copies the working tree. What a sparse checkout leaves off the disk is still part of the next commit,
// so that comes from Git's index.
func copyUnignored(ctx context.Context, root string, to scratch) error {
	names, err := git(ctx, root, nil, "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--deduplicate")
	for name := range strings.FieldsFuncSeq(names, isNUL) {
		if path := filepath.Join(root, name); isCheckout(path) {
			err = cmp.Or(err, copyUnignored(ctx, path, to))
		} else {
			err = cmp.Or(err, copyFiles(ctx, path, to))
		}
	}
	return cmp.Or(err, copySparse(ctx, root, to))
}

// isCheckout reports whether a folder is the top of a Git repo or of a submodule. A link to one is only a link.
func isCheckout(dir string) bool {
	info, err := os.Lstat(dir)
	_, missing := os.Stat(filepath.Join(dir, ".git"))
	return err == nil && info.IsDir() && missing == nil
}

func copySparse(ctx context.Context, root string, to scratch) error {
	// Each entry reads "TAG MODE HASH STAGE\tPATH", and the tag of one that is kept off the disk is S.
	entries, err := git(ctx, root, nil, "ls-files", "-z", "-t", "--stage")
	var absent strings.Builder
	for entry := range strings.FieldsFuncSeq(entries, isNUL) {
		staged, skipped := strings.CutPrefix(entry, "S ")
		if !skipped {
			continue
		}
		_, name, _ := strings.Cut(staged, "\t")
		if _, missing := os.Lstat(filepath.Join(root, name)); missing != nil {
			absent.WriteString(staged + "\x00")
		}
	}
	if err != nil || absent.Len() == 0 {
		return err
	}
	return copyIndex(ctx, root, to, absent.String(), "update-index", "-z", "--index-info")
}

// copyIndex fills an index of its own with a Git command and its input, and copies the files in it. The repo stays as
// it is.
func copyIndex(ctx context.Context, root string, to scratch, stdin string, fill ...string) error {
	index := filepath.Join(string(to), "index")
	defer os.Remove(index)
	env := []string{"GIT_INDEX_FILE=" + index}
	whole := []string{"-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false"}
	if _, err := gitWithInput(ctx, root, env, stdin, slices.Concat(whole, fill)...); err != nil {
		return err
	}
	_, err := git(ctx, root, env, append(whole, "checkout-index", "--all", "--prefix="+to.path(root)+"/")...)
	return err
}

// changedFiles returns the absolute names of the files in which the working tree differs from a commit.
func (t tree) changedFiles(ctx context.Context, commit string) (names []string, err error) {
	tracked, diffErr := git(ctx, t.root, nil, "diff-index", "-z", "--name-only", commit, "--")
	untracked, listErr := git(ctx, t.root, nil, "ls-files", "-z", "--others", "--exclude-standard")
	for name := range strings.FieldsFuncSeq(tracked+untracked, isNUL) {
		names = append(names, filepath.Join(t.root, name))
	}
	return names, cmp.Or(diffErr, listErr)
}

// copyCommit does not use `git archive`, which would leave out the files that are marked export-ignore. A clone has
// those.
func copyCommit(ctx context.Context, root, commit string, to scratch) error {
	if err := copyIndex(ctx, root, to, "", "read-tree", commit); err != nil {
		return err
	}
	// Each entry reads "MODE TYPE HASH\tPATH", and a submodule's type is commit.
	entries, err := git(ctx, root, nil, "ls-tree", "-r", "-z", commit)
	for entry := range strings.FieldsFuncSeq(entries, isNUL) {
		about, name, _ := strings.Cut(entry, "\t")
		_, pinned, isSubmodule := strings.Cut(about, " commit ")
		if isSubmodule && isCheckout(filepath.Join(root, name)) {
			err = cmp.Or(err, copyCommit(ctx, filepath.Join(root, name), pinned, to))
		}
	}
	return err
}

func isNUL(r rune) bool { return r == 0 }

// copyFiles copies a file, a link or a folder. One that has been deleted is no error.
func copyFiles(ctx context.Context, from string, to scratch) error {
	return filepath.WalkDir(from, func(name string, entry fs.DirEntry, err error) error {
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return nil
		case err != nil || ctx.Err() != nil:
			return cmp.Or(err, ctx.Err())
		case entry.IsDir() && (entry.Name() == ".git" || name == string(to)):
			return filepath.SkipDir
		case entry.IsDir():
			return os.MkdirAll(to.path(name), 0o700)
		}
		if err := os.MkdirAll(filepath.Dir(to.path(name)), 0o700); err != nil {
			return err
		}
		if target, err := os.Readlink(name); err == nil {
			return os.Symlink(target, to.path(name))
		}
		if !entry.Type().IsRegular() {
			return nil
		}
		return copyFile(name, to.path(name))
	})
}

func copyFile(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	// Where a link has replaced a folder, Git still lists the folder's files, and the copy's link may lead back to
	// them.
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}

// linkOutsideFiles lets a chart read a dependency such as file://../common. Outside Git nothing says where the repo
// ends, so what lies around the folder is linked and not copied.
func linkOutsideFiles(dir string, to scratch) error {
	if err := os.MkdirAll(filepath.Dir(to.path(dir)), 0o700); err != nil {
		return err
	}
	for parent := filepath.Dir(dir); parent != dir; dir, parent = parent, filepath.Dir(parent) {
		siblings, _ := os.ReadDir(parent) // Fleet says so if it needs one that is missing.
		for _, sibling := range siblings {
			name := filepath.Join(parent, sibling.Name())
			_ = os.Symlink(name, to.path(name)) // As above. The folder itself is there already.
		}
	}
	return nil
}

func git(ctx context.Context, dir string, env []string, args ...string) (string, error) {
	return gitWithInput(ctx, dir, env, "", args...)
}

func gitWithInput(ctx context.Context, dir string, env []string, stdin string, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "git", args...)
	cmd.Dir, cmd.Stdin, cmd.Stderr = dir, strings.NewReader(stdin), &stderr
	cmd.Env = append(cmd.Environ(), env...)
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("`git %s` failed: %.500s", strings.Join(args, " "),
			cmp.Or(strings.TrimSpace(stderr.String()), err.Error()))
	}
	return strings.TrimSuffix(string(out), "\n"), nil
}
