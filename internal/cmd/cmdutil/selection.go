package cmdutil

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/printers"
)

// NamespaceFlags are -n and -A. Unlike kubectl's, they default to all namespaces: the question is who fills etcd.
type NamespaceFlags struct {
	name string
	all  bool
}

// AddTo adds the flags.
func (f *NamespaceFlags) AddTo(cmd *cobra.Command) {
	cmd.Flags().StringVarP(&f.name, "namespace", "n", "",
		"only this namespace's objects, and the BundleDeployments of its Bundles")
	cmd.Flags().BoolVarP(&f.all, "all-namespaces", "A", false, "all namespaces, which is the default; overrides -n")
}

// Selected returns the namespace, or "" for all.
func (f *NamespaceFlags) Selected() string {
	if f.all {
		return ""
	}
	return f.name
}

// ObjectRef is KIND, KIND/NAME or KIND/NAMESPACE/NAME.
type ObjectRef struct{ Kind, Namespace, Name string }

// ParseRef reads an argument that names a kind or an object.
func ParseRef(text string) (ObjectRef, error) {
	parts := strings.Split(text, "/")
	if len(parts) > 3 || slices.Contains(parts, "") {
		return ObjectRef{}, fmt.Errorf("%q names no object: write KIND/NAME, such as bundle/shop", text)
	}
	ref := ObjectRef{Kind: strings.ToLower(parts[0])}
	if kind, found := config.Defaults().Kinds.Find(ref.Kind); found && kind.Guarded() {
		ref.Kind = kind.String()
	}
	if len(parts) > 1 {
		ref.Name = parts[len(parts)-1]
	}
	if len(parts) == 3 {
		ref.Namespace = parts[1]
	}
	return ref, nil
}

// ParseMoment reads an age or a time. Empty text is the zero time.
func ParseMoment(flag, text string, now time.Time) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	if age, err := printers.ParseDuration(text); err == nil && age >= 0 {
		return now.Add(-age), nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if at, err := time.Parse(layout, text); err == nil {
			return at, nil
		}
	}
	return time.Time{}, fmt.Errorf("%s %s: use an age such as 90m, 2d or 1w, or a time such as 2026-01-31T09:30:00Z",
		flag, text)
}
