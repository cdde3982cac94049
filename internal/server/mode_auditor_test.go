package server

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/bundleguard/bundleguard/internal/audit"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/pause"
)

func TestPausesAndChangesOfModeAreEachAuditedOnce(t *testing.T) {
	var (
		current *config.Config
		last    *pause.Pause
		s       *modeAuditor
		written []string
	)
	now, kept := time.Unix(1000, 0), audit.NewStore(nil, nil, time.Now, zap.NewNop())
	configure := func(text string) {
		var err error
		current, err = config.Parse([]byte(text), nil)
		require.NoError(t, err)
	}
	start := func() {
		s = &modeAuditor{
			config:    func() *config.Config { return current },
			lastPause: func() *pause.Pause { return last },
			kept:      kept,
			modes:     describeModes(current),
			write: func(r audit.Record) {
				kept.Add(r)
				written = append(written, fmt.Sprintf("%s by %q: %s", r.Action, r.Writer, r.Message))
			},
		}
	}
	expect := func(want ...string) {
		t.Helper()
		written, now = nil, now.Add(time.Minute)
		s.poll(now)
		s.poll(now)
		require.Equal(t, want, written)
	}

	configure("")
	start()
	expect()
	configure("namespaces: {a: {mode: warn}, b: {mode: enforce}}")
	expect(`set_mode by "": the config changed the mode from enforce to enforce (warn in a)`)
	start()
	expect()
	configure("")
	start()
	expect(`set_mode by "": started in mode enforce`)

	last = &pause.Pause{ID: 1, By: "ops", Reason: "slow rollout", Since: now, Until: now.Add(90 * time.Second)}
	expect(`pause by "ops": slow rollout`)
	expect(`resume by "": the pause ran out`)
	last = &pause.Pause{ID: 2, By: "ops", Since: now, Resumed: now, ResumedBy: "lead"}
	expect(`pause by "ops": `, `resume by "lead": `)
}
