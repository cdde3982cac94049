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
	"github.com/bundleguard/bundleguard/internal/server/keep"
)

// switches audits what is done to the guard itself: pauses, their ends, and changes of mode. It polls, since a pause
// can end with no event.
type switches struct {
	config    func() *config.Config
	lastPause func() *pause.Pause
	kept      *keep.Store
	write     func(audit.Record)
	// namespace and replica name this process.
	namespace, replica string

	modes string
	// compared means that modes has been compared with what was last recorded before this process started.
	compared bool
	pauseID  uint64
	resumed  bool
}

func newSwitches(g *guard) *switches {
	replica, _ := os.Hostname() // In a pod it is the pod's name. A record can do without.
	return &switches{
		config: g.config.Current, lastPause: g.pause.Last, kept: g.kept, write: g.audit.Write,
		namespace: g.options.Cluster.namespace(), replica: replica, modes: describeModes(g.config.Current()),
	}
}

// Run polls until ctx ends.
func (s *switches) Run(ctx context.Context) {
	wait.Until(func() { s.poll(time.Now()) }, pollEvery, ctx.Done())
}

func (s *switches) poll(now time.Time) {
	if !s.compared && s.kept.Synced() {
		if s.compared = true; s.lastRecordedModes() != fingerprint(s.modes) {
			s.writeModes(now, "started in mode "+s.modes)
		}
	}
	if before, modes := s.modes, describeModes(s.config()); modes != before {
		s.modes = modes
		s.writeModes(now, fmt.Sprintf("the config changed the mode from %s to %s", before, modes))
	}

	p := s.lastPause()
	if p == nil {
		return
	}
	if p.ID != s.pauseID {
		s.pauseID, s.resumed = p.ID, false
		record := s.pauseRecord(p, audit.Pause, p.Since, p.By, p.Reason)
		record.Mode, record.Until = string(config.Observe), p.Until.UTC()
		s.write(record)
	}
	switch {
	case s.resumed || p.ActiveAt(now):
		return
	case p.Resumed.IsZero():
		s.write(s.pauseRecord(p, audit.Resume, p.Until, "", "the pause ran out"))
	default:
		s.write(s.pauseRecord(p, audit.Resume, p.Resumed, p.ResumedBy, ""))
	}
	s.resumed = true
}

// lastRecordedModes takes the default for granted, so that a guard which has only ever enforced stores nothing.
func (s *switches) lastRecordedModes() string {
	records, _ := s.kept.Records()
	for _, record := range slices.Backward(records) {
		if record.Rule == audit.RuleMode {
			return record.Fingerprint
		}
	}
	return fingerprint(string(config.Enforce))
}

func (s *switches) writeModes(now time.Time, message string) {
	record := s.record(audit.SetMode, audit.RuleMode, now, message)
	record.Kind, record.Name, record.Fingerprint = "Replica", s.replica, fingerprint(s.modes)
	s.write(record)
}

func (s *switches) pauseRecord(p *pause.Pause, action admission.Action, at time.Time, by, message string) audit.Record {
	record := s.record(action, audit.RulePause, at, message)
	record.Kind, record.Name, record.Fingerprint = "ConfigMap", pause.ConfigMapName, dedupe.Fingerprint(p.ID).String()
	record.Writer = fmt.Sprintf("%.512s", by)
	return record
}

func (s *switches) record(action admission.Action, rule admission.Rule, at time.Time, message string) audit.Record {
	return audit.Record{
		Format: audit.Format, Time: at.UTC(), Action: admission.Outcome{Action: action, Enforced: true}, Rule: rule,
		Mode: string(s.config().Mode), Namespace: s.namespace, Message: fmt.Sprintf("%.1000s", message), Count: 1,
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
