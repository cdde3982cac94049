package cmdutil

import (
	"time"

	"github.com/spf13/pflag"

	"github.com/bundleguard/bundleguard/internal/printers"
)

// duration is a flag that takes days and weeks as well as what Go's durations do.
type duration time.Duration

// DurationVar stands in for flags.DurationVar.
func DurationVar(flags *pflag.FlagSet, target *time.Duration, name string, value time.Duration, usage string) {
	*target = value
	flags.Var((*duration)(target), name, usage)
}

func (d *duration) Type() string { return "duration" }

// String gives 0 for zero, since that is the default which pflag leaves out of the help.
func (d *duration) String() string {
	if *d == 0 {
		return "0"
	}
	return time.Duration(*d).String()
}

func (d *duration) Set(text string) error {
	parsed, err := printers.ParseDuration(text)
	*d = duration(parsed)
	return err
}
