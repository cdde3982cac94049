// Package server is `bundleguard serve`: it puts the guard's parts together and runs them.
package server

import (
	"context"
	"io"
	"regexp"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"go.uber.org/zap"

	"github.com/bundleguard/bundleguard/internal/admission"
	"github.com/bundleguard/bundleguard/internal/audit"
	"github.com/bundleguard/bundleguard/internal/budget"
	"github.com/bundleguard/bundleguard/internal/churn"
	"github.com/bundleguard/bundleguard/internal/cmstore"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/events"
	"github.com/bundleguard/bundleguard/internal/history"
	"github.com/bundleguard/bundleguard/internal/metrics"
	"github.com/bundleguard/bundleguard/internal/wake"
	"github.com/bundleguard/bundleguard/webhook"
)

const liveHeap = "/gc/heap/live:bytes"

// flushTimeout is how long a stuck output may hold up the exit.
const flushTimeout = 2 * time.Second

// guard is the running server's parts.
type guard struct {
	environment
	options  Options
	log      *zap.Logger
	registry *prometheus.Registry
	config   *reloader
	audit    *audit.Log
	ledger   *budget.Ledger
	engine   *admission.Engine
	fullness *fullness
	tracker  *churn.Tracker
	kept     *audit.Store
	history  *history.Recorder

	logLines, auditLines *asyncWriter
	forKept, forEvents   *budget.Allowance
	// connections holds each listener's, by its name.
	connections map[string]*connections
	// events, waker and behind are nil for a guard with no cluster.
	events *events.Queue
	waker  *wake.Waker
	behind *cmstore.Store
}

// Run serves until ctx ends, and then drains. The audit goes to stdout unless a file is named, and logs to stderr.
func Run(ctx context.Context, options Options, stdout, stderr io.Writer) error {
	if err := options.check(); err != nil {
		return err
	}
	if options.AuditFile == "-" {
		options.AuditFile = ""
	}
	g := &guard{
		options:   options,
		logLines:  newAsyncWriter(stderr),
		registry:  prometheus.NewRegistry(),
		ledger:    budget.NewLedger(options.TrackedObjects),
		tracker:   churn.New(options.TrackedObjects, time.Now),
		forKept:   budget.NewAllowance(budget.ForAudit, options.Replicas),
		forEvents: budget.NewAllowance(budget.ForEvents, options.Replicas),
		connections: map[string]*connections{
			"hooks": newConnections(maxHookConnections), "metrics": newConnections(maxOtherConnections),
			"admin": newConnections(maxOtherConnections),
		},
	}
	g.log = newLogger(g.logLines)
	defer g.logLines.Flush(flushTimeout)

	var err error
	g.config, err = newReloader(options.ConfigFile, options.Overrides, g.log)
	if err != nil {
		return err
	}
	g.environment, err = newEnvironment(options.Cluster, g.log)
	if err != nil {
		return err
	}
	g.kept = audit.NewStore(nil, g.forKept, time.Now, g.log)
	recorderOptions := history.Options{
		Allowance: budget.NewAllowance(budget.ForHistory, options.Replicas),
		State:     g.state,
		Now:       time.Now,
		Log:       g.log,
	}
	if g.cluster != nil {
		recorderOptions.ConfigMaps = g.cluster.ConfigMaps()
		g.kept = audit.NewStore(g.cluster.ConfigMaps(), g.forKept, time.Now, g.log)
		// The recorder outlasts ctx, since reviews go on through the shutdown delay.
		recording, stop := context.WithCancel(context.WithoutCancel(ctx))
		defer stop()
		g.events = events.NewQueue(events.NewRecorder(recording, g.cluster.Core.Events(""), g.forEvents), g.forEvents)
		g.newWaker()
	}
	g.history = history.NewRecorder(recorderOptions)
	g.newEngine()

	flush, err := g.openAudit(stdout)
	if err != nil {
		return err
	}
	defer flush()

	g.registry.MustRegister(
		// Resident memory takes in garbage and the binary's pages, so only the live heap says what the guard needs.
		collectors.NewGoCollector(
			collectors.WithGoCollectorRuntimeMetrics(
				collectors.GoRuntimeMetricsRule{Matcher: regexp.MustCompile("^" + liveHeap + "$")},
			),
		),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		metrics.Collector(g.scrape),
	)
	return g.serve(ctx)
}

// mode returns the mode in force outside namespaces that have their own.
func (g *guard) mode() config.Mode {
	if g.paused() {
		return config.Observe
	}
	return g.config.Current().Mode
}

func (g *guard) state() history.State {
	if g.paused() {
		return history.Paused
	}
	return history.State(g.config.Current().Mode)
}

func (g *guard) newEngine() {
	g.fullness = &fullness{
		config:      g.config.Current,
		storedBytes: func() int64 { return g.tracker.Summary().StoredBytes * int64(g.options.Replicas) },
		read:        func(ctx context.Context) { _, _ = g.readEtcd(ctx) }, // The regular readings report a failure.
	}
	g.engine = &admission.Engine{
		Config: g.config.Current, Ledger: g.ledger, Now: time.Now, Paused: g.paused, Replicas: g.options.Replicas,
		EtcdFullness: g.fullness.Share,
	}
	if g.waker != nil {
		g.engine.Waker = g.waker
	}
	if !g.options.AssumeNoMissedDeletes {
		g.engine.MayHaveMissedDeletes()
	}
}

func (g *guard) hooks() webhook.Hooks {
	writes := metrics.NewWrites(g.registry, g.config.Current().Kinds)
	contents := churn.NewContentOwners()
	return webhook.Wire(g.engine, admission.Observer{
		Deferred: g.waker.AwaitCheckpoint,
		Decided: func(d *admission.Decision, took time.Duration) {
			if g.waker != nil {
				g.waker.OnDecision(d)
				g.events.OnDecision(d)
			}
			contents.Attribute(d)
			writes.Decided(d, took)
			g.tracker.OnDecision(d)
			g.history.OnDecision(d)
			g.audit.OnDecision(d)
		},
		Failed: func(failure admission.Failure, err error) {
			writes.Failed(failure)
			g.log.Warn("let a write through unjudged", zap.String("reason", string(failure)), zap.Error(err))
		},
	})
}
