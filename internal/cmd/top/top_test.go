package top_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bundleguard/bundleguard/internal/cmd/cmdtest"
	"github.com/bundleguard/bundleguard/internal/cmd/cmdutil"
	"github.com/bundleguard/bundleguard/test/fixture"
	"github.com/bundleguard/bundleguard/test/story"
)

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
		got := cmdtest.Run(t, string(s.Trace()), "bundleguard replay - -o json")
		got.Expect(t, 0, `"spec.source.helm.`+field+`"`, "spec.source.helm.valuesFrom.name")
		assert.NotContains(t, got.Out, "hunter2", field)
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
		cmdtest.Run(t, string(s.Trace()), "bundleguard replay - "+word).Expect(t, 0, want)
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
		got := cmdtest.Run(t, string(s.Trace()), "bundleguard replay - -o json --group-by "+flags)
		assert.Equal(t, want, cmdtest.Decode[rankedGroups](t, got).Groups[0].Name, flags)
	}
	cmdtest.Run(t, "", "bundleguard top --since 1w --sort-by size --url "+serveHistory(t)).Expect(t, cmdutil.ExitFailed)
}

func serveHistory(t *testing.T) (url string) {
	stored, err := os.ReadFile("../../history/testdata/v1.json")
	require.NoError(t, err)
	answer := `{"now": "2026-03-01T13:00:00Z", "stored": ` + string(stored) + "}"
	return cmdtest.ServeJSON(t, map[string]string{"/v1/history": answer})
}

func TestEveryGroupHasItsRelabelBytes(t *testing.T) {
	url := serveHistory(t)
	for _, by := range []string{"gitrepo", "kind", "namespace"} {
		got := cmdtest.Run(t, "", "bundleguard top --since 2026-03-01 -o json --url "+url+" --group-by "+by)
		assert.EqualValues(t, 500, cmdtest.Decode[rankedGroups](t, got).Groups[0].RelabelBytes, by)
	}

	s := story.New()
	bundle, _ := story.Deployed("shop", 10_000, 1)
	job := fixture.GitJobUser("fleet-default", "apps")
	s.Update(job, bundle, func() { bundle.Labels["fleet.cattle.io/commit"] = "next" })
	got := cmdtest.Run(t, string(s.Trace()), "bundleguard replay - -o json --group-by writer")
	assert.Greater(t, cmdtest.Decode[rankedGroups](t, got).Groups[0].RelabelBytes, int64(10_000))
}
