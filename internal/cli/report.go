package cli

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/bundleguard/bundleguard/internal/diagnose/coverage"
	"github.com/bundleguard/bundleguard/internal/diagnose/source"
	"github.com/bundleguard/bundleguard/internal/diagnose/report"
	"github.com/bundleguard/bundleguard/internal/diagnose/top"
	"github.com/bundleguard/bundleguard/internal/diagnose/trail"
	"github.com/bundleguard/bundleguard/internal/record/audit"
	"github.com/bundleguard/bundleguard/internal/record/churn"
	"github.com/bundleguard/bundleguard/internal/server/admin"
	"github.com/bundleguard/bundleguard/internal/text/render"
	"github.com/bundleguard/bundleguard/internal/version"
)

type reportOptions struct {
	namespace   namespaceFlags
	guard       guardFlags
	sample      sampleFlags
	simulated   configFlags
	trace, file string
	limit       int
}

func newReportCommand() *cobra.Command {
	var o reportOptions
	cmd := &cobra.Command{
		Use:   "report",
		Short: "Write one HTML file for a support case",
		Long: `Writes one self-contained HTML file, with charts of bytes over time, the top objects, their causes and the
rejections. It holds names, paths and sizes, and no values. It works from the running guard, a sample or a trace.`,
		Example: `  # From the running guard
  bundleguard report -o report.html

  # With no guard installed
  bundleguard report --sample 5m

  # From recorded traffic
  bundleguard report --trace trace.jsonl.gz`,
		Args: cobra.NoArgs,
		RunE: o.run,
	}
	o.namespace.addTo(cmd)
	cmd.Flags().StringVarP(&o.file, "output", "o", "bundleguard-report.html", "the `FILE` to write, or - for standard output")
	cmd.Flags().StringVar(&o.trace, "trace", "", "replay this trace `FILE`, and ask no guard")
	cmd.Flags().IntVar(&o.limit, "limit", 15, "how many objects to show")
	o.sample.addTo(cmd)
	o.simulated.addTo(cmd)
	o.guard.addTo(cmd)
	return cmd
}

func (o *reportOptions) run(cmd *cobra.Command, _ []string) error {
	sampling, err := o.sample.wanted(cmd)
	switch {
	case err != nil:
		return err
	case o.limit < 1:
		return errors.New("--limit must be 1 or more")
	case o.trace != "" && (sampling || len(o.guard.urls) > 0):
		return errors.New("--trace, --sample and --url are three sources: give one of them")
	}
	if err := o.checkTarget(); err != nil {
		return err
	}

	content := report.Content{Namespace: o.namespace.selected(), Version: version.String()}
	var (
		guard   *source.Guard
		covered coverage.Coverage
	)
	switch {
	case sampling:
		guard, covered, err = o.sample.take(cmd, &o.guard.Flags, &o.simulated, content.Namespace)
	case o.trace != "":
		guard, covered, err = o.simulated.replay(cmd, o.trace)
	default:
		covered, err = o.askGuards(cmd, &content)
	}
	if err != nil {
		return err
	}
	if guard != nil {
		o.takeOffline(guard, &covered, &content)
	}
	content.Ranking, content.Made = top.Rank(content.Snapshot, covered, top.ByObject, o.limit), time.Now()
	return o.write(cmd, content)
}

func (o *reportOptions) query() churn.Query {
	return churn.Query{Namespace: o.namespace.selected(), Limit: max(o.limit, 10)}
}

func (o *reportOptions) askGuards(cmd *cobra.Command, content *report.Content) (covered coverage.Coverage, err error) {
	if err := refuseConfigFlags(cmd, "--sample or --trace"); err != nil {
		return covered, err
	}
	replicas, err := o.guard.replicas(cmd.Context())
	if err != nil {
		return covered, err
	}
	defer admin.CloseAll(replicas)
	if content.Snapshot, covered, err = top.FromGuards(cmd.Context(), replicas, o.query()); err != nil {
		return covered, err
	}
	rejected, err := trail.FromGuards(cmd.Context(), replicas, audit.Filter{Namespace: content.Namespace, Actions: rejections})
	if err != nil {
		return covered, err
	}
	content.Rejections = rejected.Records
	for _, gap := range rejected.Gaps {
		if !slices.Contains(covered.Gaps, gap) {
			covered.Gapf("In the rejections: %s", gap)
		}
	}
	if rejected.Since.Before(covered.Since) {
		covered.Notef("The rejections reach back to %s, since the audit file outlasts a restart.", render.Time(rejected.Since))
	}
	return covered, nil
}

func (o *reportOptions) takeOffline(guard *source.Guard, covered *coverage.Coverage, content *report.Content) {
	content.Snapshot = guard.Snapshot(o.query())
	latest, forgotten := guard.Rejections()
	filter := audit.Filter{Namespace: content.Namespace}
	content.Rejections = slices.DeleteFunc(latest, func(record audit.Record) bool { return !filter.Matches(&record) })
	if forgotten > 0 {
		covered.Gapf("The tables of rejections leave out the first %d. The charts and totals count them.", forgotten)
	}
}

// checkTarget fails before a sample is taken, and not after it.
func (o *reportOptions) checkTarget() error {
	if o.file == "-" {
		return nil
	}
	if slices.Contains([]string{formatTable, formatWide, formatJSON, formatYAML, formatCSV, "html"}, o.file) {
		return errors.New("a report is always HTML, and -o names its file, such as -o report.html; for data use `bundleguard top -o json`")
	}
	target, err := os.Stat(o.file)
	if trace, traceErr := os.Stat(o.trace); err == nil && traceErr == nil && os.SameFile(target, trace) {
		return errors.New("-o names the trace itself: choose another file")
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

func (o *reportOptions) write(cmd *cobra.Command, content report.Content) error {
	var page bytes.Buffer
	if err := report.Write(&page, content); err != nil {
		return err
	}
	notices := render.NewPage(cmd.ErrOrStderr())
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
