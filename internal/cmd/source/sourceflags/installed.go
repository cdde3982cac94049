package sourceflags

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/bundleguard/bundleguard/internal/adminapi"
	"github.com/bundleguard/bundleguard/internal/cmd/cmdutil"
	"github.com/bundleguard/bundleguard/internal/config"
)

// Installed is what a printed rule must fit in with.
type Installed struct {
	// Kinds are the entries in force.
	Kinds []config.Declaration
	// NoQuota means that etcd.quota is none.
	NoQuota bool
}

// Installed reads --config, or else the config of the installed guard. It returns nil if that is not known, as for a
// trace or a snapshot.
func (f *Flags) Installed(ctx context.Context) (*Installed, error) {
	var parsed *config.Config
	var err error
	switch {
	case f.Simulated.File != "":
		parsed, err = config.Load(f.Simulated.File, nil)
	case f.Trace+f.Snapshot != "":
		return nil, nil
	case len(f.Guard.URLs) > 0:
		return installedAt(ctx, f.Guard.URLs[0])
	default:
		parsed, err = f.liveConfig(ctx)
	}
	if err != nil || parsed == nil {
		return nil, err
	}
	return &Installed{Kinds: parsed.Declared, NoQuota: parsed.EtcdQuota == config.NoQuota}, nil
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

func installedAt(ctx context.Context, url string) (*Installed, error) {
	replica, err := adminapi.AtURL(url)
	if err != nil {
		return nil, err
	}
	status, err := replica.Status(ctx)
	if err != nil {
		return nil, err
	}
	installed := &Installed{NoQuota: status.NoEtcdQuota}
	for _, kind := range status.Kinds {
		installed.Kinds = append(installed.Kinds, kind.Entry)
	}
	return installed, nil
}
