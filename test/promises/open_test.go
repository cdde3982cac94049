package promises

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/bundleguard/bundleguard/test/fixture"
)

func TestADeadGuardLetsWritesThroughAndTheAPIServerCountsThem(t *testing.T) {
	t.Parallel()
	s := newScene(t, strict)
	s.eachVerb(t, func(t *testing.T, w *writer) {
		b := w.spentBundle("orphan")
		before, err := s.guard.Hooks.FailedOpen(t.Context())
		require.NoError(t, err)
		s.guard.Kill()
		lands(w, "progress", w.writeStatus, b, func(b *fixture.Bundle) { b.Status = advanced(b).Status })
		lands(w, "growth", w.write, b, func(b *fixture.Bundle) { b.Spec = oversized(b).Spec })
		if after, err := s.guard.Hooks.FailedOpen(t.Context()); err != nil || after < before+2 {
			t.Errorf("the API server counted %d calls that failed open: %v", after-before, err)
		}
		require.NoError(t, s.guard.Restart(t.Context()))
	})
}

func TestAReviewThatCannotBeReadLetsTheWriteThroughAndIsCounted(t *testing.T) {
	t.Parallel()
	s := newScene(t, strict)
	nested := `{"a":` + strings.Repeat("[", 1100) + strings.Repeat("]", 1100) + `}`
	s.eachVerb(t, func(t *testing.T, w *writer) {
		b := w.spentBundle("deep")
		before := s.guard.Sum(t, "bundleguard_errors_total", "reason=unreadable")
		lands(w, "an oversized Bundle with values nested too deep", w.write, b, func(b *fixture.Bundle) {
			b.Spec = oversized(b).Spec
			b.Spec.Helm = &fixture.Helm{Values: &runtime.RawExtension{Raw: []byte(nested)}}
		})
		if counted := s.guard.Sum(t, "bundleguard_errors_total", "reason=unreadable") - before; counted < 1 {
			t.Errorf("%v reviews were counted", counted)
		}
	})
	if failed, err := s.guard.Hooks.FailedOpen(t.Context()); err != nil || failed > 0 {
		t.Errorf("the API server did not accept %d answers: %v", failed, err)
	}
}
