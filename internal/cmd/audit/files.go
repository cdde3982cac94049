package audit

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"

	"github.com/bundleguard/bundleguard/internal/audit"
	"github.com/bundleguard/bundleguard/internal/cmd/cmdutil"
	"github.com/bundleguard/bundleguard/internal/cmd/coverage"
	"github.com/bundleguard/bundleguard/internal/input"
	"github.com/bundleguard/bundleguard/internal/printers"
)

// MaxRecords is how many matching records FromFiles holds, at about a kilobyte each. A guard's files hold some 150,000.
const MaxRecords = 500_000

var errTooMany = fmt.Errorf("more than the limit of %d records match: narrow them down with --since, --until, "+
	"--rule or --object", MaxRecords)

// FromFiles reads audit files, pod logs and the API server's audit log. A record that stands in two of them counts
// once.
func FromFiles(names []string, stdin io.Reader, filter audit.Filter) (*Listing, error) {
	t := &Listing{Coverage: coverage.New(coverage.Files), Records: []audit.Record{}}
	foundIn := map[audit.Identity]int{}
	for i, name := range names {
		file, err := input.Open(name, stdin)
		if err != nil {
			return nil, err
		}
		counts, err := audit.Read(file, func(record audit.Record) error {
			t.Span(record.Start(), record.Time)
			// Within one file only a pause repeats, once for each process that saw it.
			first, seen := foundIn[record.Identity()]
			if !filter.Matches(&record) || seen && (first != i || record.Rule == audit.RulePause) {
				return nil
			}
			if len(t.Records) == MaxRecords {
				return errTooMany
			}
			foundIn[record.Identity()], t.Records = i, append(t.Records, record)
			return nil
		})
		file.Close()
		t.Of = append(t.Of, file.Name)
		switch {
		case errors.Is(err, errTooMany):
			return nil, err
		case counts.Records == 0 && err != nil:
			return nil, file.Broken(err)
		case counts.Records == 0 && counts.Damaged > 0:
			return nil, fmt.Errorf("%s: line %d is an audit record that is broken or not in the format %s, "+
				"and no other can be read: save the file again, or upgrade this program",
				file.Name, counts.FirstDamagedLine, audit.Format)
		case err != nil:
			t.Gapf("%v.", file.Broken(err))
		case counts.Records == 0 && counts.OtherLines > 0:
			t.Notef("%s holds no audit record, only %s. Is it the guard's audit file or log, "+
				"or the API server's audit log?", file.Name, printers.Count(counts.OtherLines, "other line"))
		case counts.Records == 0:
			t.Notef("%s is empty.", file.Name)
		}
		if counts.Damaged > 0 {
			t.Gapf("%s has %s, the first on line %d.", file.Name, printers.Count(counts.Damaged, "unreadable record"),
				counts.FirstDamagedLine)
		}
	}
	slices.SortStableFunc(t.Records, func(a, b audit.Record) int { return a.Time.Compare(b.Time) })
	t.foldCommits()
	if filter.Reaches(t.Since) {
		t.Gapf("The first record is from %s, and the question reaches further back.", printers.Time(t.Since))
	}
	return t, nil
}

// FollowFiles prints the records of each file as they come. It ends with ctx, or when the files are pipes that ended.
func FollowFiles(ctx context.Context, names []string, stdin io.Reader, filter audit.Filter, out Sink) error {
	var printing sync.Mutex
	refused := refusedCommits{}
	ended := make(chan error, len(names))
	for _, name := range names {
		go func() {
			ended <- followFile(ctx, name, stdin, func(record audit.Record) error {
				printing.Lock()
				defer printing.Unlock()
				if !filter.Matches(&record) || !refused.admit(record) || ctx.Err() != nil {
					return ctx.Err()
				}
				return out.Records([]audit.Record{record})
			})
		}()
	}
	for range names {
		select {
		case <-ctx.Done(): // A read from a pipe cannot be interrupted, so its goroutine is left behind.
			printing.Lock()
			defer printing.Unlock()
			return nil
		case err := <-ended:
			if err != nil && ctx.Err() == nil {
				return err
			}
		}
	}
	return nil
}

func followFile(ctx context.Context, name string, stdin io.Reader, each func(audit.Record) error) error {
	if info, err := os.Stat(name); name != input.Stdin && err == nil && info.Mode().IsRegular() {
		grows := &growingFile{ctx: ctx, name: name}
		defer grows.close()
		name, stdin = input.Stdin, grows
	}
	file, err := input.OpenLimited(name, stdin, input.NoLimit)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = audit.Read(file, each)
	return err
}

// growingFile reads as tail -F does: it waits at the end, and starts over when the file is rotated or emptied.
type growingFile struct {
	ctx    context.Context
	name   string
	file   *os.File
	offset int64
}

func (g *growingFile) Read(p []byte) (int, error) {
	for {
		if g.file == nil {
			file, err := os.Open(g.name)
			if err != nil {
				return 0, err
			}
			g.file, g.offset = file, 0
		}
		// Asked before reading, so that the old file's last lines are read after it is known to be finished.
		replaced := g.replaced()
		n, err := g.file.Read(p)
		g.offset += int64(n)
		if !errors.Is(err, io.EOF) {
			return n, err
		}
		if replaced {
			g.close()
			continue
		}
		if !cmdutil.Sleep(g.ctx, pollEvery/4) {
			return 0, g.ctx.Err()
		}
	}
}

func (g *growingFile) replaced() bool {
	open, errOpen := g.file.Stat()
	named, errNamed := os.Stat(g.name)
	return errOpen == nil && errNamed == nil && (!os.SameFile(open, named) || named.Size() < g.offset)
}

func (g *growingFile) close() {
	if g.file != nil {
		_ = g.file.Close() // It was only read.
		g.file = nil
	}
}
