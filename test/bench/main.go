// Command bench measures the guard beside its alternatives, in one run, and says which targets it meets.
//
//	go run ./test/bench                  every section but the soak
//	go run ./test/bench tls classing     some sections
//	go run ./test/bench -soak 20m soak
//	go run ./test/bench -against FILE tls  beside another build
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"syscall"
	"time"

	"github.com/bundleguard/bundleguard/test/cluster"
)

// size is one of the Bundle sizes at which everything is measured.
type size struct {
	name  string
	bytes int
}

var sizes = []size{{"10 KB", 10_000}, {"100 KB", 100_000}, {"1 MB", targetSize}, {"1.4 MB", largestSize}}

const (
	targetSize  = 1_000_000
	largestSize = 1_400_000
)

// bench is what the sections share.
type bench struct {
	cluster *cluster.Cluster
	soak    time.Duration
	// against is another build of the guard, which the section tls races too.
	against string
}

type section struct {
	name string
	run  func(*bench, context.Context) error
}

var sections = []section{
	{"classing", (*bench).classing},
	{"tls", (*bench).overTLS},
	{"apiserver", (*bench).throughAPIServer},
	{"commits", (*bench).commitWrites},
	{"scaling", (*bench).scaling},
	{"memory", (*bench).memory},
	{"replicas", (*bench).replicas},
	{"history", (*bench).historyCost},
	{"totals", (*bench).historyTotals},
	{"usage", (*bench).usageOfSnapshot},
	{"soak", (*bench).soakMemory},
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	b := &bench{}
	flag.DurationVar(&b.soak, "soak", 20*time.Minute, "length of the soak")
	flag.StringVar(&b.against, "against", "", "another `build` of bundleguard to compare reviews over TLS with")
	flag.Parse()
	names := flag.Args()
	if len(names) > 0 && names[0] == peerCommand {
		return servePeer(ctx, names[1:])
	}

	chosen := sections[:len(sections)-1]
	if len(names) > 0 {
		chosen = nil
	}
	for _, name := range names {
		i := slices.IndexFunc(sections, func(s section) bool { return s.name == name })
		if i < 0 {
			return fmt.Errorf("there is no section %q", name)
		}
		chosen = append(chosen, sections[i])
	}

	fmt.Printf("%s/%s, %d cores, %s\n", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version())
	for _, s := range chosen {
		if err := b.runAlone(ctx, s); err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
	}
	return nil
}

// runAlone gives a section a cluster of its own, so that it inherits no processes and no full etcd.
func (b *bench) runAlone(ctx context.Context, s section) (err error) {
	b.cluster, err = cluster.Start(ctx, cluster.Options{APIServerFlags: cluster.MutatingPolicyFlags()})
	if err != nil {
		return err
	}
	defer b.cluster.Stop()
	return s.run(b, ctx)
}
