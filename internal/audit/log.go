package audit

import (
	"context"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/bundleguard/bundleguard/internal/admission"
	"github.com/bundleguard/bundleguard/internal/printers"
)

const (
	// sumEvery is how often the sums of absorbed, deferred and large writes are written.
	sumEvery = time.Minute
	// maxSums and maxRecent bound the memory, at about a kilobyte a record.
	maxSums   = 2048
	maxRecent = 2048
)

// Log writes records, and remembers the latest. It is safe for concurrent use.
type Log struct {
	// Keep, if set, is also given each record that IsKept. It must not block.
	Keep func(Record)

	out      io.Writer
	accepted acceptedBundles

	recordingCommits sync.Mutex
	// resolved has the time of each Resolved record that this process wrote, while the commit's refusal is kept.
	// Without it, one that was displaced from the kept records would be written again every second.
	resolved map[Commit]time.Time

	mu   sync.Mutex
	sums map[sumKey]Record
	// recent is a ring, in which record number n, counted from zero, stands at n % maxRecent.
	recent  []Record
	written uint64
}

type sumKey struct {
	uid, writer, commit string
	action              admission.Outcome
	rule                admission.Rule
}

// NewLog returns a log that gives out one line with each Write. out must not block.
func NewLog(out io.Writer) *Log {
	return &Log{
		out: out, accepted: newAcceptedBundles(),
		resolved: map[Commit]time.Time{}, sums: map[sumKey]Record{},
	}
}

// OnDecision writes a rejection or a size exception at once, and adds any other write that it covers to its object's
// sum.
func (l *Log) OnDecision(d *admission.Decision) {
	l.accepted.note(d)
	_, isAudited := d.AuditedAs()
	if !isAudited || d.Action != admission.Reject && !d.Counted() {
		return
	}
	record := NewRecord(d)
	if d.Action == admission.Reject || record.IsKept() {
		l.Write(record)
		return
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	key := sumKey{record.UID, record.Writer, record.Commit, record.Action, record.Rule}
	record.Since = record.Time
	if sum, ok := l.sums[key]; ok {
		record.Since, record.Count, record.Bytes = sum.Since, sum.Count+1, sum.Bytes+record.Bytes
		record.setSaving(sum.Saving() + record.Saving())
	} else if len(l.sums) == maxSums {
		l.writeSums()
	}
	l.sums[key] = record
}

// Write writes a record at once.
func (l *Log) Write(record Record) {
	if l.Keep != nil && record.IsKept() {
		l.Keep(record)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.write(record)
}

// Flush writes the sums so far.
func (l *Log) Flush() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.writeSums()
}

// Start flushes once a minute until ctx ends, and once more before it returns.
func (l *Log) Start(ctx context.Context) error {
	wait.Until(l.Flush, sumEvery, ctx.Done())
	l.Flush()
	return nil
}

// Since returns the remembered records from number from on, oldest first; how many of those asked for are forgotten;
// and the number to ask for next time.
func (l *Log) Since(from uint64) (records []Record, forgotten, next uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	first := max(from, l.written-uint64(len(l.recent)))
	for n := first; n < l.written; n++ {
		records = append(records, l.recent[n%maxRecent])
	}
	return records, first - from, l.written
}

// Pending returns the sums that are not written yet.
func (l *Log) Pending() []Record {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.sortedSums()
}

func (l *Log) sortedSums() []Record {
	return slices.SortedFunc(maps.Values(l.sums), func(a, b Record) int { return a.Time.Compare(b.Time) })
}

func (l *Log) writeSums() {
	for _, sum := range l.sortedSums() {
		l.write(sum)
	}
	clear(l.sums)
}

func (l *Log) write(record Record) {
	if len(l.recent) < maxRecent {
		l.recent = append(l.recent, record)
	} else {
		l.recent[l.written%maxRecent] = record
	}
	l.written++
	_ = printers.JSONLine(l.out, record) // A record always encodes, and out counts what it drops.
}
