package cli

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
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/printers"
)

var (
	rejectingRules = []admission.Rule{
		admission.RuleChurnBudget,
		admission.RuleSizeLimit,
		admission.RuleNoop,
		admission.RuleCreateBudget,
	}
	auditedRules = slices.Concat(
		rejectingRules,
		[]admission.Rule{admission.RuleRelabel, admission.RuleSampleBudget, admission.RuleFlapping},
		admission.WarningRules,
		[]admission.Rule{audit.RulePause, audit.RuleMode},
	)
	// auditedActions holds what each word of --action stands for. With all, nothing is left out.
	auditedActions = map[string][]admission.Action{
		"reject": {admission.Reject}, "absorb": {admission.Absorb}, "defer": {admission.Defer},
		"warn":  {admission.Warn},
		"pause": {audit.Pause, audit.Resume}, "mode": {audit.SetMode},
	}
)

// auditFilterFlags select audit records.
type auditFilterFlags struct {
	namespaceFlags
	since, until, object, writer string
	rules                        []string
	action                       choice
}

func (f *auditFilterFlags) addTo(cmd *cobra.Command) {
	f.namespaceFlags.addTo(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.since, "since", "",
		"only from this `TIME` on: an age such as 90m, 2d or 1w, a date in UTC, or RFC 3339")
	flags.StringVar(&f.until, "until", "", "only up to this `TIME`")
	flags.StringVar(&f.object, "object", "", "only this object: `KIND/NAME`, NAMESPACE/NAME or NAME")
	flags.StringVar(&f.writer, "writer", "", "only users whose name holds this `TEXT`")
	flags.StringSliceVar(&f.rules, "rule", nil, "only these `RULES`: "+strings.Join(words(auditedRules), ", "))
	f.action.addTo(cmd, "action", "", "which records to list", "reject", "defer", "absorb", "warn", "pause", "mode",
		"all")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("rule",
		cobra.FixedCompletions(words(auditedRules), cobra.ShellCompDirectiveNoFileComp)))
}

// takeObjectFrom lets `audit bundle/shop` mean what it does for top, unless there is such a file. It returns the files.
func (f *auditFilterFlags) takeObjectFrom(args []string) []string {
	return slices.DeleteFunc(args, func(arg string) bool {
		ref, err := parseRef(arg)
		if _, missing := os.Stat(
			arg,
		); f.object != "" || missing == nil || err != nil || ref.name == "" ||
			!ref.guarded() && !ref.looksLikeKind() {
			return false
		}
		f.object = arg
		return true
	})
}

func (r objectRef) guarded() bool { return config.Defaults().Kinds.Get(fleet.Group, r.kind).Guarded() }

// looksLikeKind holds for what the config can declare: ConfigMaps, and a kind with its group.
func (r objectRef) looksLikeKind() bool {
	return strings.TrimSuffix(r.kind, "s") == "configmap" || strings.Count(strings.Trim(r.kind, "."), ".") >= 2
}

func (f *auditFilterFlags) build(actionGiven bool) (filter audit.Filter, err error) {
	filter = audit.Filter{Namespace: f.selected(), Writer: f.writer}
	now := time.Now()
	if filter.Since, err = parseMoment("--since", f.since, now); err != nil {
		return filter, err
	}
	if filter.Until, err = parseMoment("--until", f.until, now); err != nil {
		return filter, err
	}
	if !filter.Until.IsZero() && filter.Until.Before(filter.Since) {
		return filter, errors.New("--until is before --since, so nothing can match")
	}
	for _, rule := range f.rules {
		if !slices.Contains(auditedRules, admission.Rule(rule)) {
			return filter, fmt.Errorf("--rule %s: use one of %s", rule, strings.Join(words(auditedRules), ", "))
		}
		filter.Rules = append(filter.Rules, admission.Rule(rule))
	}
	// A rule that never rejects would match nothing under the default action.
	if actionGiven ||
		!slices.ContainsFunc(
			filter.Rules,
			func(rule admission.Rule) bool { return !slices.Contains(rejectingRules, rule) },
		) {
		filter.Actions = admission.Outcomes(auditedActions[f.action.value]...)
	}
	if f.object == "" {
		return filter, nil
	}

	ref, err := parseRef(f.object)
	switch {
	case err != nil:
	case ref.guarded() || ref.namespace != "":
		filter.Kind, filter.Name, filter.Namespace = ref.kind, ref.name, cmp.Or(ref.namespace, filter.Namespace)
	case ref.name == "":
		filter.Name = f.object
	default:
		filter.Place, filter.Name = ref.kind, ref.name
	}
	return filter, err
}

// parseMoment reads an age or a time. Empty text is the zero time.
func parseMoment(flag, text string, now time.Time) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	if age, err := printers.ParseDuration(text); err == nil && age >= 0 {
		return now.Add(-age), nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if at, err := time.Parse(layout, text); err == nil {
			return at, nil
		}
	}
	return time.Time{}, fmt.Errorf("%s %s: use an age such as 90m, 2d or 1w, or a time such as 2026-01-31T09:30:00Z",
		flag, text)
}
