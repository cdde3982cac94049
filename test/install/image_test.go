package install_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"debug/elf"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bundleguard/bundleguard/test/tools"
)

// image is the archive as a container runtime would load it.
type image struct {
	Architecture, OS string
	Config           struct {
		User            string
		Entrypoint, Cmd []string
	}
	tags  []string
	files []string
	// root holds the unpacked files.
	root string
}

// loadImage builds the archive as `make image` does, but for this machine alone and with the tests' build cache.
var loadImage = sync.OnceValues(func() (*image, error) {
	root, err := tools.ModuleRoot()
	if err != nil {
		return nil, err
	}
	build := exec.Command(filepath.Join(root, "hack", "image.sh"))
	build.Env = append(os.Environ(), "DIST="+scratch, "ARCHES="+runtime.GOARCH, "BUILD_FLAGS=", "VERSION=", "IMAGE=")
	build.Stderr = os.Stderr
	printed, err := build.Output()
	if err != nil {
		return nil, fmt.Errorf("hack/image.sh: %w", err)
	}
	archive, err := os.ReadFile(strings.TrimSpace(string(printed)))
	if err != nil {
		return nil, err
	}
	return unpack(archive, filepath.Join(scratch, "root"))
})

func unpack(archive []byte, root string) (*image, error) {
	blobs := map[string][]byte{}
	err := untar(bytes.NewReader(archive), func(h *tar.Header, data []byte) error { blobs[h.Name] = data; return nil })
	if err != nil {
		return nil, err
	}
	var manifests []struct {
		Config           string
		RepoTags, Layers []string
	}
	if err := json.Unmarshal(blobs["manifest.json"], &manifests); err != nil || len(manifests) != 1 {
		return nil, errors.Join(fmt.Errorf("the archive lists %d images, want one", len(manifests)), err)
	}
	img := &image{tags: manifests[0].RepoTags, root: root}
	if err := errors.Join(json.Unmarshal(blobs[manifests[0].Config], img), os.Mkdir(root, 0o755)); err != nil {
		return nil, err
	}
	for _, layer := range manifests[0].Layers {
		files, err := gzip.NewReader(bytes.NewReader(blobs[layer]))
		if err != nil {
			return nil, err
		}
		err = untar(files, func(h *tar.Header, data []byte) error {
			img.files = append(img.files, fmt.Sprintf("%s %s", h.FileInfo().Mode(), h.Name))
			return os.WriteFile(filepath.Join(root, filepath.Base(h.Name)), data, h.FileInfo().Mode())
		})
		if err != nil {
			return nil, err
		}
	}
	return img, nil
}

func untar(r io.Reader, visit func(*tar.Header, []byte) error) error {
	for files := tar.NewReader(r); ; {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		data, err := io.ReadAll(files)
		if err := errors.Join(err, visit(header, data)); err != nil {
			return err
		}
	}
}

func (i *image) entrypoint() string { return filepath.Join(i.root, i.Config.Entrypoint[0]) }

func TestImageHoldsOneStaticBinaryAndIsNotRoot(t *testing.T) {
	t.Parallel()
	img, err := loadImage()
	require.NoError(t, err)
	if want := []string{"-rwxr-xr-x bundleguard"}; !slices.Equal(img.files, want) {
		t.Errorf("files = %q, want %q", img.files, want)
	}
	if img.OS != "linux" || img.Architecture != runtime.GOARCH || img.Config.User != "65532:65532" {
		t.Errorf("image is for %s/%s and user %q", img.OS, img.Architecture, img.Config.User)
	}

	binary, err := elf.Open(img.entrypoint())
	require.NoError(t, err)
	defer binary.Close()
	if libraries, err := binary.ImportedLibraries(); err != nil || len(libraries) > 0 {
		t.Errorf("the binary needs %q (%v)", libraries, err)
	}

	printed, err := exec.Command(img.entrypoint(), "version").Output()
	require.NoError(t, err)
	_, tag, _ := strings.Cut(img.tags[0], ":")
	if want := "bundleguard " + tag + "\n"; string(printed) != want {
		t.Errorf("version prints %q, want %q", printed, want)
	}
}

func TestDockerfileDescribesTheSameImage(t *testing.T) {
	t.Parallel()
	img, err := loadImage()
	require.NoError(t, err)
	dockerfile, err := os.ReadFile("../../Dockerfile")
	require.NoError(t, err)
	for _, line := range []string{
		"USER " + img.Config.User,
		fmt.Sprintf("ENTRYPOINT %q", img.Config.Entrypoint),
		fmt.Sprintf("CMD %q", img.Config.Cmd),
	} {
		if !slices.Contains(strings.Split(string(dockerfile), "\n"), line) {
			t.Errorf("the Dockerfile has no line %s", line)
		}
	}

	// A package outside the build's context would break docker build alone, which no test runs.
	ignore, err := os.ReadFile("../../.dockerignore")
	require.NoError(t, err)
	packages, err := exec.Command("go", "list", "-deps", "../../cmd/bundleguard").Output()
	require.NoError(t, err)
	for _, path := range strings.Fields(string(packages)) {
		if inModule, ok := strings.CutPrefix(path, "github.com/bundleguard/bundleguard/"); ok {
			if top, _, _ := strings.Cut(inModule, "/"); !slices.Contains(strings.Fields(string(ignore)), "!"+top) {
				t.Errorf(".dockerignore leaves out %s, which the binary needs", inModule)
			}
		}
	}
}
