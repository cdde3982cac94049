// Package source is where top, report and replay get their writes from: a running guard, or a simulated one that is fed
// a sample, a trace or a snapshot.
package source

import (
	"context"

	"github.com/bundleguard/bundleguard/internal/adminapi"
	"github.com/bundleguard/bundleguard/internal/audit"
	"github.com/bundleguard/bundleguard/internal/churn"
	"github.com/bundleguard/bundleguard/internal/cmd/coverage"
	"github.com/bundleguard/bundleguard/internal/cmd/source/guardhistory"
	"github.com/bundleguard/bundleguard/internal/config"
)

// Source knows of some writes.
type Source interface {
	Ask(ctx context.Context, question Question) (*Answer, error)
}

// Question selects objects. Its Limit is how many will be shown.
type Question struct {
	churn.Query
	// Rejections asks for the rejected writes in the query's namespace too.
	Rejections bool
}

// Answer is what a source knows, and what that rests on.
type Answer struct {
	Churn    churn.Stats
	Coverage coverage.Coverage
	// Config is that of a simulated guard, and nil for a running one.
	Config *config.Config
	// Guard has the config in force in a running guard, and is nil if none answered.
	Guard *adminapi.Status
	// Behind is set if a running guard was asked about one Bundle, BundleDeployment, GitRepo or HelmOp.
	Behind *Behind
	// EtcdBytes is the size of etcd's file at the time of a sample or in a snapshot, and otherwise zero.
	EtcdBytes int64
	// GuardNamespace is where the guard is installed, if that is known.
	GuardNamespace string
	// NoQuota means that the datastore is known to have no quota.
	NoQuota bool
	// Rejections come oldest first.
	Rejections []audit.Record
	// History is the guard's history, if the source has one.
	History *guardhistory.Period
}

// deep returns the query that a tracker is asked. It takes in many more objects than are shown: one can rank high
// overall and low on one replica, and many small ones can add up to a finding.
func (q Question) deep() churn.Query {
	const leastDepth = 500
	if q.Limit > 0 {
		q.Limit = min(churn.MaxLimit, max(leastDepth, 4*q.Limit))
	}
	return q.Query
}
