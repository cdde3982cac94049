package check

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/bundleguard/bundleguard/internal/admission/config"
	"github.com/bundleguard/bundleguard/internal/admission/policy"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/text/render"
)

// deploymentBytes is about the size of a BundleDeployment without Helm values or status.
const deploymentBytes = 2400

// judge adds to the guard's decision what the guard cannot see in a create: etcd's answer, the status, and the
// BundleDeployments to come.
func (o *Object) judge(d *policy.Decision, contents *fleet.Contents, settings config.Settings) {
	o.Verdict = OK
	o.judgeByGuard(d, settings)
	o.judgeByEtcd(d.Bytes+o.StatusBytes, settings)
	o.judgeValues(contents.DeployedValues, settings)

	switch {
	case d.Rule == policy.RuleSizeLimit:
		o.WaysOut = policy.WaysOut(d, contents, settings)
	case o.Verdict == Large, o.Verdict == TooLarge:
		o.WaysOut = contents.WaysOut(d.Kind)
	}
}

// find records a reason for a verdict. Nothing softens too-large.
func (o *Object) find(verdict Verdict, format string, args ...any) {
	if o.Verdict != TooLarge {
		o.Verdict = verdict
	}
	o.Reasons = append(o.Reasons, fmt.Sprintf(format, args...))
}

func (o *Object) judgeByGuard(d *policy.Decision, settings config.Settings) {
	room := policy.RoomForStatus(o.Size, settings)
	switch d.Rule {
	case policy.RuleExempt:
		o.find(Exempt, "The config exempts it.")
	case policy.RuleSizeException:
		o.find(Exempt, "It passes by an entry of size.exceptions, up to %s, and %s.", render.Bytes(o.Limit), room)
	case policy.RuleSizeWarning, policy.RuleEtcdLimit:
		o.find(Large, "That %s. The guard warns from %s, since etcd stores all of it again on every change, and the limit is %s.",
			room, render.Bytes(o.Warn), render.Bytes(o.Limit))
	case policy.RuleSizeLimit:
		outcome := "The guard would refuse to create it."
		if o.Mode != config.Enforce {
			outcome = fmt.Sprintf("The guard would refuse it in enforce mode; this config is in %s mode.", o.Mode)
		}
		if o.Stored {
			outcome += " In a cluster that already holds it at this size, it only gets warnings."
		}
		o.find(TooLarge, "That is %s over the limit of %s. %s", render.Bytes(o.Size-o.Limit), render.Bytes(o.Limit), outcome)
	}
}

func (o *Object) judgeByEtcd(bytes int64, settings config.Settings) {
	switch {
	case policy.OverEtcdLimit(bytes, settings):
		raise := "If the cluster has raised etcd's --max-request-bytes, say so with size.etcdLimit."
		if bytes > config.APIServerLimit || o.EtcdLimit == config.APIServerLimit {
			raise = fmt.Sprintf("Raising that does not help, since the API server sends etcd no more than %s.", render.Bytes(config.APIServerLimit))
		}
		o.find(TooLarge, "At %s in all, it does not fit in etcd's limit of %s, whatever the guard allows. %s", render.Bytes(bytes), render.Bytes(o.EtcdLimit), raise)
	case o.StatusBytes > 0 && policy.NearEtcdLimit(bytes, settings):
		o.find(Large, "With its status of %s, it is only %s below etcd's limit of %s. Past that, Fleet can no longer update it.",
			render.Bytes(o.StatusBytes), render.Bytes(o.EtcdLimit-bytes), render.Bytes(o.EtcdLimit))
	}
}

// judgeValues looks ahead to the BundleDeployments, which have their Helm values twice: as deployed and as staged.
func (o *Object) judgeValues(values int64, settings config.Settings) {
	limit := min(o.Limit, settings.EtcdLimit)
	if values > 0 && 2*values+deploymentBytes > limit {
		o.find(Large, "Before Fleet v0.12, each BundleDeployment holds its %s of Helm values twice, and would be refused for being over %s.",
			render.Bytes(values), render.Bytes(limit))
	}
	if 2*values > corev1.MaxSecretSize {
		o.find(Large, "From Fleet v0.12, each BundleDeployment keeps its %s of Helm values twice in one Secret, which takes only %s.",
			render.Bytes(values), render.Bytes(corev1.MaxSecretSize))
	}
}
