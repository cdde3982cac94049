// Package server is `bundleguard serve`: it puts the guard's parts together and runs them.
package server

import (
	"context"
	"io"
	"net/http"
	"regexp"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"go.uber.org/zap"
	utilrand "k8s.io/apimachinery/pkg/util/rand"

	"github.com/bundleguard/bundleguard/internal/admission/budget"
	"github.com/bundleguard/bundleguard/internal/admission/config"
	"github.com/bundleguard/bundleguard/internal/admission/policy"
	"github.com/bundleguard/bundleguard/internal/record/audit"
	"github.com/bundleguard/bundleguard/internal/record/churn"
	"github.com/bundleguard/bundleguard/internal/record/metrics"
	"github.com/bundleguard/bundleguard/internal/server/admin"
	"github.com/bundleguard/bundleguard/internal/server/allowance"
	"github.com/bundleguard/bundleguard/internal/server/events"
	"github.com/bundleguard/bundleguard/internal/server/incluster"
	"github.com/bundleguard/bundleguard/internal/server/keep"
	"github.com/bundleguard/bundleguard/internal/server/wake"
	"github.com/bundleguard/bundleguard/internal/version"
	"github.com/bundleguard/bundleguard/webhook"
)

// flushTimeout is how long a stuck output may hold up the exit.
const flushTimeout = 2 * time.Second

// guard is the running server's parts.
type guard struct {
	options  Options
	log      *zap.Logger
	registry *prometheus.Registry
	config   *reloader
	cluster  *incluster.Runtime
	audit    *audit.Log
	ledger   *budget.Ledger
	tracker  *churn.Tracker
	kept     *keep.Store
	// connections holds each listener's, by its name.
	connections map[string]*connections
	// events, waker and wakes are nil for a guard with no cluster.
	events *events.Sender
	waker  *wake.Waker
	wakes  *wake.APIServer
}

// Run serves until ctx ends, and then drains. The audit goes to stdout unless a file is named, and logs to stderr.
func Run(ctx context.Context, options Options, stdout, stderr io.Writer) error {
	if err := options.check(); err != nil {
		return err
	}
	if options.AuditFile == "-" {
		options.AuditFile = ""
	}
	logLines := newSpool(stderr)
	defer logLines.Flush(flushTimeout)
	g := &guard{
		options:  options,
		log:      newLogger(logLines),
		registry: prometheus.NewRegistry(),
		ledger:   budget.NewLedger(options.TrackedObjects),
		tracker:  churn.New(options.TrackedObjects, time.Now),
		connections: map[string]*connections{
			"hooks": newConnections(maxHookConnections), "metrics": newConnections(maxOtherConnections), "admin": newConnections(maxOtherConnections),
		},
	}

	var err error
	if g.config, err = newReloader(options.ConfigFile, options.Overrides, g.log); err != nil {
		return err
	}
	if g.cluster, err = incluster.New(options.Cluster, g.log); err != nil {
		return err
	}
	forKept, forEvents := allowance.New(allowance.ForAudit, options.Replicas), allowance.New(allowance.ForEvents, options.Replicas)
	g.kept = keep.New(nil, forKept, g.log)
	if g.cluster.Client != nil {
		core := g.cluster.Client.CoreV1()
		g.kept = keep.New(core.ConfigMaps(g.cluster.Namespace), forKept, g.log)
		g.events = events.New(core.Events("").CreateWithEventNamespaceWithContext, forEvents, g.log)
		g.wakes = wake.NewAPIServer(g.cluster.Client, g.cluster.Namespace)
		g.waker = wake.New(wake.Options{
			Cluster: g.wakes, Key: utilrand.String(10), Config: g.config.Current, Paused: g.paused,
			Replicas: options.Replicas, Now: time.Now, Log: g.log,
		})
	}
	if options.AuditFile != "" {
		if stdout, err = audit.OpenFile(options.AuditFile); err != nil {
			return err
		}
	}
	auditLines := newSpool(stdout)
	defer auditLines.Flush(flushTimeout)
	g.audit = audit.NewLog(auditLines)
	g.audit.Keep = g.kept.Add
	defer g.audit.Flush()

	closed := map[string]func() uint64{}
	for name, open := range g.connections {
		closed[name] = open.Closed
	}
	g.registry.MustRegister(
		// Resident memory rises to GOMEMLIMIT before garbage is collected, so only the live heap says what the guard needs.
		collectors.NewGoCollector(collectors.WithGoCollectorRuntimeMetrics(collectors.GoRuntimeMetricsRule{Matcher: regexp.MustCompile(`^/gc/heap/live:bytes$`)})),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		&metrics.State{
			Version: version.String(), Config: g.config.Current, ConfigProblem: g.config.Problem, Mode: g.mode, Paused: g.paused,
			CertificateExpiry: g.cluster.CertificateExpiry, Budgets: g.ledger, Churn: g.tracker,
			Dropped: map[string]func() uint64{"audit": auditLines.Dropped, "log": logLines.Dropped},
			Closed:  closed, Registered: g.cluster.Registration.Registered,
		},
		metrics.OwnWrites("audit", forKept.Spent), metrics.OwnWrites("event", forEvents.Spent),
		wake.Collector{Status: g.waker.Status, Config: g.config.Current},
	)
	return g.serve(ctx)
}

func (g *guard) paused() bool {
	paused, _ := g.cluster.Pause()
	return paused
}

// mode returns the mode in force outside namespaces that have their own.
func (g *guard) mode() config.Mode {
	if g.paused() {
		return config.Observe
	}
	return g.config.Current().Mode
}

func (g *guard) hooks() webhook.Hooks {
	writes := metrics.NewWrites(g.registry)
	engine := &policy.Engine{
		Config: g.config.Current, Ledger: g.ledger, Now: time.Now, Paused: g.paused, Replicas: g.options.Replicas,
	}
	if g.waker != nil {
		engine.Waker = g.waker
	}
	return webhook.Wire(engine, policy.Observer{
		Decided: func(d *policy.Decision, took time.Duration) {
			if g.waker != nil {
				g.waker.Record(d)
				g.events.Record(d)
			}
			writes.Decided(d, took)
			g.tracker.Record(d)
			g.audit.Record(d)
		},
		Failed: func(failure policy.Failure, err error) {
			writes.Failed(failure)
			g.log.Warn("let a write through unjudged", zap.String("reason", string(failure)), zap.Error(err))
		},
	})
}

func (g *guard) admin() http.Handler {
	return admin.NewHandler(admin.Sources{
		Version: version.String(), Tracker: g.tracker, Audit: g.audit, Kept: g.kept, AuditFile: g.options.AuditFile,
		Config: g.config.Current, ConfigProblem: g.config.Problem,
		Replicas: g.options.Replicas, Wakes: g.waker.Status,
		Pause: g.cluster.Pause, CertificateExpiry: g.cluster.CertificateExpiry,
	})
}
