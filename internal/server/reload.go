package config

import (
	"bytes"
	"context"
	"os"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/util/wait"
)

// pollEvery is how often the file is read. Reading it by name follows a ConfigMap's symlink swap and an editor's rename
// alike, where a watch on the inode would be left behind.
const pollEvery = 250 * time.Millisecond

// Reloader holds the last good config from a file.
type Reloader struct {
	file      string
	overrides Overrides
	log       *zap.Logger

	current atomic.Pointer[Config]
	problem atomic.Pointer[error]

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

// NewReloader reads the file, which may be unnamed, and fails if it is not a good config.
func NewReloader(file string, overrides Overrides, log *zap.Logger) (*Reloader, error) {
	config, err := Load(file, overrides)
	if err != nil {
		return nil, err
	}
	r := &Reloader{file: file, overrides: overrides, log: log}
	r.current.Store(config)
	return r, nil
}

// Current returns the config in force.
func (r *Reloader) Current() *Config {
	return r.current.Load()
}

// Problem says why the file's present content is not in force, or returns nil.
func (r *Reloader) Problem() error {
	if err := r.problem.Load(); err != nil {
		return *err
	}
	return nil
}

// Run reloads the file whenever it changes, until ctx ends.
func (r *Reloader) Run(ctx context.Context) {
	if r.file != "" {
		wait.Until(r.poll, pollEvery, ctx.Done())
	}
}

// poll acts on content only when it has read it twice running. A file caught half written is often valid YAML, and an
// empty one would switch to the defaults.
func (r *Reloader) poll() {
	var now reading
	now.text, now.err = os.ReadFile(r.file)
	steady := now.equal(r.seen)
	r.seen = now
	if !steady || now.equal(r.settled) {
		return
	}
	r.settled = now

	config, err := (*Config)(nil), now.err
	if err == nil {
		config, err = parseFile(r.file, now.text, r.overrides)
	}
	if err != nil {
		r.problem.Store(&err)
		r.log.Error("keeping the last good config", zap.Error(err))
		return
	}
	r.current.Store(config)
	r.problem.Store(nil)
	r.log.Info("config in force", zap.String("file", r.file), zap.String("mode", string(config.Mode)))
}
