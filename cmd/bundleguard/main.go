// Command bundleguard keeps Rancher Fleet's rewrites from filling etcd, and says who is writing what.
package main

import (
	"os"

	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	"github.com/bundleguard/bundleguard/internal/cli"
)

func main() {
	os.Exit(cli.Run(signals.SetupSignalHandler(), os.Args, os.Stdin, os.Stdout, os.Stderr))
}
