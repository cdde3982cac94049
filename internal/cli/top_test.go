package cli

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bundleguard/bundleguard/test/fixture"
	"github.com/bundleguard/bundleguard/test/story"
)

// serveJSON answers each path with its text, or with Forbidden if that is "403". Any other path is not found.
func serveJSON(t *testing.T, answers map[string]string) (url string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch answer := answers[r.URL.Path]; answer {
		case "":
			w.WriteHeader(http.StatusNotFound)
		case "403":
			w.WriteHeader(http.StatusForbidden)
		default:
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, answer)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

type rankedGroups struct {
	Groups []struct {
		Name         string
		RelabelBytes int64
	}
}

func TestNoKeyBelowHelmValuesIsPrinted(t *testing.T) {
	for _, field := range strings.Fields("values valuesObject valuesInline valuesLiteral helmValues chartValues " +
		"overrideValues valuesOverride valueOverrides helmOverrides set answers") {
		s := story.New()
		for i := range 3 {
			helm := fmt.Sprintf(`{%q:{"hunter2":%d},"valuesFrom":{"name":"v%[2]d"}}`, field, i)
			s.Put("argocd", "Application.argoproj.io", "shop", `"spec":{"source":{"helm":`+helm+"}}")
		}
		got := invoke(t, string(s.Trace()), "bundleguard replay - -o json")
		got.expect(t, 0, `"spec.source.helm.`+field+`"`, "spec.source.helm.valuesFrom.name")
		assert.NotContains(t, got.out, "hunter2", field)
	}
}

func TestAKindAnswersToItsPlural(t *testing.T) {
	s := story.New()
	for _, kind := range []string{"NetworkPolicy.networking.k8s.io", "Gateway.example.com", "Ingress.extensions"} {
		s.Put("admin", kind, "shop", `"spec":{}`)
	}
	for word, want := range map[string]string{
		"networkpolicies": "networkpolicy.", "networkpolicies.networking.k8s.io": "networkpolicy.",
		"gateways": "gateway.", "ingresses": "ingress.", "policies": "No write was seen",
		"networkpolicies.example.com": "No write was seen",
	} {
		invoke(t, string(s.Trace()), "bundleguard replay - "+word).expect(t, 0, want)
	}
}

func TestGroupsAreRankedByWhatWasAskedFor(t *testing.T) {
	s := story.New()
	looping, deployments := story.Deployed("looping", 100_000, 1)
	s.SampleLoop(looping, deployments, 0, 20)
	for i := range 10 {
		s.Put("editor", "ConfigMap", "edited", fmt.Sprintf(`"data":{"a":"%d%s"}`, i, strings.Repeat("x", 90_000)))
	}
	s.Put("uploader", "Secret", "large", fmt.Sprintf(`"data":{"a":%q}`, strings.Repeat("x", 500_000)))

	for flags, want := range map[string]string{
		"kind --sort-by written": "Bundle", "kind --sort-by stored": "ConfigMap", "kind --sort-by size": "Secret",
		"writer --sort-by written": fixture.ControllerUser, "writer --sort-by stored": "editor",
		"writer --sort-by size": "uploader", "namespace --sort-by stored": "apps",
	} {
		got := invoke(t, string(s.Trace()), "bundleguard replay - -o json --group-by "+flags)
		assert.Equal(t, want, decodeOutput[rankedGroups](t, got).Groups[0].Name, flags)
	}
	invoke(t, "", "bundleguard top --since 1w --sort-by size --url "+serveHistory(t)).expect(t, exitFailed)
}

func serveHistory(t *testing.T) (url string) {
	stored, err := os.ReadFile("../history/testdata/v1.json")
	require.NoError(t, err)
	answer := `{"now": "2026-03-01T13:00:00Z", "stored": ` + string(stored) + "}"
	return serveJSON(t, map[string]string{"/v1/history": answer})
}

func TestEveryGroupHasItsRelabelBytes(t *testing.T) {
	url := serveHistory(t)
	for _, by := range []string{"gitrepo", "kind", "namespace"} {
		got := invoke(t, "", "bundleguard top --since 2026-03-01 -o json --url "+url+" --group-by "+by)
		assert.EqualValues(t, 500, decodeOutput[rankedGroups](t, got).Groups[0].RelabelBytes, by)
	}

	s := story.New()
	bundle, _ := story.Deployed("shop", 10_000, 1)
	job := fixture.GitJobUser("fleet-default", "apps")
	s.Update(job, bundle, func() { bundle.Labels["fleet.cattle.io/commit"] = "next" })
	got := invoke(t, string(s.Trace()), "bundleguard replay - -o json --group-by writer")
	assert.Greater(t, decodeOutput[rankedGroups](t, got).Groups[0].RelabelBytes, int64(10_000))
}

func TestRulesKeepTheEntriesOfAGuardInAnotherNamespace(t *testing.T) {
	const (
		hooksPath = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/bundleguard"
		usualPath = "/api/v1/namespaces/bundleguard-system/configmaps/bundleguard"
		hooks     = `{"webhooks": [{"clientConfig": {"service": {"namespace": "ops", "name": "bundleguard"}}}]}`
	)
	configMap, err := json.Marshal(map[string]map[string]string{
		"data": {"config.yaml": "kinds: [{kind: ConfigMap, resource: configmaps, size: {limit: 1Mi}}]"},
	})
	require.NoError(t, err)
	for name, c := range map[string]struct {
		hooks, usual string
		entries      int
		known        bool
	}{
		"an admin":                       {hooks: hooks, entries: 1, known: true},
		"a reader of that namespace":     {hooks: hooks, usual: "403", entries: 1, known: true},
		"no guard":                       {known: true},
		"no right to look for the guard": {hooks: "403"},
	} {
		server := serveJSON(t, map[string]string{
			hooksPath: c.hooks, usualPath: c.usual, "/api/v1/namespaces/ops/configmaps/bundleguard": string(configMap),
		})
		var sources sourceFlags
		cmd := &cobra.Command{}
		sources.addTo(cmd)
		require.NoError(t, cmd.ParseFlags([]string{"--server", server}))
		entries, known, err := sources.installed(t.Context())
		require.NoError(t, err, name)
		assert.Len(t, entries, c.entries, name)
		assert.Equal(t, c.known, known, name)
	}
}
