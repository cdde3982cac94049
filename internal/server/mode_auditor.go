package server

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/admission"
	"github.com/bundleguard/bundleguard/internal/audit"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/pause"
)

// modeAuditor audits what is done to the guard itself: pauses, their ends, and changes of mode. It polls, since a pause
// can end with no event.
type modeAuditor struct {
	config    func() *config.Config
	lastPause func() *pause.Pause
	kept      *audit.Store
	write     func(audit.Record)
	// namespace and replica name this process.
	namespace, replica string

	modes string
	// compared means that modes has been compared with what was last recorded before this process started.
	compared bool
	pauseID  uint64
	resumed  bool
}

func newModeAuditor(g *guard) *modeAuditor {
	replica, _ := os.Hostname() // In a pod it is the pod's name. A record can do without.
	return &modeAuditor{
		config: g.config.Current, lastPause: g.pause.Last, kept: g.kept, write: g.audit.Write,
		namespace: g.options.Cluster.namespace(), replica: replica, modes: describeModes(g.config.Current()),
	}
}

// Start polls until ctx ends.
func (a *modeAuditor) Start(ctx context.Context) error {
	wait.Until(func() { a.poll(time.Now()) }, pollEvery, ctx.Done())
	return nil
}

func (a *modeAuditor) poll(now time.Time) {
	if !a.compared && a.kept.Synced() {
		a.compared = true
		if a.lastRecordedModes() != fingerprint(a.modes) {
			a.writeModes(now, "started in mode "+a.modes)
		}
	}
	if before, modes := a.modes, describeModes(a.config()); modes != before {
		a.modes = modes
		a.writeModes(now, fmt.Sprintf("the config changed the mode from %s to %s", before, modes))
	}

	p := a.lastPause()
	if p == nil {
		return
	}
	if p.ID != a.pauseID {
		a.pauseID, a.resumed = p.ID, false
		record := a.pauseRecord(p, audit.Pause, p.Since, p.By, p.Reason)
		record.Mode, record.Until = string(config.Observe), p.Until.UTC()
		a.write(record)
	}
	switch {
	case a.resumed || p.ActiveAt(now):
		return
	case p.Resumed.IsZero():
		a.write(a.pauseRecord(p, audit.Resume, p.Until, "", "the pause ran out"))
	default:
		a.write(a.pauseRecord(p, audit.Resume, p.Resumed, p.ResumedBy, ""))
	}
	a.resumed = true
}

// lastRecordedModes takes the default for granted, so that a guard which has only ever enforced stores nothing.
func (a *modeAuditor) lastRecordedModes() string {
	records, _ := a.kept.Records()
	for _, record := range slices.Backward(records) {
		if record.Rule == audit.RuleMode {
			return record.Fingerprint
		}
	}
	return fingerprint(string(config.Enforce))
}

func (a *modeAuditor) writeModes(now time.Time, message string) {
	record := a.record(audit.SetMode, audit.RuleMode, now, message)
	record.Kind, record.Name, record.Fingerprint = "Replica", a.replica, fingerprint(a.modes)
	a.write(record)
}

func (a *modeAuditor) pauseRecord(
	p *pause.Pause,
	action admission.Action,
	at time.Time,
	by, message string,
) audit.Record {
	record := a.record(action, audit.RulePause, at, message)
	record.Kind, record.Name, record.Fingerprint = "ConfigMap", pause.ConfigMapName, dedupe.Fingerprint(p.ID).String()
	record.Writer = fmt.Sprintf("%.512s", by)
	return record
}

func (a *modeAuditor) record(action admission.Action, rule admission.Rule, at time.Time, message string) audit.Record {
	return audit.Record{
		Format: audit.Format, Time: at.UTC(), Action: admission.Outcome{Action: action, Enforced: true}, Rule: rule,
		Mode: string(a.config().Mode), Namespace: a.namespace, Message: fmt.Sprintf("%.1000s", message), Count: 1,
	}
}

// describeModes reads "enforce", or "enforce (observe for ConfigMap, warn in fleet-local)".
func describeModes(c *config.Config) string {
	var others []string
	for namespace, settings := range c.Namespaces {
		if settings.Mode != c.Mode {
			others = append(others, fmt.Sprintf("%s in %s", settings.Mode, namespace))
		}
	}
	for _, kind := range c.Declared {
		if kind.Mode != "" && kind.Mode != c.Mode {
			others = append(others, fmt.Sprintf("%s for %s", kind.Mode, kind.Name()))
		}
	}
	if others == nil {
		return string(c.Mode)
	}
	slices.Sort(others)
	return fmt.Sprintf("%s (%s)", c.Mode, strings.Join(others, ", "))
}

func fingerprint(text string) string { return dedupe.Fingerprint(xxhash.Sum64String(text)).String() }
