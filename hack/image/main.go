// Command image wraps a static Linux binary in the same image as the Dockerfile does, and saves it as an archive that
// docker load, podman load, containerd, RKE2 and k3s take. The same binary always gives the same bytes.
//
// It is a module of its own, to keep its library out of the guard's dependencies.
package main

import (
	"archive/tar"
	"bytes"
	"debug/elf"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

var architectures = map[elf.Machine]string{elf.EM_X86_64: "amd64", elf.EM_AARCH64: "arm64"}

func main() {
	binary := flag.String("binary", "", "bundleguard, built for Linux with CGO_ENABLED=0")
	tag := flag.String("tag", "", "the image's name, such as localhost/bundleguard:0.3.0")
	out := flag.String("out", "", "the archive to write")
	flag.Parse()
	if err := run(*binary, *tag, *out); err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

func run(binaryFile, tagName, out string) error {
	if binaryFile == "" || tagName == "" || out == "" {
		return errors.New("-binary, -tag and -out are all needed")
	}
	tag, err := name.NewTag(tagName)
	if err != nil {
		return fmt.Errorf("%q is not an image's name: %w", tagName, err)
	}
	binary, err := os.ReadFile(binaryFile)
	if err != nil {
		return err
	}
	architecture, err := staticArchitecture(binary)
	if err != nil {
		return fmt.Errorf("%s: %w", binaryFile, err)
	}
	layer, err := layerOf(binary)
	if err != nil {
		return err
	}
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS:           "linux",
		Architecture: architecture,
		RootFS:       v1.RootFS{Type: "layers"},
		Config:       v1.Config{User: "65532:65532", Entrypoint: []string{"/bundleguard"}, Cmd: []string{"serve"}},
	})
	if err != nil {
		return err
	}
	image, err = mutate.AppendLayers(image, layer)
	if err != nil {
		return err
	}
	return tarball.WriteToFile(out, tag, image)
}

// staticArchitecture reads the architecture from the binary, so that the image cannot claim another.
func staticArchitecture(binary []byte) (string, error) {
	file, err := elf.NewFile(bytes.NewReader(binary))
	if err != nil {
		return "", fmt.Errorf("not a Linux binary: %w", err)
	}
	if slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return "", errors.New("dynamically linked, and the image has no C library: build it with CGO_ENABLED=0")
	}
	architecture, ok := architectures[file.Machine]
	if !ok {
		return "", fmt.Errorf("built for %s, not for amd64 or arm64", file.Machine)
	}
	return architecture, nil
}

func layerOf(binary []byte) (v1.Layer, error) {
	var files bytes.Buffer
	w := tar.NewWriter(&files)
	if err := w.WriteHeader(&tar.Header{Name: "bundleguard", Mode: 0o755, Size: int64(len(binary))}); err != nil {
		return nil, err
	}
	if _, err := w.Write(binary); err != nil {
		return nil, err
	}
	if err := w.Close(); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(files.Bytes())), nil }
	return tarball.LayerFromOpener(open, tarball.WithCompressedCaching)
}
