package source

import (
	"context"
	"slices"
	"time"

	"github.com/bundleguard/bundleguard/internal/admission/policy"
	"github.com/bundleguard/bundleguard/internal/diagnose"
	"github.com/bundleguard/bundleguard/internal/diagnose/trail"
	"github.com/bundleguard/bundleguard/internal/kube"
	"github.com/bundleguard/bundleguard/internal/record/audit"
	"github.com/bundleguard/bundleguard/internal/record/churn"
	"github.com/bundleguard/bundleguard/internal/server/admin"
	"github.com/bundleguard/bundleguard/internal/text/render"
)

// Guards is the running guard.
type Guards struct {
	Replicas func(context.Context) ([]*admin.Replica, error)
	// Cluster, if set, is asked how much etcd takes meanwhile.
	Cluster *kube.Cluster
}

// Ask asks all replicas, and merges their answers.
func (g Guards) Ask(ctx context.Context, question Question) (*Answer, error) {
	replicas, err := g.Replicas(ctx)
	if err != nil {
		return nil, err
	}
	defer admin.CloseAll(replicas)
	var activity *Activity
	start := time.Now()
	if g.Cluster != nil && question.Kind == "" {
		activity, _ = WatchActivity(ctx, g.Cluster, growthSpan) // The guard's answer is whole without it.
	}
	answer, err := askChurn(ctx, replicas, question)
	if err != nil {
		return nil, err
	}
	if activity != nil && answer.Coverage.Complete {
		answer.noteOtherWriters(activity, start)
	}
	if !question.Rejections {
		return answer, nil
	}

	rejected, err := trail.FromGuards(ctx, replicas, audit.Filter{Namespace: question.Namespace, Actions: policy.Outcomes(policy.Reject)})
	if err != nil {
		return nil, err
	}
	answer.Rejections = rejected.Records
	for _, gap := range rejected.Gaps {
		if !slices.Contains(answer.Coverage.Gaps, gap) {
			answer.Coverage.Gapf("In the rejections: %s", gap)
		}
	}
	if rejected.Since.Before(answer.Coverage.Since) {
		answer.Coverage.Notef("The rejections reach back to %s, since the audit file outlasts a restart.", render.Time(rejected.Since))
	}
	return answer, nil
}

func askChurn(ctx context.Context, replicas []*admin.Replica, question Question) (*Answer, error) {
	query, shown := question.deep(), question.Limit
	covered := diagnose.NewCoverage(diagnose.Guard)
	answers, err := admin.AskAll(replicas, func(r *admin.Replica) (churn.Snapshot, error) { return r.Churn(ctx, query) })
	if err != nil {
		return nil, err
	}

	var snapshots []churn.Snapshot
	for _, answer := range answers {
		if answer.Err != nil {
			covered.Silent(answer.Replica, answer.Err)
		} else {
			covered.Answered(answer.Replica, answer.Value.Since, answer.Value.Until)
			snapshots = append(snapshots, answer.Value)
		}
	}
	covered.NoteLateReplicas()
	merged := churn.Merge(query, snapshots...)
	if shown == 0 || shown > len(merged.Objects) {
		shown = len(merged.Objects)
	}
	for _, answer := range answers {
		if s := answer.Value; s.Matched > len(s.Objects) && !holdsAll(s.Objects, merged.Objects[:shown]) {
			covered.Gapf("%s sent only its top %d objects, so the figures of some below may be too low. Narrow the question with -n.", answer.Replica, len(s.Objects))
		}
	}
	return &Answer{Churn: merged, Coverage: covered}, nil
}

func holdsAll(objects, wanted []churn.Object) bool {
	held := make(map[string]bool, len(objects))
	for _, o := range objects {
		held[o.ID()] = true
	}
	return !slices.ContainsFunc(wanted, func(o churn.Object) bool { return !held[o.ID()] })
}
