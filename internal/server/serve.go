package server

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.uber.org/zap"
	"sigs.k8s.io/controller-runtime/pkg/healthz"

	"github.com/bundleguard/bundleguard/internal/adminapi"
	"github.com/bundleguard/bundleguard/internal/apimetrics"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/history"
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

	servers := runnables{
		g.httpServer("hooks", g.withTLS(hookListener), g.hookRoutes(stop), finishTimeout),
		g.httpServer("metrics", metricsListener, g.monitoringRoutes(stop), 0),
		g.httpServer("admin", adminListener, g.adminRoutes(), 0),
	}
	// These save or send what the reviews have left them, so they stop after the servers.
	writers := runnables{g.kept, g.history, g.audit, newModeAuditor(g)}
	// These keep current what the others read, so they stop last.
	watches := runnables{g.config, g.certificates}
	if g.cluster != nil {
		writers = append(writers, g.waker, g.events, g.etcdWatcher(), g.fullness)
		watches = append(watches, g.registration, g.pause, g.behind, g.uninstallWatch())
		context.AfterFunc(stop, g.waker.Close)
	}

	g.log.Info("serving", zap.String("version", version.String()), zap.String("mode", string(g.mode())),
		zap.Stringer("hooks", hookListener.Addr()), zap.Stringer("metrics", metricsListener.Addr()),
		zap.Stringer("admin", adminListener.Addr()))
	for _, warning := range g.config.Current().Budget.Warnings(g.options.Replicas) {
		g.log.Warn(warning)
	}
	return stopInOrder(g.afterShutdownDelay(stop), servers, writers, watches)
}

// afterShutdownDelay returns a context that ends a while after stop. The API server keeps calling until it has seen the
// pod leave the Service.
func (g *guard) afterShutdownDelay(stop context.Context) context.Context {
	delayed, end := context.WithCancel(context.WithoutCancel(stop))
	context.AfterFunc(stop, func() {
		g.log.Info("draining", zap.Duration("delay", g.options.ShutdownDelay))
		time.Sleep(g.options.ShutdownDelay)
		g.log.Info("Shutting down webhook server")
		end()
	})
	return delayed
}

func (g *guard) adminRoutes() http.Handler {
	return adminapi.NewHandler(adminapi.Sources{
		Status: g.status, History: g.history.View, Tracker: g.tracker, Audit: g.audit, Kept: g.kept,
		AuditFile: g.options.AuditFile, Behind: g.waker.Objects,
	})
}

func (g *guard) etcdWatcher() *history.EtcdWatcher {
	return &history.EtcdWatcher{
		Recorder: g.history, Every: g.options.ReadEtcdEvery, Read: g.readEtcd,
		Quota: func() config.Quota { return g.config.Current().EtcdQuota },
		Seen:  func() int64 { return g.tracker.Summary().StoredBytes },
		Tell: func(growth history.Growth) {
			g.log.Warn("etcd is growing quickly", zap.Stringer("growth", growth))
			g.events.WarnOnConfigMap(g.cluster.GuardNamespace, history.ConfigMapName, "EtcdGrowing", growth.String())
		},
	}
}

// readEtcd also finds out whether the datastore is kine, so that the reading is recorded with the right quota.
func (g *guard) readEtcd(ctx context.Context) (apimetrics.Reading, error) {
	reading, err := apimetrics.Read(ctx, g.cluster)
	if err != nil {
		return reading, err
	}
	g.fullness.observe(reading.StorageBytes)
	if err := g.config.detectKine(ctx, g.cluster, reading); err != nil && ctx.Err() == nil {
		g.log.Warn("cannot tell whether the datastore is etcd or kine", zap.Error(err))
	}
	return reading, nil
}

func (g *guard) monitoringRoutes(stop context.Context) http.Handler {
	ready := func(*http.Request) error {
		if stop.Err() != nil {
			return errors.New("shutting down")
		}
		return cmp.Or(g.certificates.Ready(), g.pause.Ready(), g.waker.Ready(), g.history.Ready())
	}
	mux := http.NewServeMux()
	mux.Handle("/metrics", promhttp.HandlerFor(g.registry, promhttp.HandlerOpts{
		ErrorHandling: promhttp.ContinueOnError, MaxRequestsInFlight: 8,
	}))
	mux.Handle("/healthz", healthz.CheckHandler{Checker: healthz.Ping})
	mux.Handle("/readyz", healthz.CheckHandler{Checker: ready})
	return mux
}
