package check

import (
	"fmt"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/bundleguard/bundleguard/internal/admission"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/printers"
)

// judge adds to the guard's decision what the guard cannot see in a create: etcd's answer, the status, and the
// BundleDeployments to come. wasOver means that the base revision has the Bundle over the limit too.
func (o *Object) judge(d *admission.Decision, contents *fleet.Contents, settings config.Settings, wasOver bool) {
	o.Verdict = OK
	o.judgeByGuard(d, settings, wasOver)
	o.judgeByEtcd(d.Bytes+o.StatusBytes, settings)
	o.judgeValues(contents.DeployedValues, settings)

	switch {
	case d.Rule == admission.RuleSizeLimit:
		o.WaysOut = admission.WaysOut(d, contents, settings)
	case o.Verdict == Large, o.Verdict == TooLarge:
		o.WaysOut = contents.WaysOut(d.Kind)
	}
}

// find records a reason for a verdict. The gravest verdict stands.
func (o *Object) find(verdict Verdict, format string, args ...any) {
	if slices.Index(verdicts, verdict) > slices.Index(verdicts, o.Verdict) {
		o.Verdict = verdict
	}
	o.Reasons = append(o.Reasons, fmt.Sprintf(format, args...))
}

func (o *Object) judgeByGuard(d *admission.Decision, settings config.Settings, wasOver bool) {
	room := admission.RoomForStatus(o.Size, settings)
	switch d.Rule {
	case admission.RuleExempt:
		o.find(Exempt, "The config exempts it.")
	case admission.RuleSizeException:
		o.find(Exempt, "It passes by an entry of size.exceptions, up to %s, and %s.", printers.Bytes(o.Limit), room)
	case admission.RuleSizeWarning, admission.RuleEtcdLimit:
		o.find(Large,
			"That %s. The guard warns from %s, since etcd stores all of it again on every change, and the limit is %s.",
			room, printers.Bytes(o.Warn), printers.Bytes(o.Limit))
	case admission.RuleSizeLimit:
		if wasOver {
			o.find(Large, "It is over the limit of %s, as it is at the base revision. "+
				"A cluster that holds it already only gets warnings, "+
				"but the guard would refuse to create it.", printers.Bytes(o.Limit))
			return
		}
		outcome := "The guard would refuse to create it."
		if o.Mode != config.Enforce {
			outcome = fmt.Sprintf("The guard would refuse it in enforce mode; this config is in %s mode.", o.Mode)
		}
		if o.Stored {
			outcome += " In a cluster that already holds it at this size, it only gets warnings."
		}
		o.find(TooLarge, "That is %s over the limit of %s. %s", printers.Bytes(o.Size-o.Limit), printers.Bytes(o.Limit),
			outcome)
	}
}

func (o *Object) judgeByEtcd(bytes int64, settings config.Settings) {
	switch {
	case admission.OverEtcdLimit(bytes, settings):
		raise := "If the cluster has raised etcd's --max-request-bytes, say so with size.etcdLimit."
		if bytes > config.APIServerLimit || o.EtcdLimit == config.APIServerLimit {
			raise = fmt.Sprintf("Raising that does not help, since the API server sends etcd no more than %s.",
				printers.Bytes(config.APIServerLimit))
		}
		o.find(TooLarge, "At %s in all, it does not fit in etcd's limit of %s, whatever the guard allows. %s",
			printers.Bytes(bytes), printers.Bytes(o.EtcdLimit), raise)
	case o.StatusBytes > 0 && admission.NearEtcdLimit(bytes, settings):
		o.find(Large,
			"With its status of %s, it is only %s below etcd's limit of %s. Past that, Fleet can no longer update it.",
			printers.Bytes(o.StatusBytes), printers.Bytes(o.EtcdLimit-bytes), printers.Bytes(o.EtcdLimit))
	}
}

// judgeValues looks ahead to the BundleDeployments, which have their Helm values twice: as deployed and as staged.
func (o *Object) judgeValues(values int64, settings config.Settings) {
	limit := min(o.Limit, settings.EtcdLimit)
	if values > 0 && 2*values+deploymentBytes > limit {
		o.find(Large, "Before Fleet v0.12, each BundleDeployment holds its %s of Helm values twice, "+
			"and would be refused for being over %s.",
			printers.Bytes(values), printers.Bytes(limit))
	}
	if 2*values > corev1.MaxSecretSize {
		o.find(Large, "From Fleet v0.12, each BundleDeployment keeps its %s of Helm values twice in one Secret, "+
			"which takes only %s.",
			printers.Bytes(values), printers.Bytes(corev1.MaxSecretSize))
	}
}

// judgeUnstable takes the files that differ between two builds of the same checkout.
func (o *Object) judgeUnstable(differing []string) {
	o.Unstable = differing
	if len(differing) == 0 {
		// If the files are the same, the options differ, and those come from fleet.yaml.
		o.Unstable = []string{"fleet.yaml"}
	}
	remedy := "Pin or commit whatever is fetched or generated there."
	isDependency := func(name string) bool { return path.Base(name) == "Chart.lock" || isPackedChart(name) }
	if slices.ContainsFunc(differing, isDependency) {
		remedy = "Fleet fetches the chart's dependencies anew on each run. " +
			"Run `helm dependency update` on the chart, and commit Chart.lock and charts/."
	}
	o.find(Unstable, "Two builds of the same files differ in %s, "+
		"so every commit to the repo redeploys it on every cluster. %s", printers.Some(o.Unstable), remedy)
}

func isPackedChart(name string) bool { return path.Ext(name) == ".tgz" }

// judgeMove says why a Bundle that only has another name is held to the limit.
func (o *Object) judgeMove(from string) {
	if o.Verdict == TooLarge {
		o.find(TooLarge, "It is the Bundle %s under a new name, and so counts as new. Before Fleet v0.15 the guard "+
			"refuses it; later it passes with a warning. Keep the old name with `name: %[1]s` in its fleet.yaml, "+
			"or make room for the new one before you merge.", from)
	}
}
