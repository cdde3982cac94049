package top

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/bundleguard/bundleguard/internal/cmd/cmdutil"
	"github.com/bundleguard/bundleguard/internal/printers"
)

const clearScreen = "\x1b[H\x1b[2J"

// watchFlags repeat a question until Ctrl-C.
type watchFlags struct {
	on       bool
	interval time.Duration
}

func (f *watchFlags) AddTo(cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&f.on, "watch", "w", false, "ask again and again, until Ctrl-C")
	cmdutil.DurationVar(cmd.Flags(), &f.interval, "interval", 3*time.Second,
		"with --watch, the pause between two answers")
}

func (f *watchFlags) check(cmd *cobra.Command) error {
	switch changed := cmd.Flags().Changed; {
	case !f.on && changed("interval"):
		return errors.New("--interval needs --watch")
	case f.on && f.interval <= 0:
		return errors.New("--interval takes a duration above zero, such as 5s")
	case f.on && (changed("snapshot") || changed("record")):
		return errors.New("--watch repeats a question to the guard or a sample, " +
			"and goes with neither --snapshot nor --record")
	}
	return nil
}

// repeat gives up only if the first round fails. After that a guard may be restarting, so a failure is only told.
func (f *watchFlags) repeat(cmd *cobra.Command, round func(first bool) error) error {
	if err := round(true); err != nil || !f.on {
		return err
	}
	for ctx := cmd.Context(); cmdutil.Sleep(ctx, f.interval); {
		if err := round(false); err != nil && ctx.Err() == nil {
			fmt.Fprintln(cmd.ErrOrStderr(), "error:", printers.Line(err.Error()))
		}
	}
	return nil
}
