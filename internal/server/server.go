// Package server is `bundleguard serve`: it puts the guard's parts together and runs them.
package server

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/controller-runtime/pkg/healthz"

	"github.com/bundleguard/bundleguard/internal/audit"
	"github.com/bundleguard/bundleguard/internal/budget"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/incluster"
	"github.com/bundleguard/bundleguard/internal/metrics"
	"github.com/bundleguard/bundleguard/internal/policy"
	"github.com/bundleguard/bundleguard/internal/spool"
	"github.com/bundleguard/bundleguard/internal/version"
	"github.com/bundleguard/bundleguard/webhook"
)

// flushPatience is how long a stuck output may hold up the exit.
const flushPatience = 2 * time.Second

// guard is the running server's parts.
type guard struct {
	options  Options
	log      *zap.Logger
	registry *prometheus.Registry
	config   *config.Reloader
	cluster  *incluster.Runtime
	audit    *audit.Log
	ledger   *budget.Ledger
}

// Run serves until ctx ends, and then drains. The audit goes to stdout unless a file is named, and logs to stderr.
func Run(ctx context.Context, options Options, stdout, stderr io.Writer) error {
	if err := options.check(); err != nil {
		return err
	}
	logLines := spool.New(stderr)
	defer logLines.Flush(flushPatience)
	g := &guard{
		options:  options,
		log:      newLogger(logLines),
		registry: prometheus.NewRegistry(),
		ledger:   budget.NewLedger(options.TrackedObjects),
	}

	var err error
	if g.config, err = config.NewReloader(options.ConfigFile, options.Overrides, g.log); err != nil {
		return err
	}
	if g.cluster, err = incluster.New(options.Cluster, g.log, g.registry); err != nil {
		return err
	}
	if options.AuditFile != "" && options.AuditFile != "-" {
		if stdout, err = audit.OpenFile(options.AuditFile); err != nil {
			return err
		}
	}
	auditLines := spool.New(stdout)
	defer auditLines.Flush(flushPatience)
	g.audit = audit.NewLog(auditLines)
	defer g.audit.Flush()

	diagnosis := newDiagnosis(g)
	g.registry.MustRegister(
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		&metrics.State{
			Version: version.String(), Config: g.config, Mode: g.mode, Busiest: diagnosis.busiest,
			Tables:  map[string]metrics.Table{"budget": g.ledger, "churn": diagnosis.table()},
			Dropped: map[string]func() uint64{"audit": auditLines.Dropped, "log": logLines.Dropped},
		},
	)
	return g.serve(ctx, g.hooks(diagnosis.record), diagnosis.handler())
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

func (g *guard) hooks(recordChurn func(*policy.Decision)) webhook.Hooks {
	writes := metrics.NewWrites(g.registry)
	engine := &policy.Engine{
		Config: g.config.Current, Ledger: g.ledger, Now: time.Now, Paused: g.paused, Replicas: g.options.Replicas,
	}
	return webhook.Wire(engine, policy.Observer{
		Decided: func(d *policy.Decision, took time.Duration) {
			writes.Decided(d, took)
			recordChurn(d)
			g.audit.Record(d)
		},
		Failed: func(failure policy.Failure, err error) {
			writes.Failed(failure)
			g.log.Warn("let a write through unjudged", zap.String("reason", string(failure)), zap.Error(err))
		},
	})
}

// serve runs everything until the shutdown delay after stop ends, or one part fails.
func (g *guard) serve(stop context.Context, hooks webhook.Hooks, admin http.Handler) error {
	hookServer, err := newHookServer(stop, g.options.Listen, hooks, g.cluster.ConfigureTLS)
	if err != nil {
		return err
	}
	metricsListener, err := listen("--metrics-listen", g.options.MetricsListen)
	if err != nil {
		return err
	}
	defer metricsListener.Close()
	adminListener, err := listenOnLoopback("--admin-listen", g.options.AdminListen)
	if err != nil {
		return err
	}
	defer adminListener.Close()

	running, end := context.WithCancel(context.WithoutCancel(stop))
	defer end()
	group, running := errgroup.WithContext(running)
	ready := func(probe *http.Request) error {
		if stop.Err() != nil {
			return errors.New("shutting down")
		}
		if err := g.cluster.Ready(); err != nil {
			return err
		}
		return hookServer.listening(probe)
	}
	group.Go(func() error { return g.cluster.Start(running) })
	group.Go(func() error { return hookServer.Start(running) })
	group.Go(func() error { return serveHTTP(running, metricsListener, g.monitoring(ready), g.log) })
	group.Go(func() error { return serveHTTP(running, adminListener, admin, g.log) })
	go g.config.Run(running)
	go g.audit.Run(running)
	g.log.Info("serving", zap.String("version", version.String()), zap.String("mode", string(g.mode())),
		zap.String("hooks", hookServer.address), zap.Stringer("metrics", metricsListener.Addr()), zap.Stringer("admin", adminListener.Addr()))

	select {
	case <-running.Done():
	case <-stop.Done():
		// The API server keeps calling until it has seen the pod leave the Service.
		g.log.Info("draining", zap.Duration("delay", g.options.ShutdownDelay))
		time.Sleep(g.options.ShutdownDelay)
	}
	end()
	return group.Wait()
}

func (g *guard) monitoring(ready healthz.Checker) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/metrics", promhttp.HandlerFor(g.registry, promhttp.HandlerOpts{
		ErrorHandling: promhttp.ContinueOnError, MaxRequestsInFlight: 8,
	}))
	mux.Handle("/healthz", healthz.CheckHandler{Checker: healthz.Ping})
	mux.Handle("/readyz", healthz.CheckHandler{Checker: ready})
	return mux
}
