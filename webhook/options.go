package webhook

import (
	"time"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/admission"
	"github.com/bundleguard/bundleguard/internal/budget"
	"github.com/bundleguard/bundleguard/internal/config"
)

// Options configure hooks that another program serves. The zero value gives the defaults.
type Options struct {
	// Config is the YAML of a config file.
	Config []byte
	// OnDecision is called once for each write, and OnFailure for each review that was let through with no decision.
	// The writer waits meanwhile, so they must not block. They are called from many goroutines.
	OnDecision func(Decision)
	OnFailure  func(error)
}

// Decision is what became of one write. It holds names, paths and sizes, never values, and may be kept.
type Decision struct {
	Time                               time.Time
	Kind, Namespace, Name, Subresource string
	// Writer is the name of the user who sent the write.
	Writer string
	DryRun bool

	Class dedupe.Class
	Paths []string
	// Action is pass, absorb, defer or reject, and Rule the reason, as in the audit.
	Action, Rule string
	// Enforced means that the write was kept out of etcd. In observe and warn mode none is, whatever the action.
	Enforced bool
	// Bytes is the whole object, as etcd would store it.
	Bytes int64
}

// New returns hooks that follow a config, given as the YAML of a config file. Nil gives the defaults.
func New(configYAML []byte) (Hooks, error) {
	return NewWithOptions(Options{Config: configYAML})
}

// NewWithOptions returns hooks that keep no metrics, and no audit beyond the API server's audit annotations. They have
// no connection to the cluster and so wake nobody: a Bundle's status beyond its budget gets a 429 in place of being
// deferred.
func NewWithOptions(options Options) (Hooks, error) {
	parsed, err := config.Parse(options.Config, nil)
	if err != nil {
		return Hooks{}, err
	}
	engine := &admission.Engine{
		Config: func() *config.Config { return parsed },
		Ledger: budget.NewLedger(budget.DefaultCapacity),
		Now:    time.Now,
	}
	engine.MayHaveMissedDeletes()
	return Wire(engine, admission.Observer{Decided: options.decided, Failed: options.failed}), nil
}

func (o Options) decided(d *admission.Decision, _ time.Duration) {
	if o.OnDecision == nil || !d.Judged {
		return
	}
	o.OnDecision(Decision{
		Time: d.Time, Kind: d.Object.Kind, Namespace: d.Object.Namespace, Name: d.Object.Name,
		Subresource: d.Request.Subresource, Writer: d.Request.User, DryRun: d.Request.DryRun,
		Class: d.Class, Paths: d.Paths, Action: string(d.Action), Rule: string(d.Rule), Enforced: d.Enforced,
		Bytes: d.Bytes,
	})
}

func (o Options) failed(_ admission.Failure, err error) {
	if o.OnFailure != nil {
		o.OnFailure(err)
	}
}
