package report

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/bundleguard/bundleguard/internal/churn"
	"github.com/bundleguard/bundleguard/internal/cmd/cmdutil"
	"github.com/bundleguard/bundleguard/internal/cmd/source"
	"github.com/bundleguard/bundleguard/internal/cmd/source/sourceflags"
	"github.com/bundleguard/bundleguard/internal/cmd/top"
	"github.com/bundleguard/bundleguard/internal/printers"
	"github.com/bundleguard/bundleguard/internal/version"
)

type reportOptions struct {
	namespace cmdutil.NamespaceFlags
	sources   sourceflags.Flags
	file      string
	limit     int
}

// NewCommand returns `bundleguard report`.
func NewCommand() *cobra.Command {
	var o reportOptions
	cmd := &cobra.Command{
		Use:   "report",
		Short: "Write one HTML file for a support case or a manager",
		Long: `Writes one self-contained HTML file, with charts of bytes over time, the top objects, their causes and
the rejections. It holds names, paths and sizes, and no values. It works from the running guard, a
sample, a trace or an etcd snapshot.

With --since it sums up the guard's history: what was avoided, refused and left unguarded, and etcd's size over time.`,
		Example: `  # From the running guard
  bundleguard report -o report.html

  # Last week, for a manager
  bundleguard report --since 1w -o last-week.html

  # With no guard installed
  bundleguard report --sample 5m

  # From recorded traffic
  bundleguard report --trace trace.jsonl.gz

  # From the history in an etcd snapshot
  bundleguard report --snapshot etcd-snapshot.zip`,
		Args: cobra.NoArgs,
		RunE: o.run,
	}
	o.namespace.AddTo(cmd)
	cmd.Flags().StringVarP(&o.file, "output", "o", "bundleguard-report.html",
		"the `FILE` to write, or - for standard output")
	cmd.Flags().StringVar(&o.sources.Trace, "trace", "", "replay this trace `FILE`, and ask no guard")
	cmd.Flags().IntVar(&o.limit, "limit", 15, "how many objects or GitRepos to show")
	o.sources.AddTo(cmd)
	return cmd
}

func (o *reportOptions) run(cmd *cobra.Command, _ []string) error {
	if o.limit < 1 {
		return errors.New("--limit must be 1 or more")
	}
	if err := o.checkTarget(); err != nil {
		return err
	}
	from, err := o.sources.Source(cmd)
	if err != nil {
		return err
	}
	query := churn.Query{Namespace: o.namespace.Selected(), Limit: o.limit}
	answer, err := from.Ask(cmd.Context(), source.Question{Query: query, Rejections: true})
	if err != nil {
		return err
	}
	content := Content{
		Ranking: top.Rank(answer, query), Stats: answer.Churn, Rejections: answer.Rejections,
		Namespace: query.Namespace, Limit: o.limit, Version: version.String(), Made: time.Now(),
	}
	if answer.Config != nil {
		content.EtcdBytes, content.Quota = answer.EtcdBytes, answer.Config.EtcdQuota
	}
	return o.write(cmd, content)
}

// checkTarget fails before a sample is taken, and not after it.
func (o *reportOptions) checkTarget() error {
	if o.file == "-" {
		return nil
	}
	if slices.Contains([]string{"table", "wide", "json", "yaml", "csv", "html"}, o.file) {
		return errors.New("a report is always HTML, and -o names its file, such as -o report.html; " +
			"for data use `bundleguard top -o json`")
	}
	target, err := os.Stat(o.file)
	for what, name := range map[string]string{
		"trace": cmp.Or(o.sources.Trace, o.sources.SaveTrace), "snapshot": o.sources.Snapshot,
	} {
		if other, otherErr := os.Stat(name); name == o.file ||
			err == nil && otherErr == nil && os.SameFile(target, other) {
			return fmt.Errorf("-o names the %s itself: choose another file", what)
		}
	}
	file, openErr := os.OpenFile(o.file, os.O_WRONLY|os.O_CREATE, 0o644)
	if openErr != nil {
		return fmt.Errorf("cannot write the report: %w; choose another file with -o", openErr)
	}
	file.Close()
	if err != nil {
		return os.Remove(o.file)
	}
	return nil
}

func (o *reportOptions) write(cmd *cobra.Command, content Content) error {
	var page bytes.Buffer
	if err := Write(&page, content); err != nil {
		return err
	}
	notices := printers.NewPage(cmd.ErrOrStderr())
	content.Ranking.PrintHead(notices)
	if o.file == "-" {
		_, err := page.WriteTo(cmd.OutOrStdout())
		return err
	}
	if err := os.WriteFile(o.file, page.Bytes(), 0o644); err != nil {
		return fmt.Errorf("cannot write the report: %w; choose another file with -o", err)
	}
	notices.Linef("Wrote %s.", o.file)
	return nil
}
