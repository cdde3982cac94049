package wake

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"
)

const (
	// recordBytes is what all replicas together may store. A ConfigMap holds 1 MiB.
	recordBytes = 1_000_000
	// A new name is recorded after soon, or after late while the allowance is spent.
	soon, late = 50 * time.Millisecond, 5 * time.Second
)

// linger is how long a name stays after its wake, since the write that answers may start another burst, and how long the
// record may then keep it. Twice this is well short of the time after which a key is adopted, or two replicas would
// adopt each other's for ever.
func (w *Waker) linger() time.Duration { return w.Config().Budget.Hold() / 4 }

// recordState is how this process's key compares with its entries.
type recordState struct {
	// names are the entries last written.
	names map[Ref]bool
	// lacking means that an entry is not among them, and surplus that one has gone.
	lacking, surplus bool
	// problem is why the record is not whole, or nil.
	problem error
}

// keeper reads and writes the record.
type keeper struct {
	*Waker
	// triedAt is the time of the last write, and failed whether it did.
	triedAt time.Time
	failed  bool
	// others is nil until the keys found at the start have been adopted.
	others map[string]sighting
}

// sighting is another process's key.
type sighting struct {
	value   string
	since   time.Time
	adopted bool
}

func (k *keeper) run(ctx context.Context) {
	for ticks := time.Tick(pollEvery); ctx.Err() == nil; {
		k.adopt(time.Now())
		if k.outOfDate(time.Now()) {
			k.store(ctx, func(*entry) bool { return true })
		}
		select {
		case <-ctx.Done():
		case <-ticks:
		case <-k.nudge:
		}
	}
}

// finish leaves in the record only what the next guard has to wake.
func (k *keeper) finish(ctx context.Context) {
	k.mu.Lock()
	used := len(k.entries) > 0 || len(k.record.names) > 0
	k.mu.Unlock()
	if used {
		k.store(ctx, (*entry).unfinished)
	}
}

// adopt takes over the keys of other processes: all at the start, and later any that has stood unchanged for longer than a
// write is held. If its owner turns out to be alive, that costs some wakes, and the owner writes its key again.
func (k *keeper) adopt(now time.Time) {
	stored, others := k.Cluster.Record(), map[string]sighting{}
	if stored == nil {
		return
	}
	for key, value := range stored {
		s, seen := k.others[key]
		if !seen || s.value != value {
			s = sighting{value: value, since: now}
		}
		if key != k.Key && !s.adopted && (k.others == nil || now.Sub(s.since) >= k.Config().Budget.Hold()) {
			s.adopted = true
			k.adoptValue(key, value, now)
		}
		others[key] = s
	}
	k.others = others
}

func (k *keeper) adoptValue(key, value string, now time.Time) {
	lines, unreadable := k.decode(value)
	if unreadable > 0 {
		k.Log.Warn("left out what cannot be read in the ConfigMap "+RecordName, zap.String("key", key), zap.Int("entries", unreadable))
	}
	for _, l := range lines {
		k.mu.Lock()
		e := k.enter(l.ref)
		for _, target := range slices.Backward(l.targets) {
			e.prefer(target)
		}
		if !e.behind() {
			k.fallBehind(l.ref, 0, now, now, now)
		}
		k.mu.Unlock()
	}
}

// adopted returns the changes that remove the adopted keys.
func (k *keeper) adopted() map[string]string {
	changes := map[string]string{}
	for key, s := range k.others {
		if s.adopted {
			changes[key] = ""
		}
	}
	return changes
}

// outOfDate reports whether it is time to write this process's key.
func (k *keeper) outOfDate(now time.Time) bool {
	waited := now.Sub(k.triedAt)
	affordable, missing := k.allowance.Left(now), k.Cluster.Record()[k.Key] == ""
	k.mu.Lock()
	defer k.mu.Unlock()
	// The watch takes a moment to show a write, so only after that can the key be missed, or an adopted one be left.
	edited := waited >= time.Second && (len(k.record.names) > 0 && missing || len(k.adopted()) > 0)
	switch {
	case k.failed:
		return waited >= late
	case k.record.lacking || edited:
		return waited >= late || affordable && waited >= soon
	}
	return k.record.surplus && waited >= k.linger() && (affordable || len(k.entries) <= len(k.record.names)/2)
}

// store writes the wanted entries under this process's key, and removes the adopted keys in the same write.
func (k *keeper) store(ctx context.Context, wanted func(*entry) bool) {
	value, tooLong := encode(k.takeLines(wanted), recordBytes/max(1, k.Replicas))
	changes := map[string]string{k.Key: value}
	maps.Copy(changes, k.adopted())
	bytes, err := k.Cluster.PatchRecord(ctx, changes)
	k.triedAt, k.failed = time.Now(), err != nil
	k.allowance.Spend(k.triedAt, bytes)

	problem := cmp.Or(err, tooLong)
	k.mu.Lock()
	defer k.mu.Unlock()
	if problem != nil && k.record.problem == nil && ctx.Err() == nil {
		k.Log.Warn("cannot record what is behind, so it would not outlive a crash", zap.Error(problem))
	}
	k.record.problem = problem
	k.health.counts.RecordBytes += int64(bytes)
}

// takeLines returns the wanted entries, and notes them as recorded.
func (k *keeper) takeLines(wanted func(*entry) bool) []line {
	k.mu.Lock()
	defer k.mu.Unlock()
	lines, names := make([]line, 0, len(k.entries)), make(map[Ref]bool, len(k.entries))
	for ref, e := range k.entries {
		if wanted(e) {
			lines, names[ref] = append(lines, line{ref, slices.Clone(e.deployments[:min(len(e.deployments), targetsRecorded)])}), true
		}
	}
	k.record.names, k.record.lacking, k.record.surplus = names, false, false
	return lines
}
