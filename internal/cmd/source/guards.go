package source

import (
	"context"
	"slices"
	"time"

	"github.com/bundleguard/bundleguard/internal/adminapi"
	"github.com/bundleguard/bundleguard/internal/admission"
	"github.com/bundleguard/bundleguard/internal/apimetrics"
	"github.com/bundleguard/bundleguard/internal/audit"
	"github.com/bundleguard/bundleguard/internal/churn"
	auditcmd "github.com/bundleguard/bundleguard/internal/cmd/audit"
	"github.com/bundleguard/bundleguard/internal/cmd/coverage"
	"github.com/bundleguard/bundleguard/internal/cmd/source/guardhistory"
	"github.com/bundleguard/bundleguard/internal/kube"
	"github.com/bundleguard/bundleguard/internal/printers"
)

// Guards is the running guard.
type Guards struct {
	Replicas func(context.Context) ([]*adminapi.Replica, error)
	// Cluster, if set, is asked how much etcd takes meanwhile.
	Cluster *kube.Cluster
}

// Ask asks all replicas, and merges their answers.
func (g Guards) Ask(ctx context.Context, question Question) (*Answer, error) {
	replicas, err := g.Replicas(ctx)
	if err != nil {
		return nil, err
	}
	defer adminapi.CloseAll(replicas)
	var activity *apimetrics.Activity
	start := time.Now()
	if g.Cluster != nil && question.Kind == "" {
		activity, _ = apimetrics.Watch(ctx, g.Cluster, growthSpan) // The guard's answer is whole without it.
	}
	answer, err := askChurn(ctx, replicas, question)
	if err != nil {
		return nil, err
	}
	answered := answering(replicas, answer.Coverage)
	answer.Guard = adminapi.AnyStatus(ctx, answered)
	if answer.Coverage.Complete && !slices.Contains(rolloutKinds, question.Kind) {
		answer.noteUnseen(activity, start)
	}
	answer.noteLowGroups(question.GroupBy)
	if question.Name != "" {
		answer.addBehind(ctx, answered, question.Query)
	} else {
		// An older guard has no history, and its answer is whole without one.
		answer.History, _ = guardhistory.Ask(ctx, answered, nil,
			guardhistory.Question{Namespace: question.Namespace, Kind: question.Kind})
	}
	if question.Rejections {
		err = answer.addRejections(ctx, replicas, audit.Filter{Namespace: question.Namespace})
	}
	return answer, err
}

// answering leaves out the replicas that were silent, so that nobody waits for them twice.
func answering(replicas []*adminapi.Replica, covered coverage.Coverage) []*adminapi.Replica {
	return slices.DeleteFunc(slices.Clone(replicas), func(r *adminapi.Replica) bool {
		return slices.ContainsFunc(covered.Replicas,
			func(asked coverage.Replica) bool { return asked.Name == r.Name && !asked.Answered })
	})
}

func (a *Answer) addRejections(ctx context.Context, replicas []*adminapi.Replica, filter audit.Filter) error {
	filter.Actions = admission.Outcomes(admission.Reject)
	rejected, err := auditcmd.FromGuards(ctx, replicas, filter)
	if err != nil {
		return err
	}
	a.Rejections = rejected.Records
	for _, gap := range rejected.Gaps {
		if !slices.Contains(a.Coverage.Gaps, gap) {
			a.Coverage.Gapf("In the rejections: %s", gap)
		}
	}
	if len(a.Rejections) > 0 && a.Rejections[0].Time.Before(a.Coverage.Since) {
		a.Coverage.Notef("The rejections reach back to %s, since their records outlast a restart.",
			printers.Time(a.Rejections[0].Time))
	}
	return nil
}

func askChurn(ctx context.Context, replicas []*adminapi.Replica, question Question) (*Answer, error) {
	query, shown := question.deep(), question.Limit
	covered := coverage.New(coverage.Guard)
	answers, err := adminapi.AskAll(replicas,
		func(r *adminapi.Replica) (churn.Stats, error) { return r.Churn(ctx, query) })
	if err != nil {
		return nil, err
	}

	var all []churn.Stats
	for _, answer := range answers {
		if answer.Err != nil {
			covered.Silent(answer.Replica, answer.Err)
		} else {
			covered.Answered(answer.Replica, answer.Value.Since, answer.Value.Until)
			all = append(all, answer.Value)
		}
	}
	covered.NoteLateReplicas()
	merged := churn.Merge(query, all...)
	if shown == 0 || shown > len(merged.Objects) {
		shown = len(merged.Objects)
	}
	for _, answer := range answers {
		if s := answer.Value; s.Matched > len(s.Objects) && !holdsAll(s.Objects, merged.Objects[:shown]) {
			covered.Gapf("%s sent only its top %d objects, so the figures of some below may be too low. "+
				"Narrow the question with -n.", answer.Replica, len(s.Objects))
		}
	}
	return &Answer{Churn: merged, Coverage: covered}, nil
}

func holdsAll(objects, wanted []churn.Object) bool {
	sent := make(map[string]bool, len(objects))
	for _, o := range objects {
		sent[o.ID()] = true
	}
	return !slices.ContainsFunc(wanted, func(o churn.Object) bool { return !sent[o.ID()] })
}
