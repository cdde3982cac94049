// Command bundleguard keeps Rancher Fleet's rewrites from filling etcd, and says who is writing what.
package main

import (
	"os"

	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	"github.com/bundleguard/bundleguard/internal/cmd"
)

func main() {
	os.Exit(cmd.Run(signals.SetupSignalHandler(), os.Args, os.Stdin, os.Stdout, os.Stderr))
}
