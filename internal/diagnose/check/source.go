package check

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/bundleguard/bundleguard/internal/text/input"
	"github.com/bundleguard/bundleguard/internal/text/manifest"
	"github.com/bundleguard/bundleguard/internal/text/render"
)

// Run judges the objects in each file, and the Bundles that Fleet makes of each directory.
func Run(ctx context.Context, names []string, stdin io.Reader, options Options) (*Result, error) {
	var (
		result  Result
		sources []string
	)
	for _, name := range names {
		file, err := open(ctx, name, stdin, options)
		if err != nil {
			return nil, err
		}
		if err := result.addFile(file, options); err != nil {
			return nil, err
		}
		sources = append(sources, file.Name)
	}
	if len(result.Objects) == 0 {
		return nil, fmt.Errorf("found no Bundle in %s, and %s of other kinds: pass a directory, or the output of `fleet apply -o -` or `kubectl get bundles -o yaml`",
			render.List(sources), render.Count(result.Skipped, "object"))
	}
	return &result, nil
}

func (r *Result) addFile(file *input.File, options Options) error {
	defer file.Close()
	objects, err := manifest.Read(file)
	if errors.Is(err, manifest.ErrEmpty) {
		// In CI, an empty pipe from a command that failed must not pass, whatever the other files hold.
		return fmt.Errorf("found no Bundle in %s, which is empty: `fleet apply -o -` prints nothing when it has no kubeconfig; "+
			"give it one, or let `bundleguard check DIR` run it", file.Name)
	}
	for _, object := range objects {
		if err == nil {
			err = r.add(file.Name, object, options)
		}
	}
	return err
}

func open(ctx context.Context, name string, stdin io.Reader, options Options) (*input.File, error) {
	if info, err := os.Stat(name); name == input.Stdin || err != nil || !info.IsDir() {
		return input.OpenLimited(name, stdin, manifest.MaxBytes)
	}
	return fleetApply(ctx, name, options)
}
