package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bundleguard/bundleguard/internal/printers"
)

// choice is a flag that takes one of a few words.
type choice struct {
	value   string
	allowed []string
}

// addTo adds the flag with the first allowed word as its default, and completes the words.
func (c *choice) addTo(cmd *cobra.Command, name, shorthand, usage string, allowed ...string) {
	c.value, c.allowed = allowed[0], allowed
	cmd.Flags().VarP(c, name, shorthand, usage+": "+strings.Join(allowed, ", "))
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(name,
		cobra.FixedCompletions(allowed, cobra.ShellCompDirectiveNoFileComp)))
}

func (c *choice) String() string { return c.value }
func (c *choice) Type() string   { return "string" }

func (c *choice) Set(value string) error {
	if value = strings.ToLower(value); !slices.Contains(c.allowed, value) {
		return fmt.Errorf("use one of %s", strings.Join(c.allowed, ", "))
	}
	c.value = value
	return nil
}

const (
	formatTable = "table"
	formatWide  = "wide"
	formatJSON  = "json"
	formatYAML  = "yaml"
	formatCSV   = "csv"
	formatRules = "rules"
)

// output is the -o flag.
type output struct{ choice }

func (o *output) addTo(cmd *cobra.Command, more ...string) {
	o.choice.addTo(cmd, "output", "o", "output format",
		append([]string{formatTable, formatWide, formatJSON, formatYAML}, more...)...)
}

// printable is a command's result. Its JSON form is what -o json and -o yaml print.
type printable interface {
	Print(page *printers.Page, wide bool)
}

// conclude prints a result, and ends the command with errFindings if something was found.
func (o *output) conclude(cmd *cobra.Command, result printable, found bool) error {
	if err := o.print(cmd, result); err != nil || !found {
		return err
	}
	return errFindings
}

func (o *output) print(cmd *cobra.Command, result printable) error {
	switch o.value {
	case formatJSON:
		return printers.JSON(cmd.OutOrStdout(), result)
	case formatYAML:
		return printers.YAML(cmd.OutOrStdout(), result)
	default:
		page := printers.NewPage(cmd.OutOrStdout())
		result.Print(page, o.value == formatWide)
		return page.Err()
	}
}
