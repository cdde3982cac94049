package server

import (
	"net/http"
	"time"

	"github.com/bundleguard/bundleguard/internal/admin"
	"github.com/bundleguard/bundleguard/internal/churn"
	"github.com/bundleguard/bundleguard/internal/metrics"
	"github.com/bundleguard/bundleguard/internal/policy"
	"github.com/bundleguard/bundleguard/internal/version"
)

// diagnosis is what the guard remembers for the commands that ask it.
type diagnosis struct {
	guard   *guard
	tracker *churn.Tracker
}

func newDiagnosis(g *guard) *diagnosis {
	return &diagnosis{guard: g, tracker: churn.New(g.options.TrackedObjects, time.Now)}
}

func (d *diagnosis) record(decision *policy.Decision) { d.tracker.Record(decision) }

func (d *diagnosis) busiest(n int) []metrics.Object {
	var objects []metrics.Object
	for _, o := range d.tracker.Busiest(n) {
		objects = append(objects, metrics.Object{
			Kind: o.Kind, Namespace: o.Namespace, Name: o.Name, Size: o.Size, StoredRate: o.StoredRate, AvoidedRate: o.AvoidedRate,
		})
	}
	return objects
}

func (d *diagnosis) table() metrics.Table { return d.tracker }

func (d *diagnosis) handler() http.Handler {
	g := d.guard
	sources := admin.Sources{
		Version: version.String(), Tracker: d.tracker, Audit: g.audit,
		Config: g.config.Current, ConfigProblem: g.config.Problem,
		Pause: g.cluster.Pause, CertificateExpiry: g.cluster.CertificateExpiry,
	}
	if g.options.AuditFile != "-" {
		sources.AuditFile = g.options.AuditFile
	}
	return admin.NewHandler(sources)
}
