package audit

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/bundleguard/bundleguard/internal/admission"
	"github.com/bundleguard/bundleguard/internal/audit"
	"github.com/bundleguard/bundleguard/internal/cmd/cmdutil"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/fleet"
)

var (
	rejectingRules = []admission.Rule{
		admission.RuleChurnBudget,
		admission.RuleSizeLimit,
		admission.RuleNoop,
		admission.RuleCreateBudget,
		admission.RuleUpdateBudget,
	}
	auditedRules = slices.Concat(rejectingRules,
		[]admission.Rule{admission.RuleRelabel, admission.RuleSampleBudget, admission.RuleFlapping},
		admission.WarningRules, []admission.Rule{audit.RulePause, audit.RuleMode})
	// auditedActions holds what each word of --action stands for. With all, nothing is left out.
	auditedActions = map[string][]admission.Action{
		"reject": {admission.Reject}, "absorb": {admission.Absorb}, "defer": {admission.Defer},
		"warn":  {admission.Warn},
		"pause": {audit.Pause, audit.Resume}, "mode": {audit.SetMode},
	}
)

// auditFilterFlags select audit records.
type auditFilterFlags struct {
	cmdutil.NamespaceFlags
	since, until, object, writer string
	rules                        []string
	action                       cmdutil.Choice
}

func (f *auditFilterFlags) AddTo(cmd *cobra.Command) {
	f.NamespaceFlags.AddTo(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.since, "since", "",
		"only from this `TIME` on: an age such as 90m, 2d or 1w, a date in UTC, or RFC 3339")
	flags.StringVar(&f.until, "until", "", "only up to this `TIME`")
	flags.StringVar(&f.object, "object", "", "only this object: `KIND/NAME`, NAMESPACE/NAME or NAME")
	flags.StringVar(&f.writer, "writer", "", "only users whose name holds this `TEXT`")
	flags.StringSliceVar(&f.rules, "rule", nil,
		"only these `RULES`: "+strings.Join(cmdutil.Strings(auditedRules), ", "))
	f.action.AddTo(cmd, "action", "", "which records to list", "reject", "defer", "absorb", "warn", "pause", "mode",
		"all")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("rule",
		cobra.FixedCompletions(cmdutil.Strings(auditedRules), cobra.ShellCompDirectiveNoFileComp)))
}

// takeObjectFrom lets `audit bundle/shop` mean what it does for top, unless there is such a file. It returns the files.
func (f *auditFilterFlags) takeObjectFrom(args []string) []string {
	return slices.DeleteFunc(args, func(arg string) bool {
		ref, err := cmdutil.ParseRef(arg)
		_, statErr := os.Stat(arg)
		isFile := statErr == nil
		namesObject := err == nil && ref.Name != "" && (guarded(ref) || looksLikeKind(ref))
		if f.object != "" || isFile || !namesObject {
			return false
		}
		f.object = arg
		return true
	})
}

func guarded(r cmdutil.ObjectRef) bool {
	return config.Defaults().Kinds.Get(fleet.Group, r.Kind).Guarded()
}

// looksLikeKind holds for what the config can declare: ConfigMaps, and a kind with its group.
func looksLikeKind(r cmdutil.ObjectRef) bool {
	return strings.TrimSuffix(r.Kind, "s") == "configmap" || strings.Count(strings.Trim(r.Kind, "."), ".") >= 2
}

func (f *auditFilterFlags) build(actionGiven bool) (filter audit.Filter, err error) {
	filter = audit.Filter{Namespace: f.Selected(), Writer: f.writer}
	now := time.Now()
	filter.Since, err = cmdutil.ParseMoment("--since", f.since, now)
	if err != nil {
		return filter, err
	}
	filter.Until, err = cmdutil.ParseMoment("--until", f.until, now)
	if err != nil {
		return filter, err
	}
	if !filter.Until.IsZero() && filter.Until.Before(filter.Since) {
		return filter, errors.New("--until is before --since, so nothing can match")
	}
	for _, rule := range f.rules {
		if !slices.Contains(auditedRules, admission.Rule(rule)) {
			return filter, fmt.Errorf("--rule %s: use one of %s", rule,
				strings.Join(cmdutil.Strings(auditedRules), ", "))
		}
		filter.Rules = append(filter.Rules, admission.Rule(rule))
	}
	// A rule that never rejects would match nothing under the default action.
	neverRejects := func(rule admission.Rule) bool { return !slices.Contains(rejectingRules, rule) }
	if actionGiven || !slices.ContainsFunc(filter.Rules, neverRejects) {
		filter.Actions = admission.Outcomes(auditedActions[f.action.Value]...)
	}
	if f.object == "" {
		return filter, nil
	}

	ref, err := cmdutil.ParseRef(f.object)
	switch {
	case err != nil:
	case guarded(ref) || ref.Namespace != "":
		filter.Kind, filter.Name, filter.Namespace = ref.Kind, ref.Name, cmp.Or(ref.Namespace, filter.Namespace)
	case ref.Name == "":
		filter.Name = f.object
	default:
		filter.Place, filter.Name = ref.Kind, ref.Name
	}
	return filter, err
}
