package admission

import (
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Warn is what the audit calls a write that passed with a warning about its size.
const Warn Action = "warn"

// WarningRules are the rules of such a write.
var WarningRules = []Rule{RuleSizeWarning, RuleEtcdLimit, RuleSizeException, RuleSizeMoved}

// AuditedAs returns the outcome under which the audit lists the write. It lists none that simply passes.
func (d *Decision) AuditedAs() (outcome Outcome, isAudited bool) {
	if d.Action != Pass {
		return d.Outcome, true
	}
	return Outcome{Action: Warn, Enforced: true}, slices.Contains(WarningRules, d.Rule)
}

// AuditAnnotations returns what the API server's own audit event lacks of the decision, or nil. That event already has
// the time, the namespace and the writer. The package audit reads the annotations back.
func (d *Decision) AuditAnnotations() map[string]string {
	outcome, isAudited := d.AuditedAs()
	if !isAudited {
		return nil
	}
	annotations := map[string]string{
		// The event has only the resource's name for the kind, and no name for an object that gets a generated one.
		"kind":         d.Object.Kind,
		"name":         d.Object.Name,
		"action":       outcome.String(),
		"rule":         string(d.Rule),
		"class":        d.Class.String(),
		"mode":         string(d.Mode),
		"paths":        strings.Join(d.Paths, ","),
		"gitRepo":      d.Object.GitRepo,
		"helmOp":       d.Object.HelmOp,
		"bundle":       d.Object.Bundle,
		"cluster":      d.Object.Cluster,
		"commit":       d.Object.Commit,
		"fingerprint":  d.After.String(),
		"size":         strconv.FormatInt(d.Size, 10),
		"oldSize":      strconv.FormatInt(d.OldSize, 10),
		"sizeLimit":    strconv.FormatInt(d.SizeLimit, 10),
		"bytes":        strconv.FormatInt(d.Bytes, 10),
		"avoidedBytes": strconv.FormatInt(d.AvoidedBytes, 10),
	}
	if d.Request.Stored != nil {
		annotations["oldFingerprint"] = d.Before.String()
	}
	maps.DeleteFunc(annotations, func(_, value string) bool { return value == "" })
	return annotations
}
