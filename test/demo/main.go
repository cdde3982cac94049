// Demo runs three of Fleet's storms on two real clusters at once, one with the guard and one without, and shows what
// each etcd stores. It leaves nothing behind.
//
//	go run ./test/demo [-svg FILE]
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/bundleguard/bundleguard/test/cluster"
)

// config has the one setting that is not the default.
const config = "noop: {commits: absorb}"

func main() {
	picture := flag.String("svg", "", "also draw etcd's growth into this `file`")
	flag.Parse()
	if flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "demo: unexpected argument %q\n", flag.Arg(0))
		os.Exit(2)
	}
	// A closed pipe must not end the demo before it has cleaned up.
	signal.Ignore(syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx, *picture)
	interrupted := ctx.Err() != nil
	stop()
	switch {
	case interrupted:
		fmt.Fprintln(os.Stderr, "\ndemo: interrupted; everything is stopped and removed")
		os.Exit(130)
	case err != nil:
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

// A demo is two clusters. Where there is a pair of anything, the one without the guard comes first.
type demo struct {
	clusters [2]*cluster.Cluster
	guard    *cluster.Guard
}

func run(ctx context.Context, picture string) error {
	if picture != "" {
		// Better to learn of a bad path now than at the end.
		file, err := os.OpenFile(picture, os.O_CREATE|os.O_WRONLY, 0o644)
		if err != nil {
			return err
		}
		file.Close()
	}
	fmt.Println("Starting two clusters on loopback, each a real etcd and kube-apiserver. Fleet is simulated.")
	var d demo
	for i := range d.clusters {
		c, err := cluster.Start(ctx, cluster.Options{APIServerFlags: []string{"--etcd-compaction-interval=0"}})
		if err != nil {
			return err
		}
		defer c.Stop()
		d.clusters[i] = c
	}
	fmt.Println("Building bundleguard and putting it in front of the second, with the config " + config + ".")
	// Stopping the cluster is what ends a build.
	defer context.AfterFunc(ctx, d.clusters[1].Stop)()
	var err error
	d.guard, err = d.clusters[1].StartGuard(ctx, cluster.GuardOptions{Config: config})
	if err != nil {
		return err
	}

	var storms []storm
	for _, play := range []func(context.Context) (storm, error){d.commits, d.rollout, d.sampleLoop} {
		s, err := play(ctx)
		if err != nil {
			return err
		}
		storms = append(storms, s)
	}
	if err := errors.Join(showTotals(storms...), d.showUsage(ctx)); err != nil {
		return err
	}
	if picture == "" {
		return nil
	}
	return os.WriteFile(picture, draw(storms...), 0o644)
}
