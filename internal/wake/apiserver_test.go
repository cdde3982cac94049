package wake

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"k8s.io/client-go/rest"

	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/kube"
)

func TestATouchGetsThroughWheneverANewObjectsStatusArrives(t *testing.T) {
	var requests, statusAt, conditionAt int
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		object := `{"metadata":{"name":"shop"}}`
		if requests >= conditionAt {
			object = `{"metadata":{"name":"shop"},"status":{"conditions":[{"type":"Ready"}]}}`
		} else if requests >= statusAt {
			object = `{"metadata":{"name":"shop"},"status":{"display":{}}}`
		}
		requests++
		body, _ := io.ReadAll(r.Body)
		patch, _ := jsonpatch.DecodePatch(body)
		patched, err := patch.Apply([]byte(object))
		w.Header().Set("Content-Type", "application/json")
		if err != nil {
			w.WriteHeader(http.StatusUnprocessableEntity)
		}
		_, _ = w.Write(patched)
	}))
	defer server.Close()
	cluster, err := kube.NewCluster(&rest.Config{Host: server.URL}, "bundleguard-system")
	require.NoError(t, err)
	kind := config.Defaults().Kinds.Get(fleet.Group, fleet.BundleDeployment)

	for statusAt = 0; statusAt < 10; statusAt++ {
		for conditionAt = statusAt; conditionAt < 10; conditionAt++ {
			requests = 0
			_, _, err := (&APIServer{cluster}).Touch(t.Context(), kind, Ref{kind.GroupKind(), "east", "shop"})
			assert.NoError(t, err, "a status after %d requests, and a condition after %d", statusAt, conditionAt)
		}
	}
}
