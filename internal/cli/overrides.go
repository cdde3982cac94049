package cli

import (
	"github.com/spf13/pflag"

	"github.com/bundleguard/bundleguard/internal/config"
)

// addOverrideFlags adds --mode, --noop-action and --size-limit.
func addOverrideFlags(flags *pflag.FlagSet, overrides config.Overrides) {
	addOverrideFlag(flags, overrides, "mode", "mode", "observe, warn or enforce")
	addOverrideFlag(flags, overrides, "noop-action", "noop.action", "absorb or reject")
	addOverrideFlag(flags, overrides, "size-limit", "size.limit", "a quantity such as 1.25Mi")
}

// addOverrideFlag adds one flag for the setting at key.
func addOverrideFlag(flags *pflag.FlagSet, overrides config.Overrides, name, key, values string) {
	flags.Func(
		name,
		"override the config's `"+key+"`: "+values,
		func(text string) error { return overrides.Set(key, text) },
	)
}
