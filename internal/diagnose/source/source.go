// Package source is where top, report and replay get their writes from: a running guard, or a simulated one that is fed a
// sample, a trace or a snapshot.
package source

import (
	"context"

	"github.com/bundleguard/bundleguard/internal/diagnose/coverage"
	"github.com/bundleguard/bundleguard/internal/record/audit"
	"github.com/bundleguard/bundleguard/internal/record/churn"
)

// Source knows of some writes.
type Source interface {
	Ask(ctx context.Context, question Question) (*Answer, error)
}

// Question selects objects.
type Question struct {
	churn.Query
	// Rejections asks for the rejected writes in the query's namespace too.
	Rejections bool
}

// Answer is what a source knows, and what that rests on.
type Answer struct {
	Churn    churn.Snapshot
	Coverage coverage.Coverage
	// Rejections come oldest first.
	Rejections []audit.Record
}
