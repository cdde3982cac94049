package sourceflags

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/bundleguard/bundleguard/internal/adminapi"
	"github.com/bundleguard/bundleguard/internal/cmd/cmdutil"
	"github.com/bundleguard/bundleguard/internal/config"
)

// Installed returns the entries of kinds in --config, or else those of the installed guard. A trace or a snapshot knows
// of none.
func (f *Flags) Installed(ctx context.Context) (entries []config.Declaration, known bool, err error) {
	var parsed *config.Config
	switch {
	case f.Simulated.File != "":
		parsed, err = config.Load(f.Simulated.File, nil)
	case f.Trace+f.Snapshot != "":
		return nil, false, nil
	case len(f.Guard.URLs) > 0:
		entries, err = declaredAt(ctx, f.Guard.URLs[0])
		return entries, true, err
	default:
		parsed, err = f.liveConfig(ctx)
	}
	if err != nil || parsed == nil {
		return nil, false, err
	}
	return parsed.Declared, true, nil
}

// liveConfig gives the defaults for a cluster with no guard, and nil if it cannot tell whether there is one. If the
// guard is in another namespace than the flag says, it corrects the flag.
func (f *Flags) liveConfig(ctx context.Context) (*config.Config, error) {
	cluster, err := f.Guard.Connect()
	if err != nil {
		return nil, err
	}
	live, _, err := cmdutil.LiveConfig(ctx, cluster, nil)
	if !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
		return live, err
	}
	switch namespace, hooksErr := cluster.RegisteredNamespace(ctx); {
	case namespace != "":
		f.Guard.GuardNamespace, cluster.GuardNamespace = namespace, namespace
		live, _, err = cmdutil.LiveConfig(ctx, cluster, nil)
		return live, err
	case apierrors.IsNotFound(err) && apierrors.IsNotFound(hooksErr):
		return config.Defaults(), nil
	case apierrors.IsNotFound(err):
		return nil, nil
	}
	return nil, err
}

func declaredAt(ctx context.Context, url string) (entries []config.Declaration, err error) {
	replica, err := adminapi.AtURL(url)
	if err != nil {
		return nil, err
	}
	status, err := replica.Status(ctx)
	for _, kind := range status.Kinds {
		entries = append(entries, kind.Entry)
	}
	return entries, err
}
