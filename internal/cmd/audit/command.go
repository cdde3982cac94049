package audit

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/bundleguard/bundleguard/internal/adminapi"
	"github.com/bundleguard/bundleguard/internal/admission"
	"github.com/bundleguard/bundleguard/internal/audit"
	"github.com/bundleguard/bundleguard/internal/cmd/cmdutil"
	"github.com/bundleguard/bundleguard/internal/printers"
)

const ungrouped = "none"

type auditOptions struct {
	guard   cmdutil.GuardFlags
	filter  auditFilterFlags
	format  cmdutil.Output
	groupBy cmdutil.Choice
	follow  bool
	tail    int
}

// NewCommand returns `bundleguard audit`.
func NewCommand() *cobra.Command {
	var o auditOptions
	cmd := &cobra.Command{
		Use:   "audit [FILE...]",
		Short: "List what the guard rejected, deferred, absorbed or warned of",
		Long: `Lists rejected writes, and in observe and warn mode those that would have been. --action picks others:
deferred and absorbed writes, size warnings and exceptions, pauses, and changes of mode.
For a refused commit it also names the Bundles that took it.

With no FILE it asks every replica of the guard. A FILE is an audit file, a pod's log or the API server's audit log,
with any other lines mixed in, and may be gzipped; - reads standard input.`,
		Example: `  # What was rejected in the last hour?
  bundleguard audit --since 1h

  # Watch one Bundle's rejections as they happen
  bundleguard audit --object bundle/shop --follow

  # For which GitRepos did the guard avoid most this week?
  bundleguard audit --since 1w --action all --group-by gitrepo

  # Who paused the guard?
  bundleguard audit --action pause

  # Oversized Bundles, for a spreadsheet
  bundleguard audit --rule size-limit -o csv > oversized.csv

  # Read a pod's log from before it restarted
  kubectl logs -n bundleguard-system POD --previous | bundleguard audit -`,
		RunE: o.run,
	}
	o.filter.AddTo(cmd)
	o.format.AddTo(cmd, cmdutil.FormatCSV)
	o.groupBy.AddTo(cmd, "group-by", "", "sum the records up by",
		append([]string{ungrouped}, slices.Sorted(maps.Keys(Groupings))...)...)
	cmd.Flags().BoolVarP(&o.follow, "follow", "f", false,
		"keep printing records as they come; -o json then prints one to a line")
	cmd.Flags().IntVar(&o.tail, "tail", -1, "show only the last so many records so far; -1 for all")
	o.guard.AddTo(cmd)
	completeObject := func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		return o.guard.CompleteObjects(cmd, nil, typed)
	}
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("object", completeObject))
	return cmd
}

func (o *auditOptions) run(cmd *cobra.Command, args []string) error {
	files := o.filter.takeObjectFrom(args)
	filter, err := o.filter.build(cmd.Flags().Changed("action"))
	if err != nil {
		return err
	}
	if len(files) > 0 && len(o.guard.URLs) > 0 {
		return errors.New("--url asks a guard and a FILE is read from disk: give one of them")
	}
	out := newRecordStream(cmd, o.format.Value)
	switch {
	case o.follow && o.groupBy.Value != ungrouped:
		return errors.New("--group-by does not go with --follow")
	case o.follow && len(files) > 0 && o.tail >= 0:
		return errors.New("--tail does not go with following a file: use --since")
	case o.follow && len(files) > 0:
		return FollowFiles(cmd.Context(), files, cmd.InOrStdin(), filter, out)
	case o.follow:
		follower := Follower{Discover: o.guard.Replicas, Filter: filter, Tail: o.tail, Out: out}
		return follower.Run(cmd.Context())
	}

	var found *Listing
	if len(files) > 0 {
		found, err = FromFiles(files, cmd.InOrStdin(), filter)
	} else {
		found, err = o.askGuards(cmd.Context(), filter)
	}
	if err != nil {
		return err
	}
	found.Tail(o.tail)
	if table := o.format.Value == cmdutil.FormatTable || o.format.Value == cmdutil.FormatWide; table {
		o.explain(found, cmd.Flags().Changed("action"))
	}
	return o.print(cmd, found, out)
}

// explain adds the notes that help a person to read the table.
func (o *auditOptions) explain(found *Listing, actionGiven bool) {
	if !actionGiven && len(o.filter.rules) == 0 {
		found.Notef("This lists rejections only. --action all adds deferred and absorbed writes, size warnings, " +
			"pauses and changes of mode.")
	}
	wasDeferred := func(r audit.Record) bool { return r.Action.Action == admission.Defer && r.Action.Enforced }
	if slices.ContainsFunc(found.Records, wasDeferred) {
		found.Notef("A deferred write got success and was not stored, " +
			"so its object is behind until a later write is. " +
			"`bundleguard top KIND/NAME` says whether it still is.")
	}
}

func (o *auditOptions) print(cmd *cobra.Command, found *Listing, out *recordStream) error {
	if o.format.Value == cmdutil.FormatCSV {
		for _, line := range found.Preamble() {
			out.Notice(line)
		}
	}
	switch grouped := o.groupBy.Value != ungrouped; {
	case grouped && o.format.Value == cmdutil.FormatCSV:
		return printers.CSV(cmd.OutOrStdout(), found.Summarize(o.groupBy.Value).CSV()...)
	case grouped:
		return o.format.Print(cmd, found.Summarize(o.groupBy.Value))
	case o.format.Value == cmdutil.FormatCSV:
		return out.Records(found.Records)
	case o.format.Value == cmdutil.FormatYAML:
		return found.YAML(cmd.OutOrStdout())
	default:
		return o.format.Print(cmd, found)
	}
}

func (o *auditOptions) askGuards(ctx context.Context, filter audit.Filter) (*Listing, error) {
	replicas, err := o.guard.Replicas(ctx)
	if err != nil {
		return nil, err
	}
	defer adminapi.CloseAll(replicas)
	return FromGuards(ctx, replicas, filter)
}
