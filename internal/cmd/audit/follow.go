package audit

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/bundleguard/bundleguard/internal/adminapi"
	"github.com/bundleguard/bundleguard/internal/audit"
	"github.com/bundleguard/bundleguard/internal/cmd/cmdutil"
	"github.com/bundleguard/bundleguard/internal/printers"
)

const (
	pollEvery = time.Second
	// pollsPerDiscovery has pods listed every five seconds or so.
	pollsPerDiscovery = 5
)

// Sink takes records as they come, and notices of what is being missed.
type Sink interface {
	Records([]audit.Record) error
	Notice(text string)
}

// Follower prints the guards' records as they are written. It picks up replicas that start or restart meanwhile.
type Follower struct {
	Discover func(context.Context) ([]*adminapi.Replica, error)
	Filter   audit.Filter
	// Tail is how many earlier records to start with, or negative for all.
	Tail int
	Out  Sink

	replicas []*adminapi.Replica
	cursors  map[string]adminapi.Cursor
	// silent holds the replicas whose silence has been reported.
	silent map[string]bool
	// pauses holds those that have been printed, since every replica records each one.
	pauses  map[audit.Identity]bool
	refused refusedCommits
}

// Run follows until ctx ends. It fails only if the first answer does.
func (f *Follower) Run(ctx context.Context) (err error) {
	f.replicas, err = f.Discover(ctx)
	if err != nil {
		return err
	}
	defer func() { adminapi.CloseAll(f.replicas) }()
	first, cursors, err := ask(ctx, f.replicas, adminapi.AuditQuery{Filter: f.Filter})
	if err != nil {
		return err
	}
	f.cursors, f.silent, f.pauses = cursors, map[string]bool{}, map[audit.Identity]bool{}
	for _, replica := range first.Replicas {
		f.silent[replica.Name] = !replica.Answered
	}
	f.refused = refusedCommits{}
	first.Records = f.unseen(first.Records)
	first.Tail(f.Tail)
	for _, line := range first.Preamble() {
		f.Out.Notice(line)
	}

	for polls, records := 1, first.Records; ; polls++ {
		if err := f.Out.Records(records); err != nil {
			return err
		}
		if !cmdutil.Sleep(ctx, pollEvery) {
			return nil
		}
		if polls%pollsPerDiscovery == 0 {
			f.rediscover(ctx)
		}
		records = f.unseen(f.poll(ctx))
	}
}

// unseen returns the records that have not been printed yet, and notes them as printed.
func (f *Follower) unseen(records []audit.Record) (fresh []audit.Record) {
	for _, record := range records {
		if !f.pauses[record.Identity()] && f.refused.admit(record) {
			fresh = append(fresh, record)
		}
		if record.Rule == audit.RulePause {
			f.pauses[record.Identity()] = true
		}
	}
	return fresh
}

// rediscover keeps the connections that work. If listing fails, the replicas' own failures get reported.
func (f *Follower) rediscover(ctx context.Context) {
	found, err := f.Discover(ctx)
	if err != nil {
		return
	}
	for _, old := range f.replicas {
		i := slices.IndexFunc(found, func(r *adminapi.Replica) bool { return r.Name == old.Name })
		switch {
		case i < 0:
			f.Out.Notice(old.Name + " is gone.")
			delete(f.cursors, old.Name)
			delete(f.silent, old.Name)
		case !f.silent[old.Name]:
			found[i] = old
			continue
		}
		adminapi.CloseAll([]*adminapi.Replica{old})
	}
	f.replicas = found
}

func (f *Follower) poll(ctx context.Context) []audit.Record {
	// Each replica's failure is reported below.
	answers, _ := adminapi.AskAll(f.replicas, func(r *adminapi.Replica) (adminapi.AuditPage, error) {
		return r.Audit(ctx, adminapi.AuditQuery{Filter: f.Filter, After: new(f.cursors[r.Name])})
	})
	var unseen []audit.Record
	for _, answer := range answers {
		name, page := answer.Replica, answer.Value
		if answer.Err != nil {
			if !f.silent[name] && ctx.Err() == nil {
				f.Out.Notice(fmt.Sprintf("PARTIAL: %s does not answer: %v", name, answer.Err))
			}
			f.silent[name] = true
			continue
		}
		switch before, known := f.cursors[name]; {
		case known && !before.Started.Equal(page.Cursor.Started):
			f.Out.Notice("PARTIAL: " + name + " restarted, so its last records before that may be missing.")
		case f.silent[name] || !known:
			f.Out.Notice(name + " answers now.")
		}
		if page.Gone {
			f.Out.Notice(fmt.Sprintf("PARTIAL: %s wrote more than it could hold, "+
				"so some records from before %s are missing.", name, printers.Time(page.Since)))
		}
		f.silent[name], f.cursors[name] = false, page.Cursor
		unseen = append(unseen, matching(page.Records, f.Filter)...)
	}
	return audit.Distinct(unseen)
}
