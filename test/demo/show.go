package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"text/tabwriter"
)

func megabytes(bytes int64) string { return fmt.Sprintf("%.1f MB", float64(bytes)/1e6) }

const readingFormat = "%8s   %11s %9s %8s   | %11s %9s %8s %8s\n"

func showHeading() {
	fmt.Printf("\n%11s%-33s| %s\n", "", "WITHOUT THE GUARD", "WITH THE GUARD")
	fmt.Printf(readingFormat, "time", "etcd stored", "rewrites", "ready", "etcd stored", "rewrites", "ready",
		"avoided")
}

func showReading(r reading) {
	plain, guarded := r.sides[0], r.sides[1]
	fmt.Printf(readingFormat, fmt.Sprintf("%.0f s", r.elapsed.Seconds()),
		megabytes(plain.bytes), fmt.Sprint(plain.rewrites), plain.shown,
		megabytes(guarded.bytes), fmt.Sprint(guarded.rewrites), guarded.shown, fmt.Sprint(guarded.held))
}

func showSecondHalf(readings []reading) {
	from, to := readings[len(readings)/2], readings[len(readings)-1]
	fmt.Printf("\n   In the last %.0f s etcd stored %s without the guard, and %s with it.\n",
		(to.elapsed - from.elapsed).Seconds(),
		megabytes(to.sides[0].bytes-from.sides[0].bytes), megabytes(to.sides[1].bytes-from.sides[1].bytes))
}

// show runs a command, and prints it with its output.
func (d *demo) show(ctx context.Context, args ...string) error {
	binary, err := d.clusters[1].Binary()
	if err != nil {
		return err
	}
	out, err := exec.CommandContext(ctx, binary, args...).CombinedOutput()
	if err != nil {
		return fmt.Errorf("bundleguard %s: %w: %s", args[0], err, out)
	}
	fmt.Printf("\n   $ bundleguard %s\n", strings.Join(args, " "))
	for line := range strings.Lines(string(out)) {
		fmt.Println(strings.TrimRight("   "+line, " \n"))
	}
	return nil
}

func (d *demo) showUsage(ctx context.Context) error {
	fmt.Print("\n5. What a snapshot of the etcd without the guard holds now\n")
	snapshot, err := d.clusters[0].SaveSnapshot(ctx)
	if err != nil {
		return err
	}
	return d.show(ctx, "usage", snapshot, "--limit", "3")
}

func showTotals(storms ...storm) error {
	fmt.Print("\n4. What etcd stored, by its own counter (etcd_debugging_mvcc_total_put_size_in_bytes)\n\n")
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "\t\twithout the guard\twith the guard\tsaved\tBundle rewrites")
	for _, s := range storms {
		plain, guarded := s.last().sides[0], s.last().sides[1]
		fmt.Fprintf(table, "\t%s\t%s\t%s\t%.0f%%\t%d -> %d\n", s.title, megabytes(plain.bytes),
			megabytes(guarded.bytes),
			100-100*float64(guarded.bytes)/float64(plain.bytes), plain.rewrites, guarded.rewrites)
	}
	return table.Flush()
}
