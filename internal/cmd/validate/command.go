// Package validate is `bundleguard validate`, which checks a config before it is installed.
package validate

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/bundleguard/bundleguard/internal/cmd/cmdutil"
	"github.com/bundleguard/bundleguard/internal/config"
)

type validateOptions struct {
	live   cmdutil.LiveFlags
	format cmdutil.Output
	strict bool
}

// NewCommand returns `bundleguard validate`.
func NewCommand() *cobra.Command {
	var o validateOptions
	cmd := &cobra.Command{
		Use:   "validate [FILE]",
		Short: "Check a config without starting the guard",
		Long: `Reads a config as the guard would, and warns of settings that are unlikely to do what was meant. FILE is
a config file, the chart's values or the guard's ConfigMap; - reads standard input.

It exits with 2 if the guard would not load the config, and with --strict with 1 if there is a warning.`,
		Example: `  # Before helm upgrade
  bundleguard validate values.yaml --strict

  # The config in the cluster
  bundleguard validate --live`,
		Args: cobra.MaximumNArgs(1),
		RunE: o.run,
	}
	cmd.Flags().BoolVar(&o.strict, "strict", false, "exit with 1 on a warning")
	o.live.AddTo(cmd)
	o.format.AddTo(cmd)
	return cmd
}

func (o *validateOptions) run(cmd *cobra.Command, names []string) error {
	if o.live.On == (len(names) == 1) {
		return errors.New("name one file, or - for standard input, or else pass --live")
	}
	result, err := o.validate(cmd, names)
	if err != nil {
		return err
	}
	return o.format.Conclude(cmd, result, o.strict && len(result.Warnings) > 0)
}

func (o *validateOptions) validate(cmd *cobra.Command, names []string) (*Validation, error) {
	if !o.live.On {
		return File(names[0], cmd.InOrStdin(), time.Now())
	}
	parsed, source, err := o.live.Load(cmd, nil)
	if err != nil {
		return nil, err
	}
	return Validate(source, config.ConfigMap, parsed, time.Now()), nil
}
