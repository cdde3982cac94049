package cmdutil

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/bundleguard/bundleguard/internal/kube"
)

// ConnectionFlags are kubectl's connection flags, and the namespace that the guard runs in.
type ConnectionFlags struct {
	// GuardNamespace is set by --guard-namespace.
	GuardNamespace string

	kubeconfig string
	overrides  clientcmd.ConfigOverrides
}

// AddTo adds the flags to a command. It leaves -n to the command, since what that selects differs between them.
func (f *ConnectionFlags) AddTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.kubeconfig, "kubeconfig", "", "kubeconfig file (default: $KUBECONFIG, then ~/.kube/config)")
	flags.StringVar(&f.overrides.CurrentContext, "context", "",
		"kubeconfig context; kubectl's other connection flags, such as --as and --token, work too")
	flags.StringVar(&f.GuardNamespace, "guard-namespace", kube.DefaultGuardNamespace,
		"namespace that the guard runs in")

	names := clientcmd.RecommendedConfigOverrideFlags("")
	names.CurrentContext = clientcmd.FlagInfo{}
	names.ContextOverrideFlags.Namespace = clientcmd.FlagInfo{}
	names.ClusterOverrideFlags.APIServer.ShortName = "s"
	rare := pflag.NewFlagSet("kubectl", pflag.ContinueOnError)
	clientcmd.BindOverrideFlags(&f.overrides, rare, names)
	rare.VisitAll(func(flag *pflag.Flag) { flag.Hidden = true })
	flags.AddFlagSet(rare)

	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("context", f.completeContext))
}

// AddGuardNamespaceShorthand makes -n and --namespace name the guard's namespace, for commands that are about the
// guard itself and have no other use for them. Call it after AddTo.
func (f *ConnectionFlags) AddGuardNamespaceShorthand(cmd *cobra.Command) {
	cmd.Flags().StringVarP(&f.GuardNamespace, "namespace", "n", kube.DefaultGuardNamespace, "same as --guard-namespace")
}

// loader has no cluster defaults. With kubectl's, a missing kubeconfig means dialling localhost:8080.
func (f *ConnectionFlags) loader() clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = f.kubeconfig
	rules.MigrationRules = nil
	rules.WarnIfAllMissing = false
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &f.overrides)
}

// Connect reads the kubeconfig and builds the clients. It sends nothing yet.
func (f *ConnectionFlags) Connect() (*kube.Cluster, error) {
	config, err := f.loader().ClientConfig()
	switch {
	case clientcmd.IsEmptyConfig(err):
		return nil, errors.New("no cluster is configured: pass --kubeconfig, " +
			"or set KUBECONFIG to the kubeconfig of Rancher's local cluster")
	case errors.Is(err, fs.ErrNotExist) && f.kubeconfig != "":
		return nil, fmt.Errorf("kubeconfig %s does not exist: check the path given to --kubeconfig", f.kubeconfig)
	case err != nil:
		return nil, fmt.Errorf("cannot use the kubeconfig: %w; check it with `kubectl config view`", err)
	}
	return kube.NewCluster(config, f.GuardNamespace)
}

func (f *ConnectionFlags) completeContext(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	config, err := f.loader().RawConfig()
	if err != nil {
		return nil, cobra.ShellCompDirectiveError
	}
	return slices.Sorted(maps.Keys(config.Contexts)), cobra.ShellCompDirectiveNoFileComp
}
