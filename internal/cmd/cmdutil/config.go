package cmdutil

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/bundleguard/bundleguard/internal/config"
)

// AddOverrideFlags adds --mode, --noop-action and --size-limit.
func AddOverrideFlags(flags *pflag.FlagSet, overrides config.Overrides) {
	AddOverrideFlag(flags, overrides, "mode", "mode", "observe, warn or enforce")
	AddOverrideFlag(flags, overrides, "noop-action", "noop.action", "absorb or reject")
	AddOverrideFlag(flags, overrides, "size-limit", "size.limit", "a quantity such as 1.25Mi")
}

// AddOverrideFlag adds one flag for the setting at key.
func AddOverrideFlag(flags *pflag.FlagSet, overrides config.Overrides, name, key, values string) {
	flags.Func(name, "override the config's `"+key+"`: "+values,
		func(text string) error { return overrides.Set(key, text) })
}

// ConfigFlags give the config of the guard that a command simulates.
type ConfigFlags struct {
	File      string
	Overrides config.Overrides
}

// ConfigFlagNames are the flags that AddTo adds.
var ConfigFlagNames = []string{"config", "mode", "noop-action", "size-limit"}

// AddTo adds --config and the flags that override it.
func (f *ConfigFlags) AddTo(cmd *cobra.Command) {
	f.AddFileTo(cmd)
	AddOverrideFlags(cmd.Flags(), f.Overrides)
}

// AddFileTo adds --config alone.
func (f *ConfigFlags) AddFileTo(cmd *cobra.Command) {
	f.Overrides = config.Overrides{}
	cmd.Flags().StringVar(&f.File, "config", "", "the guard's config `FILE` (default: the built-in settings)")
}

// Load reads the config, with the overrides applied.
func (f *ConfigFlags) Load() (*config.Config, error) { return config.Load(f.File, f.Overrides) }
