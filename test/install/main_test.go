// Package install_test installs the chart with real Helm on a real API server, and runs the binary from the image
// archive as the chart's pods. The tests stand in for the kubelet and kube-proxy.
package install_test

import (
	"flag"
	"fmt"
	"os"
	"testing"
	"time"
)

const (
	namespace = "bundleguard-system"
	name      = "bundleguard"
	// waitLimit is for anything that takes a second or two on a quiet machine.
	waitLimit = 2 * time.Minute
)

// scratch outlives any one test, since all of them share the image.
var scratch string

func TestMain(m *testing.M) {
	// The stories mostly wait, so all of them run at once unless -parallel says otherwise.
	err := flag.Set("test.parallel", "5")
	if err == nil {
		scratch, err = os.MkdirTemp("", "bundleguard-install-")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(scratch)
	m.Run()
}

type step struct {
	name string
	run  func(*testing.T, *site)
}

// runSteps tells one story on one cluster, so it ends at the first step that fails.
func runSteps(t *testing.T, s *site, steps ...step) {
	for _, step := range steps {
		if !t.Run(step.name, func(t *testing.T) { step.run(t, s) }) {
			return
		}
	}
}
