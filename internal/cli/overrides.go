package config

import "github.com/spf13/pflag"

// Overrides are settings from the command line, by config key. They win over the file, in every namespace.
type Overrides map[string]string

// AddFlags adds --mode, --noop-action and --size-limit.
func (o Overrides) AddFlags(flags *pflag.FlagSet) {
	o.AddFlag(flags, "mode", "mode", "observe, warn or enforce")
	o.AddFlag(flags, "noop-action", "noop.action", "absorb or reject")
	o.AddFlag(flags, "size-limit", "size.limit", "a quantity such as 1.25Mi")
}

// AddFlag adds one flag for the setting at key.
func (o Overrides) AddFlag(flags *pflag.FlagSet, name, key, values string) {
	flags.Func(name, "override the config's `"+key+"`: "+values, func(text string) error {
		o[key] = text
		return settingKeys[key](&Settings{}, text)
	})
}
