package server

import (
	"net/http"

	"github.com/bundleguard/bundleguard/internal/metrics"
	"github.com/bundleguard/bundleguard/internal/policy"
)

// diagnosis is what the guard remembers for the commands that ask it.
type diagnosis struct {
	guard *guard
}

func newDiagnosis(g *guard) *diagnosis { return &diagnosis{guard: g} }

func (d *diagnosis) record(*policy.Decision) {}

func (d *diagnosis) busiest(int) []metrics.Object { return nil }

func (d *diagnosis) table() metrics.Table { return d.guard.ledger }

func (d *diagnosis) handler() http.Handler { return http.NotFoundHandler() }
