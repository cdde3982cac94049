package serve_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/command"
	"github.com/bundleguard/bundleguard/test/fixture"
	"github.com/bundleguard/bundleguard/test/golden"
	"github.com/bundleguard/bundleguard/test/story"
)

func TestGoldenMetrics(t *testing.T) {
	s := golden.New(t)
	ca, err := cluster.NewCA()
	require.NoError(t, err)
	require.NoError(t, ca.WriteCertDir("."))
	s.Save("config.yaml", "size: {limit: 100Ki, warn: 50Ki}")
	hooks, metrics := startServe(t)

	// No verdict on these depends on the time between them.
	writes := story.New()
	bundle, _ := story.Deployed("shop-web", 20_000, 1)
	writes.Status(fixture.ControllerUser, bundle, func() {})
	writes.Status(fixture.ControllerUser, bundle, func() {
		bundle.Status.Conditions[0].LastUpdateTime = "2026-03-01T12:34:56Z"
	})
	job := fixture.GitJobUser("fleet-default", "apps")
	writes.Update(job, bundle, func() { bundle.Labels["fleet.cattle.io/commit"] = "next" })
	writes.Create("admin", fixture.NewBundle("fleet-default", "a\"}\\\nb", 60_000))
	writes.Create("admin", fixture.NewBundle("fleet-default", "shop-huge", 200_000))
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: ca.Pool()}}}
	defer client.CloseIdleConnections()
	post := func(path string, review []byte) {
		response, err := client.Post("https://"+hooks+path, "application/json", bytes.NewReader(review))
		require.NoError(t, err)
		defer response.Body.Close()
		_, err = io.Copy(io.Discard, response.Body)
		require.NoError(t, err)
	}
	for i, path := range []string{"/mutate", "/mutate", "/validate", "/validate", "/validate"} {
		post(path, writes.Steps[i].Review)
	}
	post("/validate", []byte(`{"request": {"uid": "1", "operation": "CREATE", "object": [`))

	response, err := client.Get("http://" + metrics + "/metrics")
	require.NoError(t, err)
	defer response.Body.Close()
	scrape, err := io.ReadAll(response.Body)
	require.NoError(t, err)

	// A server needs the real clock, so the values that depend on it are left out. Their names and labels are not.
	timed := regexp.MustCompile(
		`^(bundleguard_(decision_seconds_(bucket|sum)|certificate_expiry|top_object_\w+_per_second).*) \S+`)
	var own strings.Builder
	for line := range strings.Lines(string(scrape)) {
		if strings.Contains(line, "bundleguard_") {
			own.WriteString(timed.ReplaceAllString(line, "$1 TIMED"))
		}
	}
	s.Compare("scrape", own.String())
}

// startServe runs a guard with no cluster until the test ends, and returns the addresses that it logs.
func startServe(t *testing.T) (hooks, metrics string) {
	var log command.Stream
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan int)
	go func() {
		ended <- golden.Run(ctx, "serve --cert-dir . --config config.yaml "+
			"--listen 127.0.0.1:0 --metrics-listen 127.0.0.1:0 --admin-listen 127.0.0.1:0", io.Discard, &log)
	}()
	t.Cleanup(func() {
		stop()
		require.Zero(t, <-ended, log.String())
	})
	serving := regexp.MustCompile(`"hooks":"([^"]+)","metrics":"([^"]+)"`)
	require.Eventually(t, func() bool { return serving.MatchString(log.String()) }, time.Minute, 10*time.Millisecond)
	addresses := serving.FindStringSubmatch(log.String())
	return addresses[1], addresses[2]
}
