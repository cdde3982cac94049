package server

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/controller-runtime/pkg/healthz"

	"github.com/bundleguard/bundleguard/internal/adminapi"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/history"
	"github.com/bundleguard/bundleguard/internal/kube"
	"github.com/bundleguard/bundleguard/internal/server/journal"
	"github.com/bundleguard/bundleguard/internal/version"
)

// serve runs everything until the shutdown delay after stop ends, or one part fails.
func (g *guard) serve(stop context.Context) error {
	hookListener, err := listen("--listen", g.options.Listen)
	if err != nil {
		return err
	}
	defer hookListener.Close()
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
	ready := func(*http.Request) error {
		if stop.Err() != nil {
			return errors.New("shutting down")
		}
		return cmp.Or(g.certificates.Ready(), g.pause.Ready(), g.waker.Ready())
	}
	group.Go(func() error { return g.follow(running) })
	start := func(name string, listener net.Listener, handler http.Handler, timeout time.Duration) {
		server := newHTTPServer(handler, g.connections[name], g.log)
		group.Go(func() error { return serveHTTP(running, listener, server, timeout) })
	}
	start("hooks", g.withTLS(hookListener), g.hookRoutes(stop), finishTimeout)
	start("metrics", metricsListener, g.monitoring(ready), 0)
	start("admin", adminListener, adminapi.NewHandler(adminapi.Sources{
		Status: g.status, History: g.journal.Account, Tracker: g.tracker, Audit: g.audit, Kept: g.kept,
		AuditFile: g.options.AuditFile,
	}), 0)
	defer g.runRecorders(running)()
	if g.waker != nil {
		defer g.runWaker(stop, running)()
	}
	go g.config.Run(running)
	go g.audit.Run(running)
	g.log.Info("serving", zap.String("version", version.String()), zap.String("mode", string(g.mode())),
		zap.Stringer("hooks", hookListener.Addr()), zap.Stringer("metrics", metricsListener.Addr()),
		zap.Stringer("admin", adminListener.Addr()))

	for _, warning := range g.config.Current().Budget.Warnings(g.options.Replicas) {
		g.log.Warn(warning)
	}

	select {
	case <-running.Done():
	case <-stop.Done():
		// The API server keeps calling until it has seen the pod leave the Service.
		g.log.Info("draining", zap.Duration("delay", g.options.ShutdownDelay))
		time.Sleep(g.options.ShutdownDelay)
	}
	g.log.Info("Shutting down webhook server")
	end()
	return group.Wait()
}

// runRecorders starts what writes for people to read. The function that it returns is for when the hooks have closed,
// and stores the records that are left.
func (g *guard) runRecorders(running context.Context) (finish func()) {
	keeping, end := context.WithCancel(context.WithoutCancel(running))
	var stopped sync.WaitGroup
	stopped.Go(func() { g.kept.Run(keeping, flushTimeout) })
	stopped.Go(func() { newSwitches(g).Run(running) })
	stopped.Go(func() { g.journal.Run(keeping, flushTimeout) })
	if g.cluster != nil {
		stopped.Go(func() { g.events.Run(running) })
		stopped.Go(func() { g.followEtcd(running) })
	}
	return func() {
		end()
		stopped.Wait()
	}
}

func (g *guard) followEtcd(ctx context.Context) {
	g.journal.FollowEtcd(ctx, journal.Etcd{
		Every: g.options.ReadEtcdEvery, Read: g.readEtcd,
		Quota: func() config.Quota { return g.config.Current().EtcdQuota },
		Seen:  func() int64 { return g.tracker.Summary().StoredBytes },
		Tell: func(growth history.Growth) {
			g.log.Warn("etcd is growing quickly", zap.Stringer("growth", growth))
			g.events.Tell(g.cluster.GuardNamespace, journal.ConfigMapName, "EtcdGrowing", growth.String())
		},
	})
}

// readEtcd also finds out whether the datastore is kine, so that the reading is recorded with the right quota.
func (g *guard) readEtcd(ctx context.Context) (kube.Counters, error) {
	counters, err := g.cluster.Counters(ctx)
	if err != nil {
		return counters, err
	}
	if err := g.config.detectKine(ctx, g.cluster, counters); err != nil && ctx.Err() == nil {
		g.log.Warn("cannot tell whether the datastore is etcd or kine", zap.Error(err))
	}
	return counters, nil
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
