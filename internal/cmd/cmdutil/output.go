package cmdutil

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/bundleguard/bundleguard/internal/printers"
)

// Choice is a flag that takes one of a few words.
type Choice struct {
	Value   string
	allowed []string
}

// AddTo adds the flag with the first allowed word as its default, and completes the words.
func (c *Choice) AddTo(cmd *cobra.Command, name, shorthand, usage string, allowed ...string) {
	c.Value, c.allowed = allowed[0], allowed
	cmd.Flags().VarP(c, name, shorthand, usage+": "+strings.Join(allowed, ", "))
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(name,
		cobra.FixedCompletions(allowed, cobra.ShellCompDirectiveNoFileComp)))
}

// String implements pflag.Value.
func (c *Choice) String() string { return c.Value }

// Type implements pflag.Value.
func (c *Choice) Type() string { return "string" }

// Set implements pflag.Value.
func (c *Choice) Set(value string) error {
	value = strings.ToLower(value)
	if !slices.Contains(c.allowed, value) {
		return fmt.Errorf("use one of %s", strings.Join(c.allowed, ", "))
	}
	c.Value = value
	return nil
}

// The values of -o.
const (
	FormatTable    = "table"
	FormatWide     = "wide"
	FormatJSON     = "json"
	FormatYAML     = "yaml"
	FormatCSV      = "csv"
	FormatRules    = "rules"
	FormatMarkdown = "markdown"
)

// Output is the -o flag.
type Output struct{ Choice }

// AddTo adds -o with the formats that every command has, and any more.
func (o *Output) AddTo(cmd *cobra.Command, more ...string) {
	o.Choice.AddTo(cmd, "output", "o", "output format",
		append([]string{FormatTable, FormatWide, FormatJSON, FormatYAML}, more...)...)
}

// printable is a command's result. Its JSON form is what -o json and -o yaml print.
type printable interface {
	Print(page *printers.Page, wide bool)
}

// Conclude prints a result, and ends the command with ErrFindings if something was found.
func (o *Output) Conclude(cmd *cobra.Command, result printable, found bool) error {
	if err := o.Print(cmd, result); err != nil || !found {
		return err
	}
	return ErrFindings
}

// Print prints a result as a table, JSON or YAML.
func (o *Output) Print(cmd *cobra.Command, result printable) error {
	switch o.Value {
	case FormatJSON:
		return printers.JSON(cmd.OutOrStdout(), result)
	case FormatYAML:
		return printers.YAML(cmd.OutOrStdout(), result)
	default:
		page := printers.NewPage(cmd.OutOrStdout())
		result.Print(page, o.Value == FormatWide)
		return page.Err()
	}
}

// Strings converts the values of a string type, for a flag's list of choices.
func Strings[Word ~string](all []Word) (texts []string) {
	for _, word := range all {
		texts = append(texts, string(word))
	}
	return texts
}

// IsTerminal reports whether a stream is a terminal.
func IsTerminal(out io.Writer) bool {
	file, isFile := out.(*os.File)
	return isFile && term.IsTerminal(int(file.Fd()))
}
