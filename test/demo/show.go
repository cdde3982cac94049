package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"text/tabwriter"

	"github.com/bundleguard/bundleguard/internal/record/audit"
	"github.com/bundleguard/bundleguard/test/cluster"
)

func megabytes(bytes int64) string { return fmt.Sprintf("%.1f MB", float64(bytes)/1e6) }

const readingFormat = "%8s   %11s %9s %8s   | %11s %9s %8s %8s\n"

func showHeading() {
	fmt.Printf("\n%11s%-33s| %s\n", "", "WITHOUT THE GUARD", "WITH THE GUARD")
	fmt.Printf(readingFormat, "time", "etcd stored", "rewrites", "ready", "etcd stored", "rewrites", "ready", "refused")
}

func showReading(r reading) {
	plain, guarded := r.sides[0], r.sides[1]
	fmt.Printf(readingFormat, fmt.Sprintf("%.0f s", r.elapsed.Seconds()),
		megabytes(plain.bytes), fmt.Sprint(plain.rewrites), plain.shown,
		megabytes(guarded.bytes), fmt.Sprint(guarded.rewrites), guarded.shown, fmt.Sprint(guarded.refusals))
}

func showSecondHalf(readings []reading) {
	from, to := readings[len(readings)/2], readings[len(readings)-1]
	fmt.Printf("\n   In the last %.0f s etcd stored %s without the guard, and %s with it.\n", (to.elapsed - from.elapsed).Seconds(),
		megabytes(to.sides[0].bytes-from.sides[0].bytes), megabytes(to.sides[1].bytes-from.sides[1].bytes))
}

func (d *demo) showTop(ctx context.Context) error {
	binary, err := d.clusters[1].Binary()
	if err != nil {
		return err
	}
	out, err := exec.CommandContext(ctx, binary, "top", "--url", d.guard.AdminURL()).CombinedOutput()
	if err != nil {
		return fmt.Errorf("bundleguard top: %w: %s", err, out)
	}
	fmt.Printf("\n   $ bundleguard top\n")
	for line := range strings.Lines(string(out)) {
		fmt.Println(strings.TrimRight("   "+line, " \n"))
	}
	return nil
}

// showAudit prints the first record of each action and kind.
func (d *demo) showAudit() error {
	lines, err := cluster.Audit[json.RawMessage](d.guard)
	if err != nil {
		return err
	}
	fmt.Printf("\n3. A few of the guard's %d audit records\n", len(lines))
	seen := map[[2]string]bool{}
	for _, line := range lines {
		var record audit.Record
		if err := json.Unmarshal(line, &record); err != nil {
			return err
		}
		if key := [2]string{record.Action.String(), record.Kind}; !seen[key] {
			seen[key] = true
			fmt.Printf("\n%s\n", line)
		}
	}
	return nil
}

func showTotals(storms ...storm) error {
	fmt.Print("\n4. What etcd stored, by its own counter (etcd_debugging_mvcc_total_put_size_in_bytes)\n\n")
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "\t\twithout the guard\twith the guard\tsaved\tBundle rewrites")
	for _, s := range storms {
		plain, guarded := s.last().sides[0], s.last().sides[1]
		fmt.Fprintf(table, "\t%s\t%s\t%s\t%.0f%%\t%d -> %d\n", s.title, megabytes(plain.bytes), megabytes(guarded.bytes),
			100-100*float64(guarded.bytes)/float64(plain.bytes), plain.rewrites, guarded.rewrites)
	}
	return table.Flush()
}
