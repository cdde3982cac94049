package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bundleguard/bundleguard/internal/config"
)

// namespaceFlags are -n and -A. Unlike kubectl's, they default to all namespaces: the question is who fills etcd.
type namespaceFlags struct {
	name string
	all  bool
}

func (f *namespaceFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().StringVarP(&f.name, "namespace", "n", "",
		"only this namespace's objects, and the BundleDeployments of its Bundles")
	cmd.Flags().BoolVarP(&f.all, "all-namespaces", "A", false, "all namespaces, which is the default; overrides -n")
}

func (f *namespaceFlags) selected() string {
	if f.all {
		return ""
	}
	return f.name
}

// objectRef is KIND, KIND/NAME or KIND/NAMESPACE/NAME.
type objectRef struct{ kind, namespace, name string }

func parseRef(text string) (objectRef, error) {
	parts := strings.Split(text, "/")
	if len(parts) > 3 || slices.Contains(parts, "") {
		return objectRef{}, fmt.Errorf("%q names no object: write KIND/NAME, such as bundle/shop", text)
	}
	ref := objectRef{kind: strings.ToLower(parts[0])}
	if kind, found := config.Defaults().Kinds.Find(ref.kind); found && kind.Guarded() {
		ref.kind = kind.String()
	}
	if len(parts) > 1 {
		ref.name = parts[len(parts)-1]
	}
	if len(parts) == 3 {
		ref.namespace = parts[1]
	}
	return ref, nil
}
