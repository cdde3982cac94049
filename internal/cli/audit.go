package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/bundleguard/bundleguard/internal/diagnose/trail"
	"github.com/bundleguard/bundleguard/internal/record/audit"
	"github.com/bundleguard/bundleguard/internal/server/admin"
)

type auditOptions struct {
	guard  guardFlags
	filter auditFilterFlags
	format output
	follow bool
	tail   int
}

func newAuditCommand() *cobra.Command {
	var o auditOptions
	cmd := &cobra.Command{
		Use:   "audit [FILE...]",
		Short: "List the writes that the guard rejected",
		Long: `Lists rejected writes, and in observe and warn mode those that would have been.

With no FILE it asks every replica of the guard. A FILE is an audit file or a pod's log, with any other lines mixed
in, and may be gzipped; - reads standard input.`,
		Example: `  # What was rejected in the last hour?
  bundleguard audit --since 1h

  # Watch one Bundle's rejections as they happen
  bundleguard audit --object bundle/shop --follow

  # Oversized Bundles, for a spreadsheet
  bundleguard audit --rule size-limit -o csv > oversized.csv

  # Read a pod's log from before it restarted
  kubectl logs -n bundleguard-system POD --previous | bundleguard audit -`,
		RunE: o.run,
	}
	o.filter.addTo(cmd)
	o.format.addTo(cmd, formatCSV)
	cmd.Flags().BoolVarP(&o.follow, "follow", "f", false, "keep printing records as they come; -o json then prints one to a line")
	cmd.Flags().IntVar(&o.tail, "tail", -1, "show only the last so many records so far; -1 for all")
	o.guard.addTo(cmd)
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("object", func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		return o.guard.completeObjects(cmd, nil, typed)
	}))
	return cmd
}

func (o *auditOptions) run(cmd *cobra.Command, args []string) error {
	files := o.filter.takeObjectFrom(args)
	filter, err := o.filter.build()
	if err != nil {
		return err
	}
	if len(files) > 0 && len(o.guard.urls) > 0 {
		return errors.New("--url asks a guard and a FILE is read from disk: give one of them")
	}
	out := newRecordStream(cmd, o.format.value)
	switch {
	case o.follow && len(files) > 0 && o.tail >= 0:
		return errors.New("--tail does not go with following a file: use --since")
	case o.follow && len(files) > 0:
		return trail.FollowFiles(cmd.Context(), files, cmd.InOrStdin(), filter, out)
	case o.follow:
		follower := trail.Follower{Discover: o.guard.replicas, Filter: filter, Tail: o.tail, Out: out}
		return follower.Run(cmd.Context())
	}

	var found *trail.Trail
	if len(files) > 0 {
		found, err = trail.FromFiles(files, cmd.InOrStdin(), filter)
	} else {
		found, err = o.guard.audit(cmd.Context(), filter)
	}
	if err != nil {
		return err
	}
	found.Tail(o.tail)
	if o.format.value != formatCSV {
		return o.format.print(cmd, found)
	}
	for _, line := range found.Preamble() {
		out.Notice(line)
	}
	return out.Records(found.Records)
}

func (f *guardFlags) audit(ctx context.Context, filter audit.Filter) (*trail.Trail, error) {
	replicas, err := f.replicas(ctx)
	if err != nil {
		return nil, err
	}
	defer admin.CloseAll(replicas)
	return trail.FromGuards(ctx, replicas, filter)
}
