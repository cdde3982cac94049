package wake

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/bundleguard/bundleguard/internal/admission"
)

const (
	// recordBytes is what all replicas together may store. A ConfigMap holds 1 MiB.
	recordBytes = 1_000_000
	// A new name is recorded after soon, or after late while the allowance is spent.
	soon, late = 50 * time.Millisecond, 5 * time.Second
	// A name that a review waits for is recorded whatever the allowance, but large records less often than soon.
	urgentBytesPerSecond = 1_000_000
	// longestWait is how long a review waits for that. It stays well below the hooks' timeout.
	longestWait = 2 * time.Second
)

// linger is how long a name stays after its wake, since the write that answers may start another burst, and how long
// the record may then keep it. Twice this is well short of the time after which a key is adopted, or two replicas would
// adopt each other's for ever.
func (w *Waker) linger() time.Duration { return w.Config().Budget.Hold() / 4 }

// recordState is how this process's key compares with its entries.
type recordState struct {
	// names has the entries of the latest write. A name's value is true once it is certain to be in etcd.
	names map[Ref]bool
	// lacking means that an entry is not among them, awaited that a review waits for one, and surplus that one has
	// gone.
	lacking, awaited, surplus bool
	// written is closed, and replaced, when a write has ended.
	written chan struct{}
	// problem is why the record is not whole, or nil.
	problem error
}

// askToRecord has the name written, unless it is in the record or on its way there.
func (w *Waker) askToRecord(ref Ref) {
	if _, sent := w.record.names[ref]; sent {
		return
	}
	w.record.lacking = true
	select {
	case w.nudge <- struct{}{}:
	default:
	}
}

// AwaitRecord waits until the object of a deferred write is named in etcd, so that its wake would outlive a crash. Most
// names are there already, since the write that spends an object's budget has it recorded.
func (w *Waker) AwaitRecord(d *admission.Decision) error {
	if d.Request.DryRun {
		return nil
	}
	timeout := time.After(longestWait)
	for {
		written, err := w.pendingWrite(refOf(d))
		if written == nil {
			return err
		}
		select {
		case <-written:
		case <-timeout:
			return fmt.Errorf("%s was not named in the ConfigMap %s within %s", refOf(d), RecordName, longestWait)
		}
	}
}

// pendingWrite returns a channel that closes when the name may have been recorded, or nil if waiting is of no use.
func (w *Waker) pendingWrite(ref Ref) (<-chan struct{}, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if e := w.entries[ref]; e == nil || !e.behind() || w.record.names[ref] {
		return nil, nil
	}
	if w.record.problem != nil {
		return nil, w.record.problem
	}
	w.askToRecord(ref)
	w.record.awaited = w.record.lacking
	return w.record.written, nil
}

// keeper reads and writes the record.
type keeper struct {
	*Waker
	// triedAt is the time of the last write, failed whether it did, and bytes the record's size after it.
	triedAt time.Time
	failed  bool
	bytes   int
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
			time.Sleep(soon - time.Since(k.triedAt))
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

// adopt takes over the keys of other processes: all at the start, and later any that has stood unchanged for longer
// than a write is held. If its owner turns out to be alive, that costs some wakes, and the owner writes its key again.
func (k *keeper) adopt(now time.Time) {
	stored, others := k.Store.Values(), map[string]sighting{}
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

// adoptValue takes on the wakes that another process has recorded.
func (w *Waker) adoptValue(key, value string, now time.Time) {
	lines, unreadable := w.decode(value)
	if unreadable > 0 {
		w.Log.Warn("left out what cannot be read in the ConfigMap "+RecordName, zap.String("key", key),
			zap.Int("entries", unreadable))
	}
	for _, l := range lines {
		w.mu.Lock()
		e := w.enter(l.ref)
		for _, target := range slices.Backward(l.targets) {
			e.prefer(target)
		}
		if !e.behind() {
			w.fallBehind(l.ref, 0, now, now, now, now)
		}
		w.mu.Unlock()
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
	affordable, missing := k.allowance.Left(now), k.Store.Values()[k.Key] == ""
	k.mu.Lock()
	defer k.mu.Unlock()
	// The watch takes a moment to show a write, so only after that can the key be missed, or an adopted one be left.
	edited := waited >= time.Second && (len(k.record.names) > 0 && missing || len(k.adopted()) > 0)
	switch {
	case k.failed:
		return waited >= late
	case k.record.awaited:
		return waited >= max(soon, time.Duration(k.bytes)*time.Second/urgentBytesPerSecond)
	case k.record.lacking || edited:
		return waited >= late || affordable && waited >= soon
	}
	return k.record.surplus && waited >= k.linger() && (affordable || len(k.entries) <= len(k.record.names)/2)
}

// store writes the wanted entries under this process's key, and removes the adopted keys in the same write.
func (k *keeper) store(ctx context.Context, wanted func(*entry) bool) {
	lines := k.takeLines(wanted)
	value, fitted, tooLong := encode(lines, recordBytes/max(1, k.Replicas))
	changes := map[string]string{k.Key: value}
	maps.Copy(changes, k.adopted())
	request, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	bytes, err := k.Store.Patch(request, changes)
	k.triedAt, k.failed, k.bytes = time.Now(), err != nil, bytes
	k.allowance.Spend(k.triedAt, bytes)

	problem := cmp.Or(err, tooLong)
	k.mu.Lock()
	defer k.mu.Unlock()
	if problem != nil && k.record.problem == nil && ctx.Err() == nil {
		k.Log.Warn("cannot record what is behind, so further objects are not deferred", zap.Error(problem))
	}
	k.record.problem = problem
	k.health.counts.RecordBytes += int64(bytes)
	if err == nil {
		for i, l := range lines {
			k.record.names[l.ref] = i < fitted
		}
	}
	close(k.record.written)
	k.record.written = make(chan struct{})
}

// takeLines returns the wanted entries through which a wake can be sent, and notes that they are being written.
func (k *keeper) takeLines(wanted func(*entry) bool) []line {
	k.mu.Lock()
	defer k.mu.Unlock()
	lines, names := make([]line, 0, len(k.entries)), make(map[Ref]bool, len(k.entries))
	for ref, e := range k.entries {
		targets := e.deployments[:min(len(e.deployments), targetsRecorded)]
		if wanted(e) && (len(targets) > 0 || wakesItself(k.Config().Kinds[ref.Kind])) {
			lines, names[ref] = append(lines, line{ref, slices.Clone(targets)}), k.record.names[ref]
		}
	}
	k.record.names, k.record.lacking, k.record.awaited, k.record.surplus = names, false, false, false
	return lines
}
