package main

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/metrics"
	"strings"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/bundleguard/bundleguard/internal/cmd/usage"
	"github.com/bundleguard/bundleguard/internal/etcdfile/etcdfiletest"
	"github.com/bundleguard/bundleguard/internal/printers"
	"github.com/bundleguard/bundleguard/test/fixture"
)

// The snapshot has both ways of being large: a pile of small objects, and the history of large ones.
const (
	smallObjects, smallBytes     = 500_000, 900
	liveBundles, bundleRevisions = 100, 21
	bundleBytes                  = 700_000
)

func fullEtcd(yield func(etcdfiletest.Write) bool) {
	bundle := fixture.JSON(fixture.Unstructured(fixture.NewBundle("fleet-default", "app", bundleBytes)))
	small := fmt.Appendf(nil, `{"apiVersion":"wgpolicyk8s.io/v1alpha2","kind":"PolicyReport","summary":%q}`,
		strings.Repeat("x", smallBytes))
	for i := range smallObjects {
		write := etcdfiletest.Write{
			Key:   fmt.Sprintf("/registry/wgpolicyk8s.io/policyreports/team-%d/%036d", i%200, i),
			Value: small,
		}
		if !yield(write) {
			return
		}
	}
	for i := range liveBundles * bundleRevisions {
		write := etcdfiletest.Write{
			Key:   fmt.Sprint("/registry/fleet.cattle.io/bundles/fleet-default/app-", i%liveBundles),
			Value: bundle,
		}
		if !yield(write) {
			return
		}
	}
}

// usageOfSnapshot takes 2 GB of disk. It also runs etcd-io/auger, if that is on PATH.
func (b *bench) usageOfSnapshot(ctx context.Context) error {
	b.cluster.StopAPIServer()
	name := filepath.Join(b.cluster.Dir, "snapshot")
	if err := etcdfiletest.Create(name, fullEtcd); err != nil {
		return err
	}
	var report *usage.Report
	read := func() (err error) {
		report, err = usage.FromSnapshot(ctx, name, usage.Options{Limit: 10})
		return err
	}
	heap, err := peakHeap(read)
	if err != nil {
		return err
	}
	if report.Total.Objects != smallObjects+liveBundles {
		return fmt.Errorf("usage found %d objects", report.Total.Objects)
	}
	times, err := race(ctx, 3, func() error { return bareWalk(name) }, read)
	if err != nil {
		return err
	}

	heading(
		fmt.Sprintf("usage on a snapshot of %s, with %d keys", printers.Bytes(report.File.Bytes), report.Total.Objects),
		"Reader", "Time")
	row("a bare bbolt walk", against(times)[0])
	row("usage", against(times)[1])
	if auger, err := exec.LookPath("auger"); err != nil {
		fmt.Println("\nTarget not checked: faster than auger analyze, which is not on PATH")
	} else {
		start := time.Now()
		if out, err := exec.CommandContext(ctx, auger, "analyze", "-f", name).CombinedOutput(); err != nil {
			return fmt.Errorf("auger: %w\n%s", err, out)
		}
		took := time.Since(start)
		row("auger analyze", fmt.Sprintf("%.2f×", ratio(took, times[0])))
		target(times[1] < took, fmt.Sprintf("%.1f times as fast as auger analyze (faster)", ratio(took, times[1])))
	}
	target(heap < 256<<20, fmt.Sprintf("a heap of %s at its peak (under 256 MiB)", printers.Bytes(heap)))
	return nil
}

// bareWalk steps through the revisions, and looks at none.
func bareWalk(name string) error {
	db, err := bolt.Open(name, 0, &bolt.Options{ReadOnly: true})
	if err != nil {
		return err
	}
	defer db.Close()
	return db.View(func(tx *bolt.Tx) error {
		return tx.Bucket([]byte("key")).ForEach(func(_, _ []byte) error { return nil })
	})
}

// peakHeap returns the most that this process's heap held during work, garbage included.
func peakHeap(work func() error) (peak int64, err error) {
	runtime.GC()
	done := make(chan error)
	go func() { done <- work() }()
	sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	for {
		metrics.Read(sample)
		peak = max(peak, int64(sample[0].Value.Uint64()))
		select {
		case err := <-done:
			return peak, err
		case <-time.After(time.Millisecond):
		}
	}
}
