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
	// maxCheckpointBytes is what all replicas together may store. A ConfigMap holds 1 MiB.
	maxCheckpointBytes = 1_000_000
	// A new name is saved after minInterval, or after slowInterval while the allowance is spent.
	minInterval, slowInterval = 50 * time.Millisecond, 5 * time.Second
	// urgentBytesPerSecond paces the writes that reviews wait for, which are made whatever the allowance.
	urgentBytesPerSecond = 1_000_000
)

// checkpointer writes this process's key of the checkpoint, and adopts the keys of processes that are gone.
type checkpointer struct {
	*Waker
	// writtenAt is the time of the last write, failed says whether it failed, and bytes is the ConfigMap's size then.
	writtenAt time.Time
	failed    bool
	bytes     int
	// keys has the ConfigMap's keys. It is nil until those found at the start have been adopted.
	keys map[string]observedKey
}

type observedKey struct {
	value          string
	unchangedSince time.Time
	adopted        bool
}

func (c *checkpointer) run(ctx context.Context) {
	ticks := time.Tick(pollEvery)
	for ctx.Err() == nil {
		c.adoptKeys(time.Now())
		if c.shouldWrite(time.Now()) {
			c.write(ctx, func(*entry) bool { return true })
		}
		select {
		case <-ctx.Done():
		case <-ticks:
		case <-c.checkpointRequests:
			time.Sleep(minInterval - time.Since(c.writtenAt))
		}
	}
}

// writeLast leaves in the checkpoint only what the next guard has to wake.
func (c *checkpointer) writeLast(ctx context.Context) {
	c.mu.Lock()
	inUse := len(c.entries) > 0 || len(c.checkpoint.names) > 0
	c.mu.Unlock()
	if inUse {
		c.write(ctx, (*entry).mayNeedWake)
	}
}

// adoptKeys takes over the keys of other processes: all at the start, and later any that has stood unchanged for longer
// than a write is held. If that process turns out to be alive, this costs some wakes, and it writes its key again.
func (c *checkpointer) adoptKeys(now time.Time) {
	stored := c.Store.Values()
	if stored == nil {
		return
	}
	keys := map[string]observedKey{}
	for key, value := range stored {
		observed, seen := c.keys[key]
		if !seen || observed.value != value {
			observed = observedKey{value: value, unchangedSince: now}
		}
		isAbandoned := c.keys == nil || now.Sub(observed.unchangedSince) >= c.Config().Budget.Hold()
		if key != c.Key && isAbandoned && !observed.adopted {
			observed.adopted = true
			c.adopt(key, value, now)
		}
		keys[key] = observed
	}
	c.keys = keys
}

// adopt takes on the wakes that another process has saved, and makes them due at once.
func (w *Waker) adopt(key, value string, now time.Time) {
	lines, unreadable := w.decode(value)
	if unreadable > 0 {
		w.Log.Warn("left out what cannot be read in the ConfigMap "+ConfigMapName,
			zap.String("key", key), zap.Int("entries", unreadable))
	}
	for _, l := range lines {
		w.mu.Lock()
		e := w.ensureEntry(l.ref)
		for _, target := range slices.Backward(l.targets) {
			e.addDeployment(target)
		}
		if !e.isBehind() {
			w.markBehind(l.ref, 0, now, wakeTimes{affordable: now, deadline: now})
		}
		w.mu.Unlock()
	}
}

// removals returns the changes that remove the adopted keys.
func (c *checkpointer) removals() map[string]string {
	changes := map[string]string{}
	for key, observed := range c.keys {
		if observed.adopted {
			changes[key] = ""
		}
	}
	return changes
}

func (c *checkpointer) shouldWrite(now time.Time) bool {
	waited, affordable := now.Sub(c.writtenAt), c.allowance.Left(now)
	keyIsMissing := c.Store.Values()[c.Key] == ""
	c.mu.Lock()
	defer c.mu.Unlock()
	state := c.checkpoint
	// The watch takes a moment to show a write, so the stored keys are trusted only a second after it.
	keysAreWrong := waited >= time.Second && (len(state.names) > 0 && keyIsMissing || len(c.removals()) > 0)
	switch {
	case c.failed:
		return waited >= slowInterval
	case state.isAwaited:
		return waited >= max(minInterval, time.Duration(c.bytes)*time.Second/urgentBytesPerSecond)
	case state.lacksName || keysAreWrong:
		return waited >= slowInterval || affordable && waited >= minInterval
	case state.hasSurplus:
		return waited >= c.retention() && (affordable || len(c.entries) <= len(state.names)/2)
	}
	return false
}

// write saves the wanted entries under this process's key, and removes the adopted keys in the same request.
func (c *checkpointer) write(ctx context.Context, wanted func(*entry) bool) {
	lines := c.beginWrite(wanted)
	value, fitted, tooLong := encode(lines, maxCheckpointBytes/max(1, c.Replicas))
	changes := map[string]string{c.Key: value}
	maps.Copy(changes, c.removals())

	request, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	bytes, err := c.Store.Patch(request, changes)
	c.writtenAt, c.failed, c.bytes = time.Now(), err != nil, bytes
	c.allowance.Spend(c.writtenAt, bytes)

	c.mu.Lock()
	defer c.mu.Unlock()
	problem := cmp.Or(err, tooLong)
	if problem != nil && c.checkpoint.problem == nil && ctx.Err() == nil {
		c.Log.Warn("cannot record what is behind, so further objects are not deferred", zap.Error(problem))
	}
	c.checkpoint.problem = problem
	c.health.counts.CheckpointBytes += int64(bytes)
	if err == nil {
		for i, l := range lines {
			c.checkpoint.names[l.ref] = i < fitted
		}
	}
	close(c.checkpoint.written)
	c.checkpoint.written = make(chan struct{})
}

// beginWrite returns the wanted entries through which a wake can be sent, and notes that they are being written.
func (c *checkpointer) beginWrite(wanted func(*entry) bool) []line {
	c.mu.Lock()
	defer c.mu.Unlock()
	lines, names := make([]line, 0, len(c.entries)), make(map[Ref]bool, len(c.entries))
	for ref, e := range c.entries {
		targets := e.deployments[:min(len(e.deployments), targetsSaved)]
		if wanted(e) && (len(targets) > 0 || c.Config().Kinds[ref.Kind].WakesItself()) {
			lines = append(lines, line{ref, slices.Clone(targets)})
			names[ref] = c.checkpoint.names[ref]
		}
	}
	c.checkpoint.names = names
	c.checkpoint.lacksName, c.checkpoint.isAwaited, c.checkpoint.hasSurplus = false, false, false
	return lines
}
