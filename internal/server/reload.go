package server

import (
	"bytes"
	"context"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/bundleguard/bundleguard/internal/apimetrics"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/kube"
)

// pollEvery is how often the file is read. Reading it by name follows a ConfigMap's symlink swap and an editor's rename
// alike, where a watch on the inode would be left behind.
const pollEvery = 250 * time.Millisecond

// reloader holds the last good config from a file.
type reloader struct {
	file      string
	overrides config.Overrides
	log       *zap.Logger

	current atomic.Pointer[config.Config]
	problem atomic.Pointer[error]
	// currentOnKine is in force in place of current while onKine is true. onKine is nil until the cluster has answered.
	currentOnKine atomic.Pointer[config.Config]
	onKine        atomic.Pointer[bool]

	// seen is the last reading, and settled the last one that was acted on.
	seen, settled reading
}

type reading struct {
	text []byte
	err  error
}

func (r reading) equal(other reading) bool {
	return bytes.Equal(r.text, other.text) && (r.err == nil) == (other.err == nil)
}

// newReloader reads the file, which may be unnamed, and fails if it is not a good config.
func newReloader(file string, overrides config.Overrides, log *zap.Logger) (*reloader, error) {
	r := &reloader{file: file, overrides: overrides, log: log}
	if file != "" {
		r.settled = r.read()
	}
	if err := r.apply(r.settled); err != nil {
		return nil, err
	}
	return r, nil
}

// Current returns the config in force.
func (r *reloader) Current() *config.Config {
	if onKine := r.onKine.Load(); onKine != nil && *onKine {
		return r.currentOnKine.Load()
	}
	return r.current.Load()
}

// detectKine asks the cluster which datastore the config is for. After an error the last answer stays.
func (r *reloader) detectKine(ctx context.Context, cluster *kube.Cluster, counters apimetrics.Reading) error {
	onKine, err := apimetrics.OnKine(ctx, cluster, counters, r.current.Load().EtcdQuota > 0)
	if err == nil {
		r.onKine.Store(&onKine)
	}
	return err
}

// knownQuota is not known while none is set and the cluster has yet to say whether it has one.
func (r *reloader) knownQuota() (quota config.Quota, known bool) {
	answered := r.onKine.Load() != nil
	quota = r.Current().EtcdQuota
	return quota, answered || !quota.Assumed()
}

// Problem says why the file's present content is not in force, or returns nil.
func (r *reloader) Problem() error {
	if err := r.problem.Load(); err != nil {
		return *err
	}
	return nil
}

// Start reloads the file whenever it changes, until ctx ends.
func (r *reloader) Start(ctx context.Context) error {
	if r.file != "" {
		wait.Until(r.poll, pollEvery, ctx.Done())
	}
	return nil
}

// poll acts on content only when it has read it twice running, since a file caught half written is often valid YAML.
func (r *reloader) poll() {
	now := r.read()
	steady := now.equal(r.seen)
	r.seen = now
	if !steady || now.equal(r.settled) {
		return
	}
	r.settled = now

	if err := r.apply(now); err != nil {
		r.problem.Store(&err)
		r.log.Error("keeping the last good config", zap.Error(err))
	}
}

func (r *reloader) read() reading {
	text, err := config.ReadFile(r.file, nil)
	return reading{text, err}
}

// apply puts a reading in force, if it is a good config.
func (r *reloader) apply(now reading) error {
	if now.err != nil {
		return now.err
	}
	loaded, err := config.ParseFile(r.file, now.text, r.overrides)
	if err != nil {
		return err
	}
	r.currentOnKine.Store(loaded.OnKine())
	r.current.Store(loaded)
	r.problem.Store(nil)
	r.log.Info("config in force", zap.String("file", r.file), zap.String("mode", string(loaded.Mode)))
	for _, warning := range loaded.Warnings(time.Now()) {
		r.log.Warn("check the config", zap.String("warning", warning))
	}
	return nil
}
