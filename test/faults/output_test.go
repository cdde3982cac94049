package faults

import (
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/reviews"
)

// Every write to /dev/full fails as on a full disk.
func TestAuditDiskFullInMidStorm(t *testing.T) {
	t.Parallel()
	eachAction(t, func(t *testing.T, a action) {
		guard, namespace := a.guarded(t, cluster.GuardOptions{Flags: []string{"--audit-file=/dev/full"}})
		a.stormWhileDroppingLines(t, guard, namespace)
	})
}

func TestStdoutClosedInMidStorm(t *testing.T) {
	t.Parallel()
	eachAction(t, func(t *testing.T, a action) {
		reader, stdout := pipe(t)
		guard, namespace := a.guarded(t, cluster.GuardOptions{Stdout: stdout})
		require.NoError(t, reader.Close())
		a.stormWhileDroppingLines(t, guard, namespace)
	})
}

func TestStdoutBlockedInMidStorm(t *testing.T) {
	t.Parallel()
	eachAction(t, func(t *testing.T, a action) {
		_, stdout := pipe(t)
		guard, namespace := a.guarded(t, cluster.GuardOptions{Stdout: stdout, Flags: []string{"--noop-action=reject"}})

		// Enough refusals to fill the pipe and then the queue behind it. As dry runs, they have no limit in a row.
		b := reviews.Bundle("needless", 0)
		write := reviews.Status(b, b)
		write.DryRun = true
		review, c := write.JSON(), direct(t)
		for range 4500 {
			if answer := post(t, c, guard.URL()+"/mutate", review); answer.Allowed {
				t.Fatal("the no-op was not refused")
			}
		}
		a.stormWhileDroppingLines(t, guard, namespace)
	})
}

func pipe(t *testing.T) (reader, writer *os.File) {
	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	t.Cleanup(func() { reader.Close(); writer.Close() })
	return reader, writer
}

func (a action) stormWhileDroppingLines(t *testing.T, guard *cluster.Guard, namespace string) {
	s := a.startStorm(t, namespace, "app")
	s.awaitHeldBack()
	awaitCount(t, guard, "bundleguard_dropped_lines_total", "stream=audit")
	s.awaitRound()
	s.awaitHeldBack()
	s.finish()
	if count := failedOpen(t, guard); count > 0 {
		t.Errorf("%d calls went unanswered", count)
	}

	require.NoError(t, guard.Signal(syscall.SIGTERM))
	select {
	case <-guard.Done():
		require.NoError(t, guard.Wait())
	case <-time.After(waitLimit):
		t.Error("the guard does not exit")
	}
}
